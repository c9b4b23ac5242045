// The first half of a staged tile: its source, blended along the depth, goes to shared memory.
// A thread has LOADS accesses of LOAD elements in each of LOAD_ROWS rows in flight. If RAGGED, a
// dense row is not aligned for them, and an access is single loads that share one address.
#pragma once
#include "tile.cuh"

// The source pixels that a tile stages. They start and end where an access does.
__device__ __forceinline__ Span staged_pixels(const Tiling& t, const Tile& tile) {
  const int mask = t.pixel_alignment - 1;
  return {tile.pixel_starts[0] & ~mask,
          tile.pixel_starts[tile.pixels - 1] + t.pixel.taps + mask & ~mask};
}

struct Loader {
  using Row = Pack<Real, LOAD>[LOADS];
  const Tiling& t;
  const Tile& tile;
  const T* sources[LOADS];
  int sheets[LOADS], slots[LOADS];
  int overhangs[LOADS];  // By how many elements a RAGGED access was moved back, to end with its
                         // row.

  __device__ __forceinline__ Loader(const T* x, const Tiling& t, const Tile& tile, int lane)
      : t(t), tile(tile) {
    const Span pixels = staged_pixels(t, tile);
#pragma unroll
    for (int n = 0; n < LOADS; ++n) {
      const int access = lane + n * (int)t.loads.lanes.value;
      const Place place(t, tile, t.loads, access, LOAD, 0, pixels.end - pixels.first);
      const int pixel = pixels.first + place.pixel;
      const Index pixels_left = t.chunks.value > 1 ? 1 : t.pixel.source_length - pixel;
      const Index elements_left =
          pixels_left * (CHANNELS ? CHANNELS : t.channels) - tile.first_channel - place.channel;
      overhangs[n] = RAGGED ? max(LOAD - elements_left, (Index)0) : 0;
      sources[n] = x + (tile.sheet_offsets[place.sheet].source + pixel * (Index)t.source.pixel +
                        place.channel * (Index)t.source.channel - overhangs[n]);
      sheets[n] = place.sheet;
      slots[n] =
          kept_whole(t.staged_at + (BANDS ? slot_of(access * LOAD) : access * LOAD * sizeof(Real)));
    }
  }

  // Has no branch, so that all its loads are in flight before the first is used.
  template <bool kTests, int kRows>
  __device__ __forceinline__ void load(Row (&values)[kRows], int first_row, int end_row) const {
    for_each_tap<DEPTH_TAPS, kTests ? 1 : 2>(t.depth.taps, [&](int tap) {
#pragma unroll
      for (int n = 0; n < LOADS; ++n) {
        const T* slice = HAS_DEPTH ? stepped(sources[n], tap, t.source.depth) : sources[n];
        const Real weight = HAS_DEPTH ? tile.depth_weights[tap * t.block_sheets + sheets[n]] : 1;
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const T* from = stepped(slice, min(first_row + r, end_row - 1), t.source.row);
          Pack<T, LOAD> pack;
          if (!RAGGED) pack = load_pack<LOAD>(from);
#pragma unroll
          for (int v = 0; v < LOAD; ++v) {
            if (RAGGED) pack.lanes[v] = load_pack<1>(from + v).lanes[0];
            if (HAS_DEPTH) add_tap<kTests>(values[r][n].lanes[v], weight, (Real)pack.lanes[v]);
            else values[r][n].lanes[v] = (Real)pack.lanes[v];
          }
        }
      }
    });
  }
};

// For a height that grows: the source rows are staged as they are.
__device__ __forceinline__ void copy_rows(const Loader& loader, const Tiling& t, const Tile& tile,
                                          int run) {
  const int top = tile.row_starts[0], first = top + run * t.loads.rows;
  const int end = min(first + t.loads.rows, tile.row_starts[tile.rows - 1] + ROW_TAPS);
#pragma unroll 1
  for (int row = first; row < end; row += LOAD_ROWS) {
    Loader::Row values[LOAD_ROWS] = {};
    loader.load<true>(values, row, end);
#pragma unroll
    for (int r = 0; r < LOAD_ROWS; ++r) {
#pragma unroll
      for (int n = 0; n < LOADS && row + r < end; ++n) {
        shared_at<Pack<Real, LOAD>>(loader.slots[n] + (row + r - top) * t.staged_pitch) =
            values[r][n];
      }
    }
  }
}

template <bool kTests, int kRows>
__device__ __forceinline__ void add_rows(Band (&sums)[LOADS * LOAD], const Loader& loader,
                                         const Band* weights, int first, int end) {
  Loader::Row values[kRows] = {};
  loader.load<kTests>(values, first, end);
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const Band weight = weights[r];
#pragma unroll
    for (int place = 0; place < LOADS * LOAD * kBandRows; ++place) {
      const int v = place / kBandRows, row = place % kBandRows;
      add_tap<kTests>(sums[v].lanes[row], weight.lanes[row], values[r][v / LOAD].lanes[v % LOAD]);
    }
  }
}

// Otherwise the height is blended on the way in, where whole rows share a weight. A band's
// four rows are staged side by side, so that one read serves four targets.
__device__ __forceinline__ void blend_rows(const Loader& loader, const Tiling& t, const Tile& tile,
                                           int run) {
  const int end = min((run + 1) * t.loads.rows, tile.rows);
#pragma unroll 1
  for (int band = run * t.loads.rows / kBandRows; band * kBandRows < end; ++band) {
    const Span span = ((const Span*)tile.row_starts)[band];
    const Band* weights = (const Band*)tile.row_weights + band * t.band_rows;
    Band sums[LOADS * LOAD] = {};
    int row = span.first;
#pragma unroll 1
    for (; row + LOAD_ROWS - 1 <= span.end; row += LOAD_ROWS) {
      add_rows<false, LOAD_ROWS>(sums, loader, weights + (row - span.first), row, span.end);
    }
#pragma unroll 1
    for (; LOAD_ROWS > 2 && row < span.end; row += 2) {
      add_rows<false, 2>(sums, loader, weights + (row - span.first), row, span.end);
    }
    bool has_nan = false;
#pragma unroll
    for (int place = 0; place < LOADS * LOAD * kBandRows; ++place) {
      const Real sum = sums[place / kBandRows].lanes[place % kBandRows];
      has_nan |= sum != sum;
    }
    if (has_nan) {
#pragma unroll
      for (int v = 0; v < LOADS * LOAD; ++v) sums[v] = {};
#pragma unroll 1
      for (row = span.first; row < span.end; ++row)
        add_rows<true, 1>(sums, loader, weights++, row, span.end);
    }
#pragma unroll
    for (int v = 0; v < LOADS * LOAD; ++v) {
      const int column = v % LOAD - loader.overhangs[v / LOAD];
      if (column >= 0)
        (&shared_at<Band>(loader.slots[v / LOAD] + band * t.staged_pitch))[column] = sums[v];
    }
  }
}

__device__ __forceinline__ void stage(const T* x, const Tiling& t, const Tile& tile) {
#pragma unroll 1
  for (int thread = threadIdx.x; thread < t.loads.threads; thread += blockDim.x) {
    int run = thread;
    const Loader loader(x, t, tile, peel(run, t.loads.lanes));
    if constexpr (BANDS) blend_rows(loader, t, tile, run);
    else copy_rows(loader, t, tile, run);
  }
}
