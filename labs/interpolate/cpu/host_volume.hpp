// What every CPU step shares: float arrays with any strides, seen as N, C, depth, height, width.
#pragma once
#include <kernellab/parallel.hpp>

using Index = long long;

struct Volume {
  Index batch, channels, depth, height, width;
  Index batch_stride, channel_stride, depth_stride, height_stride, width_stride;

  Index plane_at(Index plane) const {
    return plane / channels * batch_stride + plane % channels * channel_stride;
  }
  Index row_at(Index z, Index y) const { return z * depth_stride + y * height_stride; }
};

// Along one axis, target d is the sum over k of weights[d * taps + k] * source[starts[d] + k].
struct Table {
  const int* starts;
  const float* weights;
  int taps;
};

template <int kValue> struct Constant {
  constexpr operator int() const { return kValue; }
};

// Calls body(taps), with a constant in the common cases so that loops over taps unroll.
template <class Body> void with_taps(int taps, Body body) {
  if (taps == 2) body(Constant<2>());
  else if (taps == 4) body(Constant<4>());
  else body(taps);
}

// Calls visit(plane, z, first_y, end_y) on bands of rows, shared among the threads.
template <class Visit> void for_each_band(const Volume& v, Index planes, int band, Visit visit) {
  const Index bands = (v.height + band - 1) / band;
  kl::parallel_for(planes * v.depth * bands, 16384 / (band * v.width), [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) {
      const Index first = task % bands * band, sheet = task / bands;
      visit(sheet / v.depth, sheet % v.depth, first,
            first + band < v.height ? first + band : v.height);
    }
  });
}

// Target `d` of a line whose elements are `stride` apart.
template <class Count>
inline float weigh(const Table& table, Index d, Count taps, const float* line, Index stride) {
  float total = 0;
  for (int k = 0; k < taps; ++k)
    total += table.weights[d * taps + k] * line[(table.starts[d] + k) * stride];
  return total;
}
