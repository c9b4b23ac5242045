// Idea: a GPU builds each 64-bit multiplication from several of 32 bits. Pay for those once per
//   block, to draw a key for each round, and hash the digits with it in 32 bits.
// Mapping: a thread per element. The first ROUNDS threads of a block also draw the keys.
// Traffic: the output is written once. All lanes read the same key, which is one broadcast.
// Needs: n <= side * side < 2^32, and at least ROUNDS threads in a block.
#define INLINE __device__ __forceinline__
#include "../random_bits.h"

INLINE unsigned permuted(unsigned value, unsigned n, const Bits64* keys, unsigned side) {
  do {
    unsigned left = value / side, right = value % side;
    for (int round = 0; round < ROUNDS; ++round) {
      const unsigned keyed = right * (unsigned)(keys[round] >> 32) + (unsigned)keys[round];
      const unsigned hash = (keyed ^ keyed >> 16) * 0x9E3779B1u;
      // The high word of hash * side is below `side`, so the sum wraps with no division.
      const unsigned sum = left + __umulhi(hash, side);
      left = right;
      right = sum < side ? sum : sum - side;
    }
    value = left * side + right;
  } while (value >= n);
  return value;
}

__global__ void round_keys(ELEMENT* out, unsigned n, Bits64 seed, unsigned side) {
  __shared__ Bits64 keys[ROUNDS];
  if (threadIdx.x < ROUNDS) keys[threadIdx.x] = random_bits(seed, threadIdx.x);
  __syncthreads();  // Or a thread could read a key that another has yet to draw.

  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < n) out[index] = (ELEMENT)(long long)permuted(index, n, keys, side);
}
