#include <kernellab/parallel.hpp>
#include <kernellab/simd.hpp>

#include "factor.h"

void scale(float* out, const float* x, long long n, long long grain) {
  kl::parallel_for(n, grain, [=](long long begin, long long end) {
    for (long long i = begin; i < end; ++i) out[i] = FACTOR * x[i];
  });
}
