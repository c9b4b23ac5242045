// Arithmetic in float16 and bfloat16, alone and in pairs. Each operation is an exact `a * b + c`,
// rounded once.
#include "formats.h"

namespace ptx {
namespace {

// An inexact result gets an odd last bit, so that rounding it again is as good as rounding once.
[[gnu::always_inline]] inline float fused_to_odd(double a, double b, double c) {
  double product = a * b, sum = product + c, added = sum - product;
  double lost = (product - (sum - added)) + (c - added);
  float rounded = sum;
  double excess = ((sum - rounded) + lost) * __builtin_copysign(1.0, sum);
  u32 is_above = excess < 0, is_below = excess > 0;
  return as_float((bits_of(rounded) - is_above) | is_above | is_below);
}

struct HalfOperation {
  u32 halves;
  u32 negation;  // Of c.
  bool flushes, saturates, relu;

  template <Format FORMAT> void run(Step& step) const {
    auto a = step.source<u32>(0), b = step.source<u32>(1), c = step.source<u32>(2);
    u32 results[2][WARP_SIZE] = {};
    u32 flushed_below = flushes * FORMAT.smallest_normal(), sign_of_c = negation;
    auto flush = [=](u32 x) { return (x & u32(FORMAT.nan())) < flushed_below ? x & 0x8000 : x; };
    // A result is flushed unless it would round to a normal number even at full precision.
    float tiny = flushes * FORMAT.widen(flushed_below) * (1 - 0.25f / FORMAT.smallest_normal());
    for (u32 half = 0; half < halves; ++half) {
      u32* result = results[half];
      auto value = [=](u32 pair) { return FORMAT.widen(flush(pair >> 16 * half)); };
      for (int lane = 0; lane < WARP_SIZE; ++lane) {
        float sum = fused_to_odd(value(a[lane]), value(b[lane]), value(c[lane] ^ sign_of_c));
        result[lane] = FORMAT.narrow(sum) & (__builtin_fabsf(sum) < tiny ? 0x8000 : 0xffff);
      }
      if (saturates || relu)
        for (int lane : Lanes{step.active}) result[lane] = clamp(FORMAT, result[lane]);
    }
    auto pairs = step.destination<u32>(0);
    for (int lane = 0; lane < WARP_SIZE; ++lane)
      pairs.set(lane, results[0][lane] | results[1][lane] << 16);
  }

  u32 clamp(Format format, u32 x) const {
    if (x & format.sign() || (saturates && format.is_nan(x))) return 0;
    return saturates ? smaller<u32>(x, format.one()) : x;
  }
};

void decode_half(Statement& s) {
  Type type = s.take_type();
  Format format = format_of(type);
  std::string_view opcode = s.opcode();
  if (format.bits() != 16 || s.operand_count() != (opcode == "fma" ? 4 : 3)) return;
  constexpr u32 BOTH = 0x10001;
  s.take("rn");
  s.write(0, type);
  s.read(1, type);
  if (opcode == "add" || opcode == "sub") s.read_constant(format.one() * BOTH, B32);
  s.read(2, type);
  if (opcode == "mul") s.read_constant(format.sign() * BOTH, B32);
  if (opcode == "fma") s.read(3, type);
  HalfOperation operation{.halves = type.bits / 16u,
                          .negation = opcode == "sub" ? u32(format.sign() * BOTH) : 0,
                          .flushes = s.take("ftz"),
                          .saturates = s.take("sat"),
                          .relu = s.take("relu")};
  if (format == F16) s.emit([operation](Step& step) { operation.run<F16>(step); });
  else s.emit([operation](Step& step) { operation.run<BF16>(step); });
}

const Family halves{
    {"add", decode_half}, {"sub", decode_half}, {"mul", decode_half}, {"fma", decode_half}};

}  // namespace
}  // namespace ptx
