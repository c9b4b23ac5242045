// Idea: a network cannot be small and still mix well, so a tiny n goes round it many times. Give
//   each element a random key instead, and count the keys below it: a sort in a single step.
// Mapping: one block, with a thread per element.
// Traffic: the output is written once. Each of the n reads of a key is one broadcast.
// Needs: n threads, and 8 bytes of shared memory for each. No two keys of one seed are equal.
#define INLINE __device__ __forceinline__
#include "../random_bits.h"

__global__ void rank_keys(ELEMENT* out, Bits64 seed) {
  extern __shared__ Bits64 keys[];
  const Bits64 own = keys[threadIdx.x] = random_bits(seed, threadIdx.x);
  __syncthreads();  // Or a thread could read a key that another has yet to draw.

  int rank = 0;
  for (int other = 0; other < blockDim.x; ++other) rank += keys[other] < own;
  out[threadIdx.x] = (ELEMENT)rank;
}
