// Small pieces that memory-bound CUDA kernels keep needing.
#pragma once

namespace kl {

// Division by a number known at launch, as a multiply and a shift.
// ops/native/planner.hpp makes one.
struct Divisor {
  long long value;
  unsigned multiplier, shift;
};

// Needs 0 <= n < 2^31, and a divisor below 2^31.
__device__ __forceinline__ int quotient(int n, const Divisor& by) {
  return (__umulhi((unsigned)n, by.multiplier) + (unsigned)n) >> by.shift;
}

__device__ __forceinline__ long long quotient(long long n, const Divisor& by) {
  return n / by.value;
}

// Takes the fastest-moving coordinate off a flat index: returns n % by, and leaves n / by in n.
template <class Integer> __device__ __forceinline__ Integer peel(Integer& n, const Divisor& by) {
  const Integer rest = quotient(n, by);
  const Integer coordinate = n - rest * (Integer)by.value;
  n = rest;
  return coordinate;
}

// Adjacent elements that move as one access, of up to 16 bytes. Its address must be aligned to it.
template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount < 16 ? sizeof(Element) * kCount : 16) Pack {
  Element lanes[kCount];
};

template <int kBytes> struct BitsOf { using Type = uint4; };
template <> struct BitsOf<8> { using Type = uint2; };
template <> struct BitsOf<4> { using Type = unsigned; };
template <> struct BitsOf<2> { using Type = unsigned short; };
template <> struct BitsOf<1> { using Type = unsigned char; };

// These go through an integer type, because the compiler may split a struct's copy into its fields.
template <int kCount, class Element>
__device__ __forceinline__ Pack<Element, kCount> load_pack(const Element* from) {
  using Packed = Pack<Element, kCount>;
  using Bits = typename BitsOf<sizeof(Packed)>::Type;
  static_assert(sizeof(Bits) == sizeof(Packed), "a pack is 1, 2, 4, 8 or 16 bytes");
  const Bits bits = *reinterpret_cast<const Bits*>(from);
  Packed pack;
  memcpy(&pack, &bits, sizeof pack);
  return pack;
}

template <class Element, int kCount>
__device__ __forceinline__ void store_pack(Element* to, const Pack<Element, kCount>& pack) {
  using Bits = typename BitsOf<sizeof pack>::Type;
  static_assert(sizeof(Bits) == sizeof pack, "a pack is 1, 2, 4, 8 or 16 bytes");
  Bits bits;
  memcpy(&bits, &pack, sizeof pack);
  *reinterpret_cast<Bits*>(to) = bits;
}

// Half types convert with plain casts: (float)x and Element(y). They are not named here, since
// naming one makes the compiler read its large header.

}  // namespace kl
