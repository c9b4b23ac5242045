// Idea: all planes have the same taps. A thread that strides over whole planes works out its own
//   once, and then needs no table, no barrier and no arithmetic on indices.
// Mapping: a grid-stride loop over the result as one flat array, STORE elements at a time. So each
//   pass is as well aligned as the result's start, however short or odd the rows are.
// Traffic: the source and the target once. Each target reads all its taps, most of them from L1.
// Needs: a dense result, evenly spaced planes, no fixed point, and besides common.cuh's macros:
//   PIXEL_TAPS; DEPTH_TAPS and ROW_TAPS, each 0 if there is no such axis.
//   STRADDLES: a store may run on into the next row. UNROLL: passes whose loads fly together.
//   CHANNELS, STORE, GATHER, LOAD_WITH and MIN_BLOCKS: as in blend.cu.
#include "common.cuh"

constexpr int kColumns = STORE / GATHER, kLines = STRADDLES ? kColumns : 1, kUnroll = UNROLL;
using Totals = Pack<Real, GATHER>;

template <int kCount>
__device__ __forceinline__ Pack<T, kCount> rounded(const Pack<Real, kCount>& totals) {
  Pack<T, kCount> pack;
#pragma unroll
  for (int v = 0; v < kCount; ++v) pack.lanes[v] = (T)totals.lanes[v];
  return pack;
}

// The taps of one target along one axis.
template <int kTaps> struct Reach {
  Real weights[kTaps + !kTaps];

  // Gives the first source. All the taps lie inside the axis.
  __device__ __forceinline__ int aim_at(const Axis& axis, int target) {
    const Taps taps(axis, target);
    const int start = min(taps.first, axis.source_length - kTaps);
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) weights[tap] = kSelects ? Real(1) : taps[start + tap];
    return start;
  }

  template <bool kTests, class Read> __device__ __forceinline__ Totals blend(Read read) const {
    if constexpr (kTaps == 0) return read(0);
    Totals totals = {};
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const Totals values = read(tap);
#pragma unroll
      for (int v = 0; v < GATHER; ++v)
        add_tap<kTests>(totals.lanes[v], weights[tap], values.lanes[v]);
    }
    return totals;
  }
};

// The targets of one store. A column is GATHER channels of one pixel, which are read as one.
class Targets {
 public:
  __device__ __forceinline__ Targets(const Striding& s, int first) : s(s) {
    int element;
    Index line;
#pragma unroll
    for (int c = 0; c < kColumns; ++c, element += GATHER) {
      if (c > 0 && c < kLines) down[c] = down[c - 1], deep[c] = deep[c - 1];
      if (c == 0 || (STRADDLES && element == (int)s.row_elements.value)) {
        int rest = first + c * GATHER;
        element = peel(rest, s.row_elements), line = 0;
        if (ROW_TAPS) line += down[c].aim_at(s.row, peel(rest, s.rows)) * (Index)s.source.row;
        if (DEPTH_TAPS)
          line += deep[c].aim_at(s.depth, peel(rest, s.slices)) * (Index)s.source.depth;
        line += rest * (Index)s.source.plane;
      }
      int pixel = element;
      const int channel = CHANNELS == 1 ? 0 : peel(pixel, s.channels);
      sources[c] = line + channel * (Index)s.source.channel +
                   across[c].aim_at(s.pixel, pixel) * pixel_stride();
    }
  }

  // It adds along the width, then the depth, then the height, as blend.cu does.
  template <bool kTests> __device__ __forceinline__ Totals column(const T* x, int c) const {
    return down[c % kLines].template blend<kTests>([&](int row) {
      return deep[c % kLines].template blend<kTests>([&](int slice) {
        const T* line = x + (row * (Index)s.source.row + slice * (Index)s.source.depth);
        return across[c].template blend<kTests>([&](int pixel) {
          const auto packed = load_pack<GATHER>(line + pixel * pixel_stride() + sources[c]);
          Totals values;
#pragma unroll
          for (int v = 0; v < GATHER; ++v) values.lanes[v] = widened(packed, v);
          return values;
        });
      });
    });
  }

  // A test of each weight costs, so this goes without. A zero that meets inf then leaves a NaN.
  __device__ __forceinline__ Pack<T, STORE> untested(const T* x, bool& has_nan) const {
    Pack<Real, STORE> pack;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const Totals totals = column<false>(x, c);
#pragma unroll
      for (int v = 0; v < GATHER; ++v) pack.lanes[c * GATHER + v] = totals.lanes[v];
    }
#pragma unroll
    for (int v = 0; v < STORE; ++v) has_nan |= pack.lanes[v] != pack.lanes[v];
    return rounded(pack);
  }

 private:
  const Striding& s;
  Index sources[kColumns];
  Reach<PIXEL_TAPS> across[kColumns];
  Reach<DEPTH_TAPS> deep[kLines];
  Reach<ROW_TAPS> down[kLines];

  __device__ __forceinline__ Index pixel_stride() const {
    return CHANNELS ? CHANNELS : (Index)s.source.pixel;
  }
};

__global__ void __launch_bounds__(256, MIN_BLOCKS)
    flat(T* __restrict__ out, const T* __restrict__ x, const Striding s) {
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * STORE;
  if (first >= s.target_step) return;
  const Targets targets(s, first);
  // The count is the same for a whole block, which keeps the steps in uniform registers.
  const int passes = s.whole_passes + ((blockIdx.x + 1) * blockDim.x * STORE <= s.left_over);
  bool has_nan = false;
  const T* from = x;
  T* to = out;
#pragma unroll kUnroll
  for (int pass = 0; pass < passes; ++pass, from += s.source_step, to += s.target_step)
    kl::store_pack(to + first, targets.untested(from, has_nan));

  // The end of the array, which may be inside a store. After a NaN, all passes again, with tests.
#pragma unroll 1
  for (int pass = has_nan ? 0 : passes; pass <= s.whole_passes; ++pass) {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      if (pass == s.whole_passes && first + c * GATHER >= s.left_over) return;
      kl::store_pack(out + pass * s.target_step + first + c * GATHER,
                     rounded(targets.column<true>(x + pass * s.source_step, c)));
    }
  }
}
