// A seed's permutation, one index at a time. The CUDA and the C++ kernels both include this.
// It follows reference.py bit for bit, and what it computes may never change.
// The includer defines INLINE, which declares a function that its kernels can call.
#pragma once

using Bits64 = unsigned long long;

constexpr int kMaxRanked = 256;

struct Network {
  unsigned low_bits, high_count, round_pairs;
};

INLINE Bits64 mix(Bits64 bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
  return bits ^ bits >> 31;
}

// SplitMix64's stream. `mix` is a bijection, so no two keys of one stream are equal.
INLINE Bits64 key_of(Bits64 seed, Bits64 n, unsigned number) {
  constexpr Bits64 kGolden = 0x9E3779B97F4A7C15ull;
  return mix(mix(mix(seed + kGolden) + n) + (number + 1) * kGolden);
}

INLINE int rank_of(const Bits64* keys, int n, int index) {
  const Bits64 own = keys[index];
  int rank = 0;
  for (int other = 0; other < n; ++other) rank += keys[other] < own;
  return rank;
}

// The keyed multiply-add makes any two digits independent; the rest makes the hash non-linear.
INLINE unsigned hash(unsigned digit, Bits64 key) {
  const unsigned bits = digit * (unsigned)(key >> 32) + (unsigned)key;
  return (bits ^ bits >> 16) * 0x9E3779B1u;
}

// Sends kCount numbers through the network side by side. Each round adds a hash of one digit to
// the other. With exclusive-or in place of addition, every permutation would be even.
template <int kCount>
INLINE void encrypt(Bits64* values, const Bits64* keys, const Network network) {
  const unsigned low_mask = (1u << network.low_bits) - 1;
  unsigned high[kCount], low[kCount];
  for (int item = 0; item < kCount; ++item) {
    high[item] = values[item] >> network.low_bits;
    low[item] = values[item] & low_mask;
  }
#pragma unroll 1
  for (unsigned pair = 0; pair < network.round_pairs; ++pair) {
    const Bits64 first = keys[2 * pair], second = keys[2 * pair + 1];
    for (int item = 0; item < kCount; ++item) {
      const unsigned sum = high[item] + ((Bits64)hash(low[item], first) * network.high_count >> 32);
      const unsigned wrapped = sum - network.high_count;
      high[item] = wrapped < sum ? wrapped : sum;
    }
    for (int item = 0; item < kCount; ++item)
      low[item] = (low[item] + (hash(high[item], second) >> (32 - network.low_bits))) & low_mask;
  }
  for (int item = 0; item < kCount; ++item)
    values[item] = (Bits64)high[item] << network.low_bits | low[item];
}
