// What Python calls in a kernel's library. It follows the kernel's source, which sets kl_kernel.
#include <kernellab/entry.h>
#include <kernellab/parallel.hpp>
#ifdef _OPENMP
#include <omp.h>
#endif

#pragma GCC visibility push(default)

extern "C" const long long* kl_open(const kl::detail::Pool* kl_pool) {
  kl::detail::pool = kl_pool;
  return kl_signature::zero_terminated(kl_codes());
}

// Gives null, or the message of the exception that the kernel threw.
extern "C" const char* kl_run(const char* kl_packed, int kl_threads) {
  *kl::detail::pool->thread_count() = kl_threads;
#ifdef _OPENMP
  // PyTorch may share this OpenMP, so its setting is put back.
  struct Restore {
    int threads = omp_get_max_threads();
    ~Restore() { omp_set_num_threads(threads); }
  } kl_restore;
  omp_set_num_threads(kl_threads);
#endif
  try {
    kl_signature::call_packed(kl_kernel, kl_packed);
    return nullptr;
  } catch (const std::exception& error) {
    static thread_local char message[1024];
    __builtin_strncpy(message, error.what(), sizeof message - 1);
    return message;
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

#pragma GCC visibility pop
