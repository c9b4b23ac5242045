// Idea: element i of a permutation is a keyed bijection of i, so no thread needs any other's work.
// Mapping: a thread computes ITEMS elements, a block apart. For tiny n, one block ranks n keys.
// Traffic: the output is written once, and nothing is read.
// Needs: ELEMENT holds n - 1, and ROUTE converts to it.
#define INLINE __device__ __forceinline__
#include "permutation.h"

__global__ void randperm(ELEMENT* out, Bits64 seed, Bits64 n, long long stride,
                         const Network network) {
  __shared__ Bits64 keys[kMaxRanked];
  const unsigned key_count = n <= kMaxRanked ? n : 2 * network.round_pairs;
  for (unsigned number = threadIdx.x; number < key_count; number += blockDim.x)
    keys[number] = key_of(seed, n, number);
  __syncthreads();  // every thread reads keys that others wrote

  if (n <= kMaxRanked) {
    for (int index = threadIdx.x; index < n; index += blockDim.x)
      out[index * stride] = (ELEMENT)(ROUTE)rank_of(keys, n, index);
    return;
  }

  const Bits64 first = (Bits64)blockIdx.x * blockDim.x * ITEMS + threadIdx.x;
  Bits64 values[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) values[item] = min(first + item * blockDim.x, n - 1);
  encrypt<ITEMS>(values, keys, network);
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const long long index = first + item * blockDim.x;
    if (index >= n) break;
    // The network's domain is a little larger than n. Following the cycle leads back inside.
    while (values[item] >= n) encrypt<1>(&values[item], keys, network);
    out[index * stride] = (ELEMENT)(ROUTE)values[item];
  }
}
