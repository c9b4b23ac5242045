// Idea: every mode, forward or backward, is three passes of tables: width, height, depth. Each
//   source row is resized in width once and cached while target rows still blend it.
// Mapping: a piece of work is a run of rows (in a volume, of planes) in one tile of columns.
// Traffic: the source rows that matter and the output, once each. Cached rows stay in L1 or L2.
// Preconditions: the output's rows are dense, and the plan was made by prepare.cpp for this target.
#ifndef __clang__
#pragma GCC optimize("no-tree-vectorize")  // What pays is vector code already; it compiles faster.
#endif
#include <kernellab/half.hpp>
#include <kernellab/parallel.hpp>

using Element = ELEMENT;
#include "rows.hpp"

// Less than this takes about as long as handing it to another thread.
constexpr Count kGrainBytes = FIXED_POINT ? 48 << 10 : 192 << 10;
constexpr Count kMinStreamedBytes = 32 << 20;

// Sends the turns that targets `begin` up to `end` need through the ring.
template <class Fill, class Use>
KL_INLINE void walk_ring(const Ring& ring, Count begin, Count end, Fill fill, Use use) {
  Count turn = ring.first[begin], slot = turn < ring.slots ? turn : turn % ring.slots;
  const Count last = ring.end[end - 1];
  for (Count target = begin; target < end; ++target) {
    while (turn < ring.end[target]) {
      const int count = int(least<Count>(ring.filled_together, last - turn));
      Count slot_offsets[kRows];
      for (int i = 0; i < count; ++i, slot = slot + 1 == ring.slots ? 0 : slot + 1)
        slot_offsets[i] = slot * ring.pitch;
      fill(count, slot_offsets, ring.source_offsets + turn);
      turn += count;
    }
    use(target);
  }
}

// One thread's state.
struct Worker {
  const Plan& plan;
  const Element* array;
  bool streams;
  Arena arena;
  Cached* cached_rows = arena.make<Cached>(plan.height_ring.slots * plan.height_ring.pitch);
  Cached* cached_bands = arena.make<Cached>(plan.depth_ring.slots * plan.depth_ring.pitch);

  // Rows `begin` up to `end` of a plane. `target` is the first of them.
  template <class To>
  __attribute__((noinline)) void resize_plane(To* target, Count row_stride, const Element* source,
                                              const Tile& tile, Count begin, Count end,
                                              bool streams) const {
    Rows rows{};
    const Count ahead = bytes_ahead<To>(row_stride, tile.elements);
    const int lead = plan.has_wide_pixels ? 1 : kRows;
    const auto set_source = [&](int row, const Count* offsets) {
      rows.sources[row] = source + offsets[row];
      rows.source_bytes_ahead[row] = (offsets[row + lead] - offsets[row]) * sizeof(Element);
    };
    if constexpr (kl::kIsSame<Element, Cached>) {
      if (!plan.height_ring.slots) {
        rows.streams = streams && plan.channels.length * sizeof(To) % 64 == 0;
        rows.target_bytes_ahead = plan.has_wide_pixels ? ahead : kRows * row_stride * sizeof(To);
        for (Count first = begin; first < end; first += kRows) {
          rows.count = int(least<Count>(kRows, end - first));
          for (int row = 0; row < rows.count; ++row, target += row_stride) {
            rows.targets[row] = target;
            set_source(row, plan.height_ring.source_offsets + first);
          }
          resize_rows(plan, tile, rows, array);
        }
        return;
      }
    }
    const auto fill = [&](int count, const Count* slots, const Count* sources) {
      rows.count = count;
      for (int row = 0; row < count; ++row)
        rows.targets[row] = cached_rows + slots[row], set_source(row, sources);
      resize_rows(plan, tile, rows, array);
    };
    walk_ring(plan.height_ring, begin, end, fill, [&](Count row) {
      blend_run(target, cached_rows, Blend(plan.height_taps, row), tile.elements,
                {0, ahead, streams});
      target += row_stride;
    });
  }

  // A band of rows, from `first_row`, in planes `begin` up to `end` of a volume.
  void resize_volume(Element* target, const Element* source, const Tile& tile, Count first_row,
                     Count begin, Count end) const {
    const Count rows = least(plan.band_rows, plan.height.target_length() - first_row);
    const Count pitch = plan.depth_ring.pitch / plan.band_rows;
    const Count ahead = bytes_ahead<Element>(plan.height.target_stride, tile.elements);
    const auto fill = [&](int, const Count* slot, const Count* plane) {
      resize_plane(cached_bands + *slot, pitch, source + *plane, tile, first_row, first_row + rows,
                   false);
    };
    walk_ring(plan.depth_ring, begin, end, fill, [&](Count depth) {
      const Blend blend(plan.depth_taps, depth);
      Element* plane = target + depth * plan.depth.target_stride;
      for (Count row = 0; row < rows; ++row)
        blend_run(plane + (first_row + row) * plan.height.target_stride, cached_bands + row * pitch,
                  blend, tile.elements, {0, ahead, streams});
    });
  }
};

// For an output too large to stay in the caches anyway, whose rows are whole cache lines.
static bool should_stream(const Plan& plan, const void* out) {
  const Count row = plan.width.target_length() * plan.channels.length;
  const Count rows = plan.batch.length * plan.planes.length * plan.depth.target_length() *
                     plan.height.target_length();
  const Count strides = row | plan.height.target_stride | plan.depth.target_stride |
                        plan.planes.target_stride | plan.batch.target_stride;
  return rows * row * sizeof(Element) >= kMinStreamedBytes &&
         (size_t(out) | strides * sizeof(Element)) % 64 == 0;
}

void resize(void* out, const void* x, unsigned long plan_address) {
  const Plan& plan = *reinterpret_cast<const Plan*>(plan_address);
  const Count depth = plan.depth.target_length(), height = plan.height.target_length();
  const Count width = plan.width.target_length(), channels = plan.channels.length;
  const bool blends_depth = !SELECTS && !FIXED_POINT && plan.depth_ring.slots;

  // Work is numbered by batch, plane, sheet, tile and position, the last the fastest. A sheet is
  // a depth and a position a row; if depths are blended, a band of rows and a depth.
  const Count tiles = divide_up(width, plan.tile_pixels);
  const Count sheets = blends_depth ? divide_up(height, plan.band_rows) : depth;
  const Count positions = blends_depth ? depth : height;
  const Count count = plan.batch.length * plan.planes.length * sheets * tiles * positions;

  // The first position of a piece refills the ring, so a piece should have several.
  const double source_pixels = double(plan.depth_taps.begin[depth]) / depth *
                               plan.height_taps.begin[height] / height *
                               plan.width_taps.begin[width] / width;
  const double position_bytes = (blends_depth ? plan.band_rows : 1) * plan.tile_pixels * channels *
                                sizeof(Cached) * (2 + source_pixels / 4);
  const Count grain = most(Count(kGrainBytes / position_bytes) + 1, least(positions, 8LL));

  const bool streams = kCanStream && should_stream(plan, out);
  kl::parallel_for(count, grain, [&](Count begin, Count end) {
    const Worker worker{plan, static_cast<const Element*>(x), streams};
    Count position = begin % positions, rest = begin / positions;
    Count tile_number = rest % tiles, sheet = rest / tiles % sheets;
    rest /= tiles * sheets;
    Count plane = rest % plan.planes.length, batch = rest / plan.planes.length;
    while (begin < end) {
      const Count stop = least(positions, position + end - begin);
      const Count first_pixel = tile_number * plan.tile_pixels;
      const Count pixels = least(plan.tile_pixels, width - first_pixel);
      const Tile tile{tile_number, first_pixel, pixels, pixels * channels};
      Element* target = static_cast<Element*>(out) + batch * plan.batch.target_stride +
                        plane * plan.planes.target_stride + first_pixel * channels;
      const Element* source =
          worker.array + batch * plan.batch.source_stride + plane * plan.planes.source_stride;
      if (blends_depth) {
        worker.resize_volume(target, source, tile, sheet * plan.band_rows, position, stop);
      } else {
        target += sheet * plan.depth.target_stride + position * plan.height.target_stride;
        worker.resize_plane(target, plan.height.target_stride,
                            source + plan.depth_ring.source_offsets[sheet], tile, position, stop,
                            streams);
      }
      begin += stop - position, position = 0;
      if (++tile_number == tiles) tile_number = 0, ++sheet;
      if (sheet == sheets) sheet = 0, ++plane;
      if (plane == plan.planes.length) plane = 0, ++batch;
    }
    if (streams) __atomic_thread_fence(__ATOMIC_SEQ_CST);  // Or they may land after the return.
  });
}
