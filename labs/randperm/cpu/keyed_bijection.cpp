// Idea: element i is a keyed bijection of i, so the writes are in order and threads can share them.
// Mapping: a thread takes tiles of consecutive elements, one element at a time.
// Traffic: the output is written once. The cost is arithmetic, and each round waits for the last.
// Needs: n of at most 2^(2 * half_bits).
#include <kernellab/half.hpp>
#include <kernellab/parallel.hpp>

#define INLINE static inline
#include "../feistel.h"

void keyed_bijection(ELEMENT* out, Bits64 n, Bits64 seed, int half_bits, int rounds) {
  kl::parallel_for(n, 1024, [&](long long begin, long long end) {
    for (long long index = begin; index < end; ++index)
      out[index] = (ELEMENT)(long long)permuted(index, n, seed, half_bits, rounds);
  });
}
