// The two passes: resizing rows along their length, and blending whole rows into one.
#pragma once
#if SELECTS
#include "select.hpp"
#elif FIXED_POINT
#include "fixed_point.hpp"
#else
#include "floating.hpp"
#endif

// A core has too few misses in flight to fill the memory bus unless it asks for lines early.
// It is most true of stores: asking ahead made a plain fill 1.8 times as fast on a Xeon.
template <int kForWriting> KL_INLINE void prefetch(const void* near, Count bytes_ahead) {
  constexpr int kIntoL1 = 3, kIntoL2 = 2;
  __builtin_prefetch(reinterpret_cast<void*>(size_t(near) + bytes_ahead), kForWriting,
                     kForWriting ? kIntoL1 : kIntoL2);
}

// A smaller source is likely to be in the caches. On a Xeon, asking ahead for the windows of a 3 MB
// image cost 14%, and for those of a 25 MB one saved 13%.
constexpr Count kMinPrefetchedBytes = 4 << 20;

// How far past a place in an output row is one that will be written soon, but not too soon.
template <class To> Count bytes_ahead(Count row_stride, Count row_elements) {
  constexpr Count kLeadBytes = 4096;
  const Count rows = divide_up(kLeadBytes, row_elements * sizeof(To));
  return row_stride == row_elements ? kLeadBytes : rows * row_stride * Count(sizeof(To));
}

// Stores that pass the caches by need no line read first. They filled memory 1.7 times as fast as
// prefetched ones on Sapphire Rapids, and 1.5 times as slowly on Skylake.
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__skylake_avx512__) && \
    !defined(__cascadelake__) && !defined(__cooperlake__)
constexpr bool kCanStream = kl::kIsSame<Element, Cached>;
#else
constexpr bool kCanStream = false;
#endif

struct WholeVectors {
  Count source_bytes_ahead, target_bytes_ahead;
  bool streams;  // Only if every vector is aligned.
  template <class To, class From> KL_INLINE auto load(const From* source) const {
    if (source_bytes_ahead) prefetch<false>(source, source_bytes_ahead);
    return kl::load<To>(source);
  }
  template <class To, class V> KL_INLINE void store(To* target, V lanes) const {
    if constexpr (kCanStream) {
      if (streams) {
        asm("vmovntdq %1, %0" : "=m"(*reinterpret_cast<V*>(target)) : "v"(lanes));
        return;
      }
    }
    prefetch<true>(target, target_bytes_ahead);
    kl::store(target, lanes);
  }
};

struct FirstLanes {
  int count;
  template <class To, class From> KL_INLINE auto load(const From* source) const {
    return kl::load_first<To>(source, count);
  }
  template <class To, class V> KL_INLINE void store(To* target, V lanes) const {
    kl::store_first(target, lanes, count);
  }
};

// Each of `count` neighbouring elements becomes the same weighted sum of those at its taps.
template <class To, class From>
KL_INLINE void blend_run(To* target, const From* source, const Blend blend, Count count,
                         const WholeVectors whole) {
  constexpr int kLanes = Blend::kLanes, kMax = Blend::kMaxVectors;
  if (count < kLanes) return blend.vectors<1>(target, source, FirstLanes{int(count)});
  Count done = 0;
  for (; kMax > 1 && done + kMax * kLanes <= count; done += kMax * kLanes)
    blend.vectors<kMax>(target + done, source + done, whole);
  for (; done < count; done += kLanes) {
    const Count start = least(done, count - kLanes);  // The last vector overlaps the one before.
    blend.vectors<1>(target + start, source + start, whole);
  }
}

// A range of the output's columns.
struct Tile {
  Count number, first_pixel, pixels, elements;
};

// Up to kRows rows. Spare entries repeat the last, so that a block need not count them.
struct Rows {
  int count;
  Cached* targets[kRows];  // At the start of the tile.
  const Element* sources[kRows];
  Count source_bytes_ahead[kRows], target_bytes_ahead;  // To the rows that come next.
  bool streams;
};

// How far the rows' first elements lie from `array`, which is the source's.
struct RowOffsets {
  Count lowest, highest;

  RowOffsets(const Rows& rows, const Element* array)
      : lowest(rows.sources[0] - array), highest(lowest) {
    for (const Element* source : rows.sources)
      lowest = least<Count>(lowest, source - array), highest = most<Count>(highest, source - array);
  }
};

// For any strides. Elements `begin` up to `end` of the tile.
__attribute__((noinline)) static void resize_elements(const Plan& plan, const Tile& tile,
                                                      const Rows rows, Count begin, Count end) {
  const Dimension channels = plan.channels;
  const Taps taps = plan.width_taps;
  Count pixel = tile.first_pixel + begin / channels.length, channel = begin % channels.length;
  for (Count element = begin; element < end; ++element) {
    Cached results[kRows] = {};
    Blend(taps, pixel).across_rows(results, rows.sources, channel * channels.source_stride);
    for (int row = 0; row < kRows; ++row) rows.targets[row][element] = results[row];
    if (++channel == channels.length) channel = 0, ++pixel;
  }
}

#if !FIXED_POINT
// A pixel's spare lanes read past it, and store where the next pixel will write over them.
__attribute__((noinline)) static void resize_narrow_pixels(const Plan& plan, const Tile& tile,
                                                           const Rows rows, const Element* array) {
  const Count channels = plan.channels.length;
  const Count last_pixel = most((plan.width.source_length() - 1) * plan.width.source_stride, 0LL);
  const Count reach = RowOffsets(rows, array).highest + last_pixel + kNarrowLanes;
  const Count end = reach <= plan.source_high ? tile.elements - kNarrowLanes : -1;
  const Taps taps = plan.width_taps;
  Count element = 0;
  for (Count pixel = tile.first_pixel; element <= end; element += channels, ++pixel) {
    kl::Vector<Cached, kNarrowLanes> results[kRows] = {};
    Blend(taps, pixel).across_rows(results, rows.sources, 0);
    for (int row = 0; row < kRows; ++row) kl::store(rows.targets[row] + element, results[row]);
  }
  resize_elements(plan, tile, rows, element, tile.elements);
}
#endif

static void resize_wide_pixels(const Plan& plan, const Tile& tile, const Rows& rows) {
  const Count channels = plan.channels.length, end = tile.first_pixel + tile.pixels;
  const Taps taps = plan.width_taps;
  for (int row = 0; row < rows.count; ++row) {
    Cached* target = rows.targets[row];
    const Element* source = rows.sources[row];
    const WholeVectors whole{rows.source_bytes_ahead[row], rows.target_bytes_ahead, rows.streams};
    for (Count pixel = tile.first_pixel; pixel < end; ++pixel, target += channels)
      blend_run(target, source, Blend(taps, pixel), channels, whole);
  }
}

// `array` is the source's first element. kSteps is 0 if only the plan knows the steps and windows.
template <int kVectors, int kSteps>
__attribute__((noinline)) void resize_blocks(const Plan& plan, const Tile& tile, const Rows& given,
                                             const Element* array) {
  using Places = kl::Vector<Lane, kBlock.lanes>;
  constexpr int kWindowBytes = kVectors * kBlock.vector_elements * sizeof(Element);
  const Rows rows = given;
  const Blocks blocks = plan.blocks;
  const int windows = kSteps ? 1 : blocks.windows, steps = kSteps ? kSteps : blocks.steps;
  const int elements = int(tile.elements), fraction_bits = plan.width_taps.fraction_bits;
  const Count window_stride = steps * blocks.step_stride;
  const bool prefetches =
      (plan.source_high - plan.source_low) * sizeof(Element) >= kMinPrefetchedBytes;

  // A window may take in more than its row, but never more than the array.
  const Count last_window = (windows - 1) * window_stride;
  const auto [lowest, highest] = RowOffsets(rows, array);
  const Count first_safe = plan.source_low - lowest - least(last_window, 0LL);
  const Count last_safe =
      plan.source_high - highest - most(last_window, 0LL) - kVectors * kBlock.vector_elements;

  const Count block_vectors = SELECTS ? 1 : 1 + Count(windows) * steps;
  const Count begin = blocks.tile_begin[tile.number], end = blocks.tile_begin[tile.number + 1];
  for (Count number = begin; number < end; ++number) {
    const Block block = blocks.blocks[number];
    if (__builtin_expect(block.source < first_safe || block.source > last_safe, false)) {
      resize_elements(plan, tile, given, block.target, block.target + block.lanes);
      continue;
    }
    for (int row = 0; prefetches && row < kRows; ++row)
      for (int byte = 0; byte < kWindowBytes; byte += 64)
        prefetch<false>(rows.sources[row] + block.source, rows.source_bytes_ahead[row] + byte);
    const Lanes* vectors = reinterpret_cast<const Lanes*>(blocks.vectors) + number * block_vectors;
    const Places first_places = Places(*vectors++);
    Lanes sums[kRows] = {};
    for (int window = 0; window < windows; ++window) {
      Window<kVectors> loaded[kRows];
      for (int row = 0; row < kRows; ++row)
        loaded[row].load(rows.sources[row] + block.source + window * window_stride);
#if SELECTS
      for (int row = 0; row < kRows; ++row) sums[row] = loaded[row].pick(first_places);
#else
      Places places = first_places;
      for (int step = 0; step < steps; ++step, places += Lane(blocks.step_stride * kPlaceStep)) {
        const Lanes weights = *vectors++;
        for (int row = 0; row < kRows; ++row)
          sums[row] = add_step(sums[row], loaded[row].pick(places), weights);
      }
#endif
    }
#if FIXED_POINT
    const Bytes bytes = finish_block(sums, blocks.splits, fraction_bits);
    kl::Vector<Cached, kBlock.lanes> results[kRows];
    __builtin_memcpy(results, &bytes, sizeof bytes);
#else
    const auto& results = sums;
#endif
    if (rows.target_bytes_ahead)
      for (Cached* target : rows.targets)
        prefetch<true>(target + block.target, rows.target_bytes_ahead);
    // Idle lanes are stored too where the next block will write over them.
    if (block.target + kBlock.lanes <= elements)
      for (int row = 0; row < kRows; ++row)
        kl::store(rows.targets[row] + block.target, results[row]);
    else
      for (int row = 0; row < kRows; ++row)
        kl::store_first(rows.targets[row] + block.target, results[row], block.lanes);
  }
}

template <int kVectors> auto blocks_loop(const Blocks& blocks) {
  if constexpr (SELECTS) return resize_blocks<kVectors, 1>;
  else {
    constexpr int kLinear = FIXED_POINT ? 1 : 2, kCubic = 2 * kLinear;
    if (blocks.windows == 1 && blocks.steps == kLinear) return resize_blocks<kVectors, kLinear>;
    if (blocks.windows == 1 && blocks.steps == kCubic) return resize_blocks<kVectors, kCubic>;
    return resize_blocks<kVectors, 0>;
  }
}

__attribute__((noinline)) static void resize_rows(const Plan& plan, const Tile& tile, Rows& rows,
                                                  const Element* array) {
  if (plan.has_wide_pixels) return resize_wide_pixels(plan, tile, rows);
  for (int row = rows.count; row < kRows; ++row)
    rows.targets[row] = rows.targets[row - 1], rows.sources[row] = rows.sources[row - 1];
#if !FIXED_POINT
  if (!plan.blocks.blocks && plan.has_narrow_pixels)
    return resize_narrow_pixels(plan, tile, rows, array);
#endif
  if (!plan.blocks.blocks) return resize_elements(plan, tile, rows, 0, tile.elements);
  const auto loop = plan.blocks.window_vectors == 1 ? blocks_loop<1>(plan.blocks)
                                                    : blocks_loop<kBlock.max_vectors>(plan.blocks);
  loop(plan, tile, rows, array);
}
