// The target columns that a thread owns: where their taps lie, their weights, and where they go.
#pragma once
#include "buffer.cuh"
#include "tile.cuh"

// A column is GATHER channels of one pixel, which share their weights and are read as one.
constexpr int kColumnsPerStore = STORE / GATHER, kColumns = STORES * kColumnsPerStore;
constexpr int kValues = kColumns * GATHER;
constexpr bool kBlendsDepth = HAS_DEPTH && !kSelects;
// A test of each weight costs, so a row first goes without, and again if it ends on a NaN.
constexpr bool kRetries = STAGES && PIXEL_TAPS != 1 && GATHER < 4 && !kSelects && !kIsFixedPoint;
using Line = Real[kValues];

// A few weights are kept in registers. If kTaps is 0, they stay in their table.
template <int kTaps> struct Weights {
  Real known[kTaps + !kTaps];
  const Real* table;

  __device__ __forceinline__ void point_at(const Real* first) {
    table = first;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) known[tap] = kSelects ? Real(1) : first[tap];
  }
  __device__ __forceinline__ Real operator[](int tap) const {
    return kTaps ? known[tap] : table[tap];
  }
};

// Shared memory is addressed in bytes, and an array in elements.
template <bool kIsShared> struct Offsets { using Type = Index; };
template <> struct Offsets<true> { using Type = int; };

class Columns {
 public:
  // `origin` is the place in the source of a row's offset 0. The tile has `planes` this time.
  __device__ __forceinline__ Columns(const Tiling& t, const Tile& tile, const Axes<int>& origin,
                                     int planes)
      : t(t) {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const int n = c / kColumnsPerStore;
      Axes<int> place = {0, 0, 0, 0, int(threadIdx.x + n * blockDim.x)};
      place.pixel = peel(place.plane, t.row_stores) * STORE + c % kColumnsPerStore * GATHER;
      if (HAS_DEPTH) place.depth = peel(place.plane, t.tile_slices);
      const unsigned element = place.pixel;
      if constexpr (CHANNELS > 0)
        place.channel = element % CHANNELS, place.pixel = element / CHANNELS;
      else place.channel = peel(place.pixel, t.tile_channels);
      const bool is_in_tile = place.channel < tile.size.channel && place.pixel < tile.size.pixel &&
                              place.depth < tile.size.depth && place.plane < planes;
      if (!is_in_tile) place = {};  // It does the first column's work, and stores nothing.
      across[c].point_at(weights_of(t.pixels, place.pixel));
      if (c % kColumnsPerStore == 0) {
        is_inside[n] = is_in_tile;
        targets[n] = kept_whole(BUFFERS ? offset_of<int>(place, t.buffer.pitches)
                                        : offset_of<TargetOffset>(place, t.target));
        if (kBlendsDepth) deep[n].point_at(weights_of(t.slices, place.depth));
      }
      place.pixel = start_of(t.pixels, place.pixel) - origin.pixel;
      if (HAS_DEPTH) place.depth = start_of(t.slices, place.depth) - origin.depth;
      sources[c] = kept_whole(STAGES ? offset_of<int>(place, t.stage.pitches)
                                     : offset_of<SourceOffset>(place, t.source));
    }
  }

  // One source row, blended along the width and then the depth. `row` is where it lies.
  template <class Row> __device__ __forceinline__ void blend(Line& line, Row row) const {
    if constexpr (kRetries) {
      blend_depth<false>(line, row);
      bool has_nan = false;
#pragma unroll
      for (int v = 0; v < kValues; ++v) has_nan |= line[v] != line[v];
      if (__builtin_expect(!__any_sync(~0u, has_nan), 1)) return;
      row = kept_whole(row);  // Else the first try's taps would stay in registers for the second.
    }
    blend_depth<true>(line, row);
  }

  __device__ __forceinline__ void store(Results& results, const Line& line) const {
#pragma unroll
    for (int n = 0; n < STORES; ++n) {
      Pack<T, STORE> pack;
#pragma unroll
      for (int v = 0; v < STORE; ++v) {
        const Real total = line[n * STORE + v];
        pack.lanes[v] = (T)(COPIES_ROWS ? total : end_pass(total, t.row));
      }
      if (is_inside[n]) kl::store_pack(results + targets[n], pack);
    }
    results.end_row();
  }

 private:
  using SourceOffset = Offsets<STAGES>::Type;
  using TargetOffset = Offsets<BUFFERS>::Type;
  const Tiling& t;
  SourceOffset sources[kColumns];
  TargetOffset targets[STORES];
  bool is_inside[STORES];
  Weights<PIXEL_TAPS> across[kColumns];
  Weights<DEPTH_TAPS> deep[STORES];

  __device__ __forceinline__ Pack<T, GATHER> read(int row, int c, int slice, int tap) const {
    const int pixel_pitch = CHANNELS ? CHANNELS * sizeof(T) : t.stage.pitches.pixel;
    return kl::load_pack<GATHER>(
        &shared_at<T>(row + slice * t.stage.pitches.depth + sources[c] + tap * pixel_pitch));
  }

  __device__ __forceinline__ Pack<T, GATHER> read(const T* row, int c, int slice, int tap) const {
    const T* first = row + slice * (Index)t.source.depth + sources[c];
    return load_pack<GATHER>(first + tap * (CHANNELS ? CHANNELS : (Index)t.source.pixel));
  }

  template <bool kTests, class Row>
  __device__ __forceinline__ void blend_width(Line& line, Row row, int slice) const {
#pragma unroll
    for (int v = 0; v < kValues; ++v) line[v] = 0;
    for_each_tap<PIXEL_TAPS>(t.pixel.taps, [&](int tap) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        const Pack<T, GATHER> pack = read(row, c, slice, tap);
        const Real weight = across[c][tap];
#pragma unroll
        for (int v = 0; v < GATHER; ++v)
          add_tap<kTests>(line[c * GATHER + v], weight, widened(pack, v));
      }
    });
#pragma unroll
    for (int v = 0; v < kValues; ++v) line[v] = end_pass(line[v], t.pixel);
  }

  template <bool kTests, class Row>
  __device__ __forceinline__ void blend_depth(Line& line, Row row) const {
    if constexpr (!kBlendsDepth) return blend_width<kTests>(line, row, 0);
#pragma unroll
    for (int v = 0; v < kValues; ++v) line[v] = 0;
    for_each_tap<DEPTH_TAPS, 1>(t.depth.taps, [&](int slice) {
      Line flat;
      blend_width<kTests>(flat, row, slice);
#pragma unroll
      for (int v = 0; v < kValues; ++v) add_tap<kTests>(line[v], deep[v / STORE][slice], flat[v]);
    });
  }
};
