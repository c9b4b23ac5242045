// The ceilings that every row is measured against.
#include <kernellab/parallel.hpp>

void kl_copy(void* target, const void* source, long long nbytes) {
  kl::parallel_for(nbytes, 256 << 10, [&](long long begin, long long end) {
    __builtin_memcpy(static_cast<char*>(target) + begin, static_cast<const char*>(source) + begin,
                     end - begin);
  });
}

#if defined(__AVX512F__)
constexpr int kRegisterBytes = 64;
#elif defined(__AVX__)
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

// Each element of `out` costs rounds * CHAINS multiply-adds, in independent chains.
template <class T, int CHAINS> void kl_multiply_add(T* out, int rounds, long long count) {
  typedef T Register __attribute__((vector_size(kRegisterBytes)));
  constexpr int lanes = kRegisterBytes / sizeof(T);
  const T factor = T(1) / rounds;
  kl::parallel_for(count / lanes, 1, [=](long long begin, long long end) {
    for (long long i = begin; i < end; ++i) {
      Register chains[CHAINS], sum = {};
      for (int c = 0; c < CHAINS; ++c) {
        __builtin_memcpy(&chains[c], out + i * lanes, sizeof(Register));
        chains[c] += T(c);
      }
      for (int round = 0; round < rounds; ++round)
        for (int c = 0; c < CHAINS; ++c) chains[c] = chains[c] * factor + T(0.5);
      for (int c = 0; c < CHAINS; ++c) sum += chains[c];
      __builtin_memcpy(out + i * lanes, &sum, sizeof(Register));
    }
  });
}
