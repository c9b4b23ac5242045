// Idea: element i of a permutation is a keyed bijection of i, so it vectorises and splits freely.
// Mapping: a thread sends batches of consecutive indices through the network side by side.
// Traffic: the output is written once, in order, and nothing is read.
// Needs: ELEMENT holds n - 1, and ROUTE converts to it.
#include <kernellab/half.hpp>
#include <kernellab/parallel.hpp>

// The work is all arithmetic, but left to itself GCC uses half of an AVX-512 register.
#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC target("prefer-vector-width=512")
#endif

#define INLINE static inline
#include "permutation.h"

constexpr int kBatch = 128;
constexpr long long kBatchesPerThread = 128;

void randperm(ELEMENT* out, Bits64 seed, Bits64 n, long long stride, const Network network) {
  Bits64 keys[kMaxRanked];
  const unsigned key_count = n <= kMaxRanked ? n : 2 * network.round_pairs;
  for (unsigned number = 0; number < key_count; ++number) keys[number] = key_of(seed, n, number);

  if (n <= kMaxRanked) {
    for (int index = 0; index < (int)n; ++index)
      out[index * stride] = (ELEMENT)(ROUTE)rank_of(keys, n, index);
    return;
  }

  const long long batches = (n + kBatch - 1) / kBatch;
  kl::parallel_for(batches, kBatchesPerThread, [&](long long begin, long long end) {
    for (Bits64 first = begin * kBatch; first < (Bits64)end * kBatch; first += kBatch) {
      const int count = n - first < kBatch ? n - first : kBatch;
      Bits64 values[kBatch];
      for (int item = 0; item < kBatch; ++item) values[item] = first + item;
      encrypt<kBatch>(values, keys, network);
      ELEMENT* to = out + (long long)first * stride;
      for (int item = 0; item < count; ++item) {
        // The network's domain is a little larger than n. Following the cycle leads back inside.
        while (__builtin_expect(values[item] >= n, 0)) encrypt<1>(&values[item], keys, network);
        to[item * stride] = (ELEMENT)(ROUTE)values[item];
      }
    }
  });
}
