// How blend.cu reaches memory, and loops over taps.
#pragma once
#include "common.cuh"

extern __shared__ uint4 shared_memory[];

template <class Value> __device__ __forceinline__ Value& shared_at(int byte) {
  return *(Value*)((char*)shared_memory + byte);
}

// Left alone, the compiler takes an address apart to share its pieces, and then spends four or five
// instructions on each access. These two keep it to one or two.
__device__ __forceinline__ int kept_whole(int byte) {
  asm("" : "+r"(byte));
  return byte;
}

template <class Element>
__device__ __forceinline__ Element* stepped(Element* from, int steps, Index stride) {
  if constexpr (sizeof(Index) == 4) {
    asm("mad.wide.s32 %0, %1, %2, %0;"
        : "+l"(from)
        : "r"(steps), "r"(int(stride * sizeof(Element))));
    __builtin_assume(__isGlobal(from));
    return from;
  }
  return from + steps * stride;
}

template <int kCount> __device__ __forceinline__ Pack<T, kCount> load_pack(const T* from) {
  const auto bits = LOAD_WITH((const typename kl::BitsOf<sizeof(T) * kCount>::Type*)from);
  Pack<T, kCount> pack;
  memcpy(&pack, &bits, sizeof pack);
  return pack;
}

template <int kTaps, int kUnrolled = 2, class Body>
__device__ __forceinline__ void for_each_tap(int taps, Body body) {
  if constexpr (kTaps > 0) {
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) body(tap);
  } else {
#pragma unroll kUnrolled
    for (int tap = 0; tap < taps; ++tap) body(tap);
  }
}
