// What a reduction computes, on the GPU and the CPU alike.
// Macros: the types IN, ACC and OUT, and PRODUCT, which is 0 for a sum or a mean.
#pragma once

#ifndef INLINE
#define INLINE inline __attribute__((always_inline))
#endif

using In = IN;
using Acc = ACC;
using Out = OUT;

template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;
template <class T> constexpr bool kIsHalf = __is_class(T);
template <class T> constexpr bool kIsFloat = kIsHalf<T> || kSame<T, float> || kSame<T, double>;

constexpr int kIdentity = PRODUCT;

// Towards zero, modulo 2^64. C++ leaves NaN and values past 64 bits open; here they give -2^63.
template <class Float> INLINE long long truncated(Float value) {
  if (value >= (Float)0x1p63) value -= (Float)0x1p64;
  const bool fits = value > (Float)-0x1p63 && value < (Float)0x1p63;
  return fits ? (long long)value : -0x7fffffffffffffffll - 1;
}

template <class To, class From> INLINE To cast(From value) {
  if constexpr (kSame<To, From>) return value;
  else if constexpr (kIsHalf<From>) return cast<To>((float)value);
  else if constexpr (kIsHalf<To>) return To((float)value);
  else if constexpr (kSame<To, bool>) return value != 0;
  else if constexpr (kIsFloat<From> && !kIsFloat<To>) return (To)truncated(value);
  else return (To)value;
}

// The fused cast: an element becomes the output's type first, as if the array had been cast.
INLINE Acc term(In element) { return cast<Acc>(cast<Out>(element)); }

// For scalars and vectors of Acc.
template <class T> INLINE T combine(T a, T b) {
  if constexpr (PRODUCT) return a * b;
  else if constexpr (kSame<Out, bool>) return a | b;
  else return a + b;
}

// A mean divides before it narrows, so a float16 mean does not overflow when its sum would.
INLINE Out finish(Acc total, long long divisor) {
  if constexpr (kIsFloat<Acc>) {
    if (divisor != 1) total /= (Acc)divisor;
  }
  return cast<Out>(total);
}
