// Idea: make a float32 copy, so that a loop with one type for everything can add it up.
// Mapping: one thread, one element at a time.
// Traffic: 2 bytes read and 4 written per element here, and then 4 read by the reduction.
// Needs: a temporary array twice the size of the input.
#include <kernellab/half.hpp>

void cast(float* copy, const kl::half* x, long long count) {
  for (long long i = 0; i < count; ++i) copy[i] = x[i];
}
