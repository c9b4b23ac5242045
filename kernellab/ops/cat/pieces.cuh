// How one launch reaches many inputs. All that is known of them travels as parameters, so that a
// new shape needs no table in device memory.
// Macros: INDEX (int or long long) and CAPACITY (inputs per launch).
#pragma once
#include <kernellab/device.cuh>

using Index = INDEX;

// Without this, each thread copies a parameter to local memory before it indexes it.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE const __grid_constant__
#else
#define IN_PLACE const
#endif

template <class Item, int kCount = CAPACITY> struct ArrayOf {
  Item of[kCount];
};

constexpr bool kIsFew = CAPACITY <= 8;

using Addresses = ArrayOf<const void*>;
// Where each input starts along the joined axis. The entries past the last input hold the end.
using Starts = ArrayOf<Index, CAPACITY + 1>;
// The input that holds each multiple of 2^bucket_shift along the joined axis.
using Buckets = ArrayOf<unsigned short, kIsFew ? 1 : CAPACITY>;

// The input that holds position `along`.
__device__ __forceinline__ int find(Index along, const Starts& starts, const Buckets& buckets,
                                    int bucket_shift) {
  int found = 0;
  if (kIsFew) {
#pragma unroll
    for (int next = 1; next < 8; ++next) found += along >= starts.of[next];
  } else {
    // A bucket holds two inputs or fewer on average, so the walk is short.
    for (found = buckets.of[along >> bucket_shift]; along >= starts.of[found + 1];) ++found;
  }
  return found;
}
