// abs, neg, min and max of every floating-point type, which need only a number's bits.
#include "formats.h"

namespace ptx {
namespace {

// Works on one number in the top bits of a word, so that a loop serves every narrower format too.
template <class Word> struct TopAligned {
  using Signed = std::make_signed_t<Word>;
  static constexpr Word SIGN = Word{1} << (BITS<Word> - 1);
  Word infinity, flushed_below;

  TopAligned(Format format, bool flushes)
      : infinity(format.infinity() << (BITS<Word> - format.bits())),
        flushed_below(flushes * format.smallest_normal() << (BITS<Word> - format.bits())) {}

  bool is_nan(Word x) const { return Signed(x & ~SIGN) > Signed(infinity); }
  Word flush(Word x) const { return Signed(x & ~SIGN) < Signed(flushed_below) ? x & SIGN : x; }
  static Word nan_from(Word x) { return sizeof(Word) == 8 ? x | QUIET_BIT : ~SIGN; }
  // In this order -0 is less than +0.
  static Signed rank(Word x) { return x ^ (Word(Signed(x) >> (BITS<Word> - 1)) >> 1); }
};

template <class... Words, class Function> void map_aligned(Statement& s, Type type,
                                                           Function function) {
  if (is_pair(type)) {
    s.map([function](Words... x) {
      return function(x << 16 ...) >> 16 | (function(x & 0xffff0000 ...) & 0xffff0000);
    });
  } else if (type.bits == 16) {
    s.map(
        [function](decltype(u16(Words{}))... x) { return u16(function(u32(x) << 16 ...) >> 16); });
  } else {
    s.map(function);
  }
}

template <class Word> auto sign_change(Statement& s, Format format) {
  using Number = TopAligned<Word>;
  Word kept = s.opcode() == "abs" ? ~Number::SIGN : ~Word{0};
  Word flipped = s.opcode() == "neg" ? Number::SIGN : 0;
  return [=, number = Number(format, s.take("ftz"))](Word a) {
    return number.is_nan(a) ? Number::nan_from(a) : (number.flush(a) & kept) ^ flipped;
  };
}

template <class Word> auto extreme(Statement& s, Format format) {
  using Number = TopAligned<Word>;
  u32 is_max = s.opcode() == "max", keeps_nan = s.take("NaN");
  Word xorsign = s.take("xorsign") && s.take("abs") ? Number::SIGN : 0;
  return [=, number = Number(format, s.take("ftz"))](Word a, Word b) {
    Word sign = (a ^ b) & xorsign;
    a = number.flush(a) & ~xorsign, b = number.flush(b) & ~xorsign;
    u32 a_is_nan = number.is_nan(a), b_is_nan = number.is_nan(b);
    u32 takes_b = a_is_nan | (~b_is_nan & (u32(Number::rank(b) < Number::rank(a)) ^ is_max));
    u32 gives_nan = (a_is_nan & b_is_nan) | ((a_is_nan | b_is_nan) & keeps_nan);
    return gives_nan ? Number::nan_from(b) : (takes_b ? b : a) | sign;
  };
}

void decode_float_sign(Statement& s) {
  Type type = s.take_type();
  Format format = format_of(type);
  if (format == F64) s.map(sign_change<u64>(s, format));
  else if (format.bits() >= 16) map_aligned<u32>(s, type, sign_change<u32>(s, format));
}

void decode_float_extreme(Statement& s) {
  Type type = s.take_type();
  Format format = format_of(type);
  if (format == F64) s.map(extreme<u64>(s, format));
  else if (format.bits() >= 16) map_aligned<u32, u32>(s, type, extreme<u32>(s, format));
}

const Family signs{{"abs", decode_float_sign},
                   {"neg", decode_float_sign},
                   {"min", decode_float_extreme},
                   {"max", decode_float_extreme}};

}  // namespace
}  // namespace ptx
