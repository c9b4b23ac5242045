// Idea: the two halves need not be bits. As digits in base `side`, the square root of n rounded up,
//   they span barely more than n, and hardly a warp has a lane that must go round again.
// Mapping: a thread per element.
// Traffic: the output is written once. The cost is arithmetic: about one trip for each element.
// Needs: n <= side * side < 2^32.
#define INLINE __device__ __forceinline__
#include "../random_bits.h"

INLINE unsigned permuted(unsigned value, unsigned n, Bits64 seed, unsigned side) {
  do {
    unsigned left = value / side, right = value % side;
    for (int round = 0; round < ROUNDS; ++round) {
      const unsigned hash = random_bits(seed, right * ROUNDS + round) >> 32;
      // The high word of hash * side is below `side`, so the sum wraps with no division.
      const unsigned sum = left + __umulhi(hash, side);
      left = right;
      right = sum < side ? sum : sum - side;
    }
    value = left * side + right;
  } while (value >= n);
  return value;
}

__global__ void tight_domain(ELEMENT* out, unsigned n, Bits64 seed, unsigned side) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < n) out[index] = (ELEMENT)(long long)permuted(index, n, seed, side);
}
