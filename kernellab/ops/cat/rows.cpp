// Idea: in memory order a join is rows of bytes laid side by side, whatever the dtype or layout.
// Mapping: a thread takes tiles of the output, each some whole rows or a part of one long row, and
//   fills a tile input by input, so that the choice of copy loop is made once for many rows.
// Traffic: each byte is read once and written once, since a tile stays in the L1 cache.
// Needs: lengths and pitches in bytes. No access leaves a row: a last move overlaps the one before.
#include <kernellab/parallel.hpp>

using Size = long long;

struct Addresses {
  const char* of[CAPACITY];
};

struct Piece {
  Size start, width, pitch;
};

struct Pieces {
  Piece of[CAPACITY];
};

constexpr int kLineBytes = 64;
// The C library aligns its stores, which took a quarter off long misaligned rows on an EPYC.
constexpr int kLongRowBytes = 8192;
// In a join of up to 2 MB, which asking ahead cannot help, it was also a tenth quicker from here.
constexpr int kLongCachedRowBytes = 256;

template <int kBytes> static inline void move(char* to, const char* from) {
  // Asking ahead took a quarter off joins that miss the cache, on two generations of Xeon.
  if (kBytes == kLineBytes) {
    __builtin_prefetch(from + 2048);
    __builtin_prefetch(to + 4096, 1);
  }
  __builtin_memcpy(to, from, kBytes);
}

// Rows of at least kBytes; and of under twice that, unless it is a whole line.
template <int kBytes> static void copy_rows_by(char* to, Size to_pitch, const char* from,
                                               Size from_pitch, Size rows, Size width) {
  const Size last = width - kBytes;
  if (last == 0) {
#pragma GCC unroll 4
    for (; rows > 0; --rows, to += to_pitch, from += from_pitch) move<kBytes>(to, from);
    return;
  }
  for (; rows > 0; --rows, to += to_pitch, from += from_pitch) {
    move<kBytes>(to, from);
    if (kBytes == kLineBytes)
      for (Size at = kBytes; at < last; at += kBytes) move<kBytes>(to + at, from + at);
    move<kBytes>(to + last, from + last);
  }
}

static void copy_rows(char* to, Size to_pitch, const char* from, Size from_pitch, Size rows,
                      Size width, bool is_cached) {
  if (width >= (is_cached ? kLongCachedRowBytes : kLongRowBytes)) {
    for (; rows > 0; --rows, to += to_pitch, from += from_pitch) __builtin_memcpy(to, from, width);
    return;
  }
  const auto copy = width >= 64   ? copy_rows_by<64>
                    : width >= 32 ? copy_rows_by<32>
                    : width >= 16 ? copy_rows_by<16>
                    : width >= 8  ? copy_rows_by<8>
                    : width >= 4  ? copy_rows_by<4>
                    : width >= 2  ? copy_rows_by<2>
                                  : copy_rows_by<1>;
  copy(to, to_pitch, from, from_pitch, rows, width);
}

static inline Size least(Size a, Size b) { return a < b ? a : b; }

static Size first_piece_past(const Piece* pieces, Size count, Size column) {
  Size low = 0, high = count;
  while (low < high) {
    const Size middle = (low + high) / 2;
    if (pieces[middle].start + pieces[middle].width > column) high = middle;
    else low = middle + 1;
  }
  return low;
}

void rows(void* out, const Addresses inputs, const Pieces pieces, Size piece_count, Size height,
          Size out_pitch, Size tile_rows, Size tile_width, Size tiles_across, Size tiles,
          Size tiles_per_thread) {
  const bool is_cached = tiles * tile_rows * tile_width <= 2 << 20;
  kl::parallel_for(tiles, tiles_per_thread, [&](Size begin, Size end) {
    Size top = begin / tiles_across * tile_rows, across = begin % tiles_across;
    for (Size tile = begin; tile < end; ++tile, ++across) {
      if (across == tiles_across) across = 0, top += tile_rows;
      const Size left = pieces.of[0].start + across * tile_width;
      const Size right = left + tile_width;
      const Size row_count = least(tile_rows, height - top);
      Size number = first_piece_past(pieces.of, piece_count, left);
      for (; number < piece_count && pieces.of[number].start < right; ++number) {
        const Piece piece = pieces.of[number];
        const Size skipped = left > piece.start ? left - piece.start : 0;
        copy_rows((char*)out + top * out_pitch + piece.start + skipped, out_pitch,
                  inputs.of[number] + top * piece.pitch + skipped, piece.pitch, row_count,
                  least(piece.width, right - piece.start) - skipped, is_cached);
      }
    }
  });
}
