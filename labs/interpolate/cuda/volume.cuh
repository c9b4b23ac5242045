// What every step shares: arrays of type T with any strides, seen as N, C, depth, height, width.
// Index is the type of flat indices and offsets.
#pragma once

using Index = INDEX;

struct Volume {
  long long batch, channels, depth, height, width;
  long long batch_stride, channel_stride, depth_stride, height_stride, width_stride;
};

struct Place {
  Index n, c, z, y, x;
};

__device__ inline Index size_of(const Volume& v) {
  return v.batch * v.channels * v.depth * v.height * v.width;
}

// The element at a flat index that runs through the width fastest, whatever the strides are.
__device__ inline Place place_of(Index index, const Volume& v) {
  Place place;
  place.x = index % (Index)v.width, index /= (Index)v.width;
  place.y = index % (Index)v.height, index /= (Index)v.height;
  place.z = index % (Index)v.depth, index /= (Index)v.depth;
  place.c = index % (Index)v.channels;
  place.n = index / (Index)v.channels;
  return place;
}

__device__ inline Index offset_of(Place p, const Volume& v) {
  return p.n * (Index)v.batch_stride + p.c * (Index)v.channel_stride + p.z * (Index)v.depth_stride +
         p.y * (Index)v.height_stride + p.x * (Index)v.width_stride;
}

// Along one axis, target d is the sum over k of weights[d * taps + k] * source[starts[d] + k].
struct Table {
  const int* starts;
  const float* weights;
  int taps;
};

// Overwrites the counts with constants, if they are defined. The loops over taps then unroll, and
// all of an element's loads are in flight at once.
__device__ inline void fix_tap_counts(Table& zs, Table& ys, Table& xs) {
#ifdef X_TAPS
  zs.taps = Z_TAPS, ys.taps = Y_TAPS, xs.taps = X_TAPS;
#endif
}

// Calls visit(place, weight) for each tap of the element at `p`.
template <class Visit>
__device__ inline void for_each_tap(Place p, Table zs, Table ys, Table xs, Visit visit) {
  const Index z = zs.starts[p.z], y = ys.starts[p.y], x = xs.starts[p.x];
  for (int i = 0; i < zs.taps; ++i)
    for (int j = 0; j < ys.taps; ++j) {
      const float weight = zs.weights[p.z * zs.taps + i] * ys.weights[p.y * ys.taps + j];
      for (int k = 0; k < xs.taps; ++k)
        visit(Place{p.n, p.c, z + i, y + j, x + k}, weight * xs.weights[p.x * xs.taps + k]);
    }
}
