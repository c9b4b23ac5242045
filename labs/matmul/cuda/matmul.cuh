// Every step computes c[m, n] = a[m, k] b[k, n]: row-major bfloat16, with sums in float32.
#pragma once
#include <cuda_bf16.h>

using bf16 = __nv_bfloat16;

// What PTX takes in place of a pointer to shared memory.
__device__ inline unsigned shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

// The block's dynamic shared memory, as one struct.
template <class Layout> __device__ Layout& dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char tiles[];
  return *reinterpret_cast<Layout*>(tiles);
}

__device__ inline void store_pair(bf16* to, float first, float second) {
  *reinterpret_cast<__nv_bfloat162*>(to) = __floats2bfloat162_rn(first, second);
}
