// Floating-point formats, from fp8 to float64, and rounding into them.
#pragma once

#include <cfenv>

#include "types.h"

namespace ptx {

enum class Rounding : u8 { NEAREST, ZERO, DOWN, UP };

inline Rounding take_rounding(Statement& s) {
  return Rounding(larger(0, s.take_one_of({"rn", "rz", "rm", "rp"})));
}

// Makes the host's own arithmetic round that way. Do the work in a function that is not inlined,
// or the compiler may move it out of the scope.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : is_directed(rounding != Rounding::NEAREST) {
    constexpr int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    if (is_directed) std::fesetround(MODES[int(rounding)]);
  }
  ~RoundingScope() {
    if (is_directed) std::fesetround(FE_TONEAREST);
  }

 private:
  bool is_directed;
};

inline double round_to_whole(double x, Rounding rounding) {
  switch (rounding) {
    case Rounding::ZERO: return __builtin_trunc(x);
    case Rounding::DOWN: return __builtin_floor(x);
    case Rounding::UP: return __builtin_ceil(x);
    default: return __builtin_rint(x);
  }
}

constexpr u32 bits_of(float x) { return __builtin_bit_cast(u32, x); }
constexpr u64 bits_of(double x) { return __builtin_bit_cast(u64, x); }
constexpr float as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
constexpr double as_double(u64 bits) { return __builtin_bit_cast(double, bits); }
constexpr double power_of_two(int exponent) { return as_double(u64(exponent + 1023) << 52); }

constexpr u32 CANONICAL_NAN = 0x7fffffff;
constexpr u64 QUIET_BIT = u64{1} << 51, DEFAULT_NAN = 0xfff8000000000000;

inline float canonical(float x) { return as_float(x != x ? CANONICAL_NAN : bits_of(x)); }
inline float flush(float x) {
  return as_float(bits_of(x) & (bits_of(x) & 0x7f800000 ? ~0u : 0x80000000));
}
// `.sat`, which makes 0 of a NaN.
template <class T> T clamp_to_unit(T x) { return x > 0 ? smaller(x, T{1}) : 0; }

// The NaN of a float32 result is always the same. A float64 one keeps the payload of the last
// of `operands` that is a NaN.
template <class... Floats> float with_gpu_nan(float result, Floats...) { return canonical(result); }
template <class... Doubles> double with_gpu_nan(double result, Doubles... operands) {
  u64 nan = DEFAULT_NAN;
  ((nan = operands != operands ? bits_of(operands) | QUIET_BIT : nan), ...);
  return result != result ? as_double(nan) : result;
}

struct Format {
  u8 exponent_bits = 0, fraction_bits = 0;

  constexpr bool operator==(const Format&) const = default;
  constexpr int bits() const { return 1 + exponent_bits + fraction_bits; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr u64 sign() const { return u64{1} << (bits() - 1); }
  constexpr u64 smallest_normal() const { return u64{1} << fraction_bits; }
  constexpr u64 one() const { return bias() * smallest_normal(); }
  constexpr u64 nan() const { return sign() - 1; }
  // e4m3 spends all of its top exponent on numbers, but for one NaN.
  constexpr bool has_infinity() const { return exponent_bits > 4; }
  constexpr u64 largest() const { return has_infinity() ? nan() - smallest_normal() : nan() - 1; }
  constexpr u64 infinity() const { return largest() + 1; }
  constexpr bool is_nan(u64 x) const { return (x & nan()) > largest() + has_infinity(); }
  constexpr u64 flush(u64 x) const { return (x & nan()) < smallest_normal() ? x & sign() : x; }

  // Exact, and free of branches, for float32 and narrower. Bits above the format's are ignored.
  [[gnu::always_inline]] float widen(u32 x) const {
    if (exponent_bits == 8) return as_float(x << (23 - fraction_bits));
    s32 size = x & nan();
    u32 shifted = size << (23 - fraction_bits);
    u32 subnormal = bits_of(size * as_float((128 - bias() - fraction_bits) << 23));
    u32 result = size < s32(smallest_normal()) ? subnormal : shifted + ((127 - bias()) << 23);
    result |= size > s32(largest()) ? 0x7f800000 : 0;
    return as_float(result | x >> (bits() - 1) << 31);
  }

  // Rounds to nearest, free of branches, for float16 and bfloat16.
  [[gnu::always_inline]] u32 narrow(float x) const {
    int dropped = 23 - fraction_bits;
    s32 size = bits_of(x) & 0x7fffffff;
    s32 half = (1 << (dropped - 1)) - 1 + (size >> dropped & 1);
    s32 result = (smaller(size, 0x7f800000) - ((127 - bias()) << 23) + half) >> dropped;
    if (exponent_bits < 8) {
      // Adding this leaves just the bits of a subnormal, rounded.
      u32 shifter = (128 - bias() + dropped) << 23;
      s32 subnormal = bits_of(as_float(size) + as_float(shifter)) - shifter;
      result = size < (128 - bias()) << 23 ? subnormal : smaller(result, s32(infinity()));
    }
    return x != x ? u32(nan()) : result | bits_of(x) >> 31 << (bits() - 1);
  }

  [[gnu::noinline]] double decode(u64 x) const { return bits() == 64 ? as_double(x) : widen(x); }

  [[gnu::noinline]] u64 encode(double x, Rounding rounding, bool keeps_finite = false) const {
    if (bits() == 64) return bits_of(x);
    if (x != x) return nan();
    bool is_negative = bits_of(x) >> 63;
    int exponent = larger(int(bits_of(x) >> 52 & 0x7ff) - 1023, 1 - bias());
    u64 size = infinity();
    if (exponent <= bias() + 1) {
      double units = round_to_whole(x * power_of_two(fraction_bits - exponent), rounding);
      size = (exponent + bias() - 1) * smallest_normal() + u64(magnitude(units));
    }
    bool rounds_inward =
        rounding == Rounding::ZERO || rounding == (is_negative ? Rounding::UP : Rounding::DOWN);
    keeps_finite |= rounds_inward && !__builtin_isinf(x);
    return smaller(size, keeps_finite ? largest() : infinity()) | is_negative * sign();
  }
};

constexpr Format F64{11, 52}, F32{8, 23}, TF32{8, 10}, F16{5, 10}, BF16{8, 7}, E4M3{4, 3},
    E5M2{5, 2};

// The format of a type, or of each half of a packed one. Any other type has no exponent bits.
[[gnu::noinline]] inline Format format_of(Type type) {
  constexpr std::pair<std::string_view, Format> FORMATS[] = {
      {"f64", F64},   {"f32", F32},   {"tf32", TF32}, {"f16", F16},
      {"bf16", BF16}, {"e4m3", E4M3}, {"e5m2", E5M2}};
  for (auto [name, format] : FORMATS)
    if (type.name.starts_with(name)) return format;
  return {};
}

inline bool is_pair(Type type) { return type.name.ends_with("x2"); }

}  // namespace ptx
