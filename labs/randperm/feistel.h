// A keyed bijection of the numbers below n, for the CUDA and the C++ kernel alike.
#pragma once
#include "random_bits.h"

// Adding a hash of one half to the other can always be undone, so the rounds permute the numbers of
// 2 * half_bits bits. A result of n or more goes round again, until its cycle leads back below n.
INLINE Bits64 permuted(Bits64 value, Bits64 n, Bits64 seed, int half_bits, int rounds) {
  const Bits64 mask = (1ull << half_bits) - 1;
  do {
    Bits64 left = value >> half_bits, right = value & mask;
    for (int round = 0; round < rounds; ++round) {
      const Bits64 sum = (left + random_bits(seed, right * rounds + round)) & mask;
      left = right;
      right = sum;
    }
    value = left << half_bits | right;
  } while (value >= n);
  return value;
}
