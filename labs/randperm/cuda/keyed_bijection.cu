// Idea: element i is a keyed bijection of i, so there is nothing to sort and no scratch.
// Mapping: a thread per element.
// Traffic: the output is written once. The cost is arithmetic: the domain is up to four times n,
//   and a warp goes round for as long as its unluckiest thread.
// Needs: n of at most 2^(2 * half_bits).
#define INLINE __device__ __forceinline__
#include "../feistel.h"

__global__ void keyed_bijection(ELEMENT* out, Bits64 n, Bits64 seed, int half_bits, int rounds) {
  const Bits64 index = (Bits64)blockIdx.x * blockDim.x + threadIdx.x;
  if (index < n) out[index] = (ELEMENT)(long long)permuted(index, n, seed, half_bits, rounds);
}
