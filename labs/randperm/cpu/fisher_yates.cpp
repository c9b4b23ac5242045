// Idea: the classic shuffle. Each new number takes a random place, whose owner moves to the end.
// Mapping: one thread, since each step depends on those before it.
// Traffic: a read and a write at a random place for every element: a cache miss, once n is large.
// Needs: ELEMENT holds n - 1.
#include <kernellab/half.hpp>

#define INLINE static inline
#include "../random_bits.h"

void fisher_yates(ELEMENT* out, long long n, Bits64 seed) {
  for (long long last = 0; last < n; ++last) {
    const long long place = (unsigned __int128)random_bits(seed, last) * (last + 1) >> 64;
    out[last] = out[place];
    out[place] = (ELEMENT)last;
  }
}
