// cvt. One general routine defines every conversion, and the commonest have vector loops too.
#include "formats.h"

namespace ptx {
namespace {

struct Conversion {
  Width to, from;  // Of one number, if they are packed.
  Format to_format, from_format;
  Rounding rounding;
  bool to_whole, flushes, saturates, relu, keeps_finite;

  u64 operator()(s128 source) const {
    if (from_format.exponent_bits) {
      if (flushes && from_format == F32) source = bits_of(canonical(flush(as_float(source))));
      double value = from_format.decode(source);
      if (to_whole) value = round_to_whole(value, rounding);
      return to_format.exponent_bits ? to_float(value) : to_integer(value);
    }
    if (to_format.exponent_bits) return to_float(from_integer(source));
    return saturates ? to.saturate(source) : source;
  }

  // Exact, or else rounded so that `to_float` gives what a single rounding would.
  double from_integer(s128 source) const {
    u64 size = magnitude(source);
    int dropped = larger(0, 11 - std::countl_zero(size));
    u64 kept = size >> dropped, rest = size - (kept << dropped);
    double sign = source < 0 ? -1 : 1, unit = power_of_two(dropped);
    if (to_format != F64) return sign * unit * (kept | (rest != 0));
    double last = round_to_whole(sign * ((kept & 1) + rest / unit), rounding);
    return unit * (sign * (kept & ~u64{1}) + last);
  }

  u64 to_integer(double value) const {
    if (value != value) return from_format == F64 || to.bits == 64 ? u64{1} << (to.bits - 1) : 0;
    return to.saturate(s128(smaller(larger(value, -0x1p64), 0x1p64)));
  }

  u64 to_float(double value) const {
    if (saturates) value = clamp_to_unit(value);
    if (relu && value <= 0) value = 0;
    u64 result = to_format.encode(value, rounding, keeps_finite);
    if (value != value && (to_format == F64 || from_format == F64)) {
      u64 nan = bits_of(value) | QUIET_BIT;
      u64 payload = nan % F64.smallest_normal() >> (52 - to_format.fraction_bits);
      result = (nan >> 63) * to_format.sign() | to_format.infinity() | payload;
    }
    if (flushes && to_format == F32) result = F32.flush(result);
    return to_format == TF32 ? result << 13 : result;
  }
};

template <Format FORMAT> bool map_half_conversion(Statement& s, Type to, Type from) {
  if (to == "f32" && format_of(from) == FORMAT && !is_pair(from)) {
    s.map([](u16 a) { return FORMAT == F16 ? canonical(FORMAT.widen(a)) : FORMAT.widen(a); });
  } else if (from == "f32" && format_of(to) == FORMAT) {
    if (is_pair(to))
      s.map([](float a, float b) { return FORMAT.narrow(a) << 16 | FORMAT.narrow(b); });
    else s.map([](float a) { return u16(FORMAT.narrow(a)); });
  } else {
    return false;
  }
  return true;
}

template <class To, class From> void map_cast(Statement& s) {
  s.map([](From a) { return To(a); });
}

// Integers of up to 32 bits all travel in words, so one loop serves each pair of slot sizes.
template <class To, class From> void emit_resize(Statement& s, Type to, Type from) {
  if (s.operand_count() != 2) return;
  s.write(0, to);
  s.read(1, from);
  auto extension = [](Type type) {
    To sign = type.kind == Type::SIGNED && type.bits < BITS<To> ? To{1} << (type.bits - 1) : 0;
    To mask = Width(type.bits, false).highest();
    return [=](To x) { return ((x & mask) ^ sign) - sign; };
  };
  s.emit([read = extension(from), write = extension(to)](Step& step) {
    auto source = step.source<From>(0);
    auto result = step.destination<To>(0);
#pragma GCC ivdep
    for (int lane = 0; lane < WARP_SIZE; ++lane) result.set(lane, write(read(source[lane])));
  });
}

bool map_common_conversion(Statement& s, Type to, Type from, const Conversion& general) {
  if (general.flushes || general.saturates || general.relu || general.keeps_finite) return false;
  bool is_move = to.kind == Type::FLOAT && to == from.name && !general.to_whole;
  if (is_move || (to.is_integer() && from.is_integer())) {
    if (to.bits == 64)
      (from.bits == 64 ? emit_resize<u64, u64> : emit_resize<u64, u32>)(s, to, from);
    else (from.bits == 64 ? emit_resize<u32, u64> : emit_resize<u32, u32>)(s, to, from);
    return true;
  }
  if (to == "s32" && from == "f32" && general.rounding == Rounding::ZERO) {
    s.map([](float a) {
      s32 whole = a == a ? larger(smaller(a, 0x1.fffffep30f), -0x1p31f) : 0;
      return a >= 0x1p31f ? 0x7fffffff : whole;
    });
    return true;
  }
  if (general.to_whole || general.rounding != Rounding::NEAREST) return false;
  if (to == "f32" && from == "s32") map_cast<float, s32>(s);
  else if (to == "f32" && from == "u32") map_cast<float, u32>(s);
  else if (to == "f32" && from == "u16") map_cast<float, u16>(s);
  else if (to == "f32" && from == "f64") map_cast<float, double>(s);
  else if (to == "f64" && from == "f32") map_cast<double, float>(s);
  else if (to == "f64" && from == "s32") map_cast<double, s32>(s);
  else return map_half_conversion<F16>(s, to, from) || map_half_conversion<BF16>(s, to, from);
  return true;
}

void decode_cvt(Statement& s) {
  int whole = s.take_one_of({"rni", "rzi", "rmi", "rpi"});
  Type to = s.take_type(), from = s.take_type();
  auto is_known = [](Type type) { return type.is_integer() || format_of(type).exponent_bits; };
  if (!is_known(to) || !is_known(from) || s.has("pack")) return;
  auto element = [](Type type) {
    return is_pair(type) ? Width(type.bits / 2, false) : Width(type);
  };
  Conversion convert{
      .to = element(to),
      .from = element(from),
      .to_format = format_of(to),
      .from_format = format_of(from),
      .rounding = whole >= 0 ? Rounding(whole) : take_rounding(s),
      .to_whole = whole >= 0,
      .flushes = s.take("ftz") && to != "f16",
      .saturates = s.take("sat"),
      .relu = s.take("relu"),
      .keeps_finite = s.take("satfinite"),
  };
  if (map_common_conversion(s, to, from, convert)) return;
  auto pack = [convert](u32 high, u32 low) {
    return convert(high) << convert.to.bits | convert(low);
  };
  if (!is_pair(to)) return map_exact(s, convert, to, from);
  if (!is_pair(from)) return map_exact(s, pack, to, from, from);
  map_exact(s, [pack, bits = convert.from.bits](u32 a) { return pack(a >> bits, a); }, to, from);
}

// The hardware rounds the bits as an integer, so a NaN may come out as an infinity.
void decode_cvt_away(Statement& s) {
  if (!s.take("rna") || !s.take("tf32") || !s.take("f32")) return;
  constexpr u32 UNIT = 1 << 13, EXPONENT = 0x7f800000;
  s.map([step_back = s.take("satfinite") * UNIT](u32 a) {
    u32 rounded = (a + (~a & EXPONENT ? UNIT / 2 : 0)) & -UNIT;
    return rounded - (~rounded & EXPONENT ? 0 : step_back);
  });
}

void decode_cvt_pack(Statement& s) {
  int type = s.take_one_of({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  if (type < 0 || !s.take("pack") || !s.take("sat") || !s.take("s32")) return;
  auto pack = [field = Width(2 << type / 2, type % 2)](s128 high, s128 low, u64 rest = 0) {
    auto bits = [=](s128 x) { return Width(field.bits, false).wrap(field.saturate(x)); };
    return (rest << field.bits | bits(high)) << field.bits | bits(low);
  };
  if (s.take("b32")) map_exact(s, pack, B32, S32, S32, B32);
  else map_exact(s, pack, B32, S32, S32);
}

const Family conversions{{"cvt", decode_cvt}, {"cvt", decode_cvt_away}, {"cvt", decode_cvt_pack}};

}  // namespace
}  // namespace ptx
