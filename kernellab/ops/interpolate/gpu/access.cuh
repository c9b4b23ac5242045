// How blend.cu reaches memory, and loops over taps.
#pragma once
#include "common.cuh"

constexpr int kAccessBytes = 16;

extern __shared__ uint4 shared_memory[];

template <class Value> __device__ __forceinline__ Value& shared_at(int byte) {
  return *(Value*)((char*)shared_memory + byte);
}

// To save a register, the assembler would work an offset out again for each access. It cannot see
// through a shuffle, which the whole warp must reach.
template <class Offset> __device__ __forceinline__ Offset kept_whole(Offset offset) {
  return __shfl_xor_sync(~0u, offset, 0);
}

template <class Offset, class Number>
__device__ __forceinline__ Offset offset_of(const Axes<int>& place, const Axes<Number>& strides) {
  return place.channel * (Offset)strides.channel + place.pixel * (Offset)strides.pixel +
         place.row * (Offset)strides.row + (HAS_DEPTH ? place.depth * (Offset)strides.depth : 0) +
         place.plane * (Offset)strides.plane;
}

template <int kTaps, int kUnrolled = 4, class Body>
__device__ __forceinline__ void for_each_tap(int taps, Body body) {
  if constexpr (kTaps > 0) {
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) body(tap);
  } else {
#pragma unroll kUnrolled
    for (int tap = 0; tap < taps; ++tap) body(tap);
  }
}
