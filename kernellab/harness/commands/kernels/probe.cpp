// What `kernellab doctor` runs, to see that the cpu back end computes.
#include <kernellab/parallel.hpp>

void kl_reverse(float* out, const float* x) {
  kl::parallel_for(64, 8, [=](long long begin, long long end) {
    for (long long i = begin; i < end; ++i) out[i] = x[63 - i];
  });
}
