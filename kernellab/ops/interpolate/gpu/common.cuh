// The arithmetic that the interpolate kernels share.
// Macros: T and REAL (storage and arithmetic), FILTER, BACKWARD, and INDEX (int, or long long for
// arrays that span about 2^31 bytes or more). A kernel that uses load_pack sets LOAD_WITH.
#pragma once
#include <kernellab/device.cuh>

using kl::Divisor;
using kl::Pack;
using kl::peel;

#include "parameters.h"

using Index = INDEX;
using Real = REAL;

constexpr Filter kFilter = Filter(FILTER);
constexpr bool kSelects = Footprint<kFilter>::kIsNearest && !BACKWARD;
constexpr bool kIsFixedPoint = sizeof(T) == 1 && !kSelects;

// The sources of a target, with their weights as the arithmetic needs them.
struct Taps : Sources<kFilter, BACKWARD, kIsFixedPoint> {
  const int fraction_bits;

  __device__ __forceinline__ Taps(const Axis& axis, int target)
      : Sources(axis.resampling, target), fraction_bits(axis.fraction_bits) {
    end = min(end, first + axis.taps);  // One more would have no weight.
  }

  __device__ __forceinline__ Real operator[](int source) const {
    if (source < first || source >= end) return 0;
    if constexpr (kIsFixedPoint) return in_fixed_point(weight(source), fraction_bits);
    else return Real(weight(source));
  }
};

#ifdef LOAD_WITH
template <int kCount> __device__ __forceinline__ Pack<T, kCount> load_pack(const T* from) {
  const auto bits = LOAD_WITH((const typename kl::BitsOf<sizeof(T) * kCount>::Type*)from);
  Pack<T, kCount> pack;
  memcpy(&pack, &bits, sizeof pack);
  return pack;
}
#endif

template <int kCount>
__device__ __forceinline__ Real widened(const Pack<T, kCount>& pack, int lane) {
#ifdef __CUDA_BF16_H__  // T is bfloat16. A cast takes two instructions for a word's upper half.
  if constexpr (kCount > 1) {
    unsigned word;
    memcpy(&word, pack.lanes + lane / 2 * 2, sizeof word);
    return __uint_as_float(lane % 2 ? word & 0xffff0000 : word << 16);
  }
#endif
  return (Real)pack.lanes[lane];
}

template <class Number>
__device__ __forceinline__ Number multiply_add(Number a, Number b, Number c) {
  if constexpr (Number(0.5) == 0) return a * b + c;
  else return fma(a, b, c);
}

// A zero weight adds nothing, even to inf or NaN. The test becomes a predicate, not a branch.
// Even so it costs, so some loops leave it out, and run again with it if they end on a NaN.
template <bool kTests = true>
__device__ __forceinline__ void add_tap(Real& total, Real weight, Real value) {
  if (kSelects) total = value;
  else if (!kTests || kIsFixedPoint || weight != 0) total = multiply_add(weight, value, total);
}

// uint8 is rounded and clamped after each axis; floats only at the very end.
template <class Number> __device__ __forceinline__ Number end_pass(Number total, const Axis& axis) {
  if constexpr (sizeof(T) == 1 && sizeof(Number) == 4) {
    return min(max((total + (1 << axis.fraction_bits >> 1)) >> axis.fraction_bits, 0), 255);
  }
  return total;
}
