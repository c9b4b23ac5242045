// The target columns that a thread owns: where their taps lie, their weights, and where they go.
#pragma once
#include "flush.cuh"
#include "stage.cuh"

// A column is GATHER channels of one pixel, which share their weights and are read as one.
constexpr int kColumnsPerStore = STORE / GATHER, kColumns = STORES * kColumnsPerStore;
constexpr int kValues = kColumns * GATHER;
constexpr bool kBlendsDepth = HAS_DEPTH && !STAGES && !kSelects;
constexpr int kDepthTaps = kBlendsDepth ? DEPTH_TAPS : 1;

#if STAGES
using Read = Real;
using Address = int;
#else
using Read = T;
using Address = const T*;
#endif
using Line = Real[kValues];

// A few weights are kept in registers. If kTaps is 0, they stay in their table.
template <int kTaps> struct Weights {
  Real known[kTaps + !kTaps];
  const Real* table;
  int step;

  __device__ __forceinline__ void point_at(const Real* first, int table_step) {
    table = first, step = table_step;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) known[tap] = kSelects ? Real(1) : first[tap * step];
  }
  __device__ __forceinline__ Real operator[](int tap) const {
    return kTaps ? known[tap] : table[tap * step];
  }
};

struct Columns {
  const Tiling& t;
  Address sources[kColumns];
  Weights<PIXEL_TAPS> across[kColumns];
  Weights<kDepthTaps> deep[STORES];
#if BUFFERS
  int targets[STORES];
#else
  T* targets[STORES];
#endif
  bool is_inside[STORES];
  Index tap_stride;

  __device__ __forceinline__ Columns(T* out, const T* x, const Tiling& t, const Tile& tile,
                                     int lane)
      : t(t) {
    tap_stride = CHANNELS ? CHANNELS : STAGES ? t.chunk_channels.value : t.source.pixel;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const int n = c / kColumnsPerStore, element = c % kColumnsPerStore * GATHER;
      const Place place(t, tile, t.stores, lane + n * (int)t.stores.lanes.value, STORE, element,
                        tile.pixels);
      const Sheet sheet = tile.sheet_offsets[place.sheet];
      const int start = tile.pixel_starts[place.pixel];
#if STAGES
      const int column = place.sheet * (int)t.loads.accesses.value * LOAD + place.channel +
                         (start - staged_pixels(t, tile).first) * tap_stride;
      sources[c] = kept_whole(BANDS ? column : t.staged_at + column * sizeof(Real));
#else
      sources[c] =
          x + (sheet.source + start * tap_stride + place.channel * (Index)t.source.channel);
#endif
      across[c].point_at(tile.pixel_weights + place.pixel, t.tile_pixels);
      if (element > 0) continue;
      if (kBlendsDepth) deep[n].point_at(tile.depth_weights + place.sheet, t.block_sheets);
#if BUFFERS
      targets[n] = kept_whole(result_at(t, place.sheet, out + sheet.target) +
                              (place.pixel * (CHANNELS ? CHANNELS : t.channels) + place.channel) *
                                  sizeof(T));
#else
      targets[n] = out + (sheet.target + place.pixel * (Index)t.target.pixel +
                          place.channel * (Index)t.target.channel);
#endif
      is_inside[n] = place.is_inside;
    }
  }

  __device__ __forceinline__ Pack<Read, GATHER> read(int c, int row, int tap, int slice) const {
#if STAGES
    return shared_at<Pack<Real, GATHER>>(sources[c] + row * t.staged_pitch +
                                         tap * (int)tap_stride * (int)sizeof(Real));
#else
    const T* from = stepped(sources[c], row, t.source.row);
    if (slice > 0 || !DEPTH_TAPS) from = stepped(from, slice, t.source.depth);
    return load_pack<GATHER>(CHANNELS || (PIXEL_TAPS && tap == 0) ? from + tap * CHANNELS
                                                                  : stepped(from, tap, tap_stride));
#endif
  }

  // One tap of every column, blended along the depth. `get(c, slice)` gives what `read` does.
  template <bool kTests, class Get>
  __device__ __forceinline__ void blend_depth(Line& line, Get get) const {
#pragma unroll
    for (int v = 0; v < kValues; ++v) line[v] = 0;
    for_each_tap<kDepthTaps>(t.depth.taps, [&](int slice) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        const Pack<Read, GATHER> pack = get(c, slice);
#pragma unroll
        for (int v = 0; v < GATHER; ++v) {
          if (kBlendsDepth)
            add_tap<kTests>(line[c * GATHER + v], deep[c / kColumnsPerStore][slice],
                            (Real)pack.lanes[v]);
          else line[c * GATHER + v] = (Real)pack.lanes[v];
        }
      }
    });
  }

  template <bool kTests>
  __device__ __forceinline__ void add_across(Line& totals, int tap, const Line& line) const {
#pragma unroll
    for (int v = 0; v < kValues; ++v) add_tap<kTests>(totals[v], across[v / GATHER][tap], line[v]);
  }

  __device__ __forceinline__ void store(int row, const Line& line) const {
#pragma unroll
    for (int n = 0; n < STORES; ++n) {
      Pack<T, STORE> pack;
#pragma unroll
      for (int v = 0; v < STORE; ++v) pack.lanes[v] = (T)end_pass(line[n * STORE + v], t.row);
#if BUFFERS
      T* to = &shared_at<T>(targets[n] + row * t.result_row_pitch);
#else
      T* to = stepped(targets[n], row, t.target.row);
#endif
      if (is_inside[n]) kl::store_pack(to, pack);
    }
  }
};
