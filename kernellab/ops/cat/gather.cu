// Idea: walk the output in memory order, and look up which input holds each part of it.
// Mapping: a thread moves UNROLL packs of LANES elements, a block apart; it loads all, then stores.
// Traffic: each byte is read once and written once, and the writes are always coalesced.
// Needs: lengths and strides counted in packs, and every pack aligned. A plain copy passes its
//   bytes off as one wide element; a cast is that of convert.h.
#include "pieces.cuh"

#define INLINE __device__ __forceinline__
#include "convert.h"

struct Piece {
  Index out_offset;  // what the inputs that other launches move add to this one's place
  Index strides[RANK];
};

struct Axis {
  kl::Divisor length;
  long long out_stride;
};

using Axes = ArrayOf<Axis, RANK>;

__global__ void gather(void* out, IN_PLACE Addresses inputs, IN_PLACE Starts starts,
                       IN_PLACE Buckets buckets, int bucket_shift, IN_PLACE ArrayOf<Piece> pieces,
                       const Axes axes, int joined_axis, Index count) {
  const Index first = (Index)blockIdx.x * blockDim.x * UNROLL + threadIdx.x;
  const int joined = RANK == 2 ? 1 : joined_axis;
  kl::Pack<Source, LANES> loaded[UNROLL];
  Index targets[UNROLL];
#pragma unroll
  for (int step = 0; step < UNROLL; ++step) {
    // Past the end, reading the last pack again is cheaper than a branch.
    Index rest = min(first + (Index)(step * blockDim.x), count - 1);
    Index coordinates[RANK], along = 0;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
      coordinates[axis] = axis ? kl::peel(rest, axes.of[axis].length) : rest;
      if (axis == joined) along = coordinates[axis];
    }
    const int found = find(along, starts, buckets, bucket_shift);
    const Piece& piece = pieces.of[found];
    const Source* in = (const Source*)inputs.of[found];
    Index source = 0;
    targets[step] = piece.out_offset;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      source += (coordinates[axis] - (axis == joined ? starts.of[found] : 0)) * piece.strides[axis];
      targets[step] += coordinates[axis] * (Index)axes.of[axis].out_stride;
    }
    loaded[step] = kl::load_pack<LANES>(in + (long long)source * LANES);
  }
#pragma unroll
  for (int step = 0; step < UNROLL; ++step) {
    if (first + (Index)(step * blockDim.x) >= count) break;
    kl::Pack<Target, LANES> converted;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
      converted.lanes[lane] = convert(loaded[step].lanes[lane]);
    kl::store_pack((Target*)out + (long long)targets[step] * LANES, converted);
  }
}
