// Integer arithmetic, with its carry chains and dot products.
#include "types.h"

namespace ptx {
namespace {

template <class T>
using Doubled =
    std::conditional_t<std::is_signed_v<T>, std::conditional_t<sizeof(T) == 2, s32, s64>,
                       std::conditional_t<sizeof(T) == 2, u32, u64>>;

// For s16x2 and u16x2.
template <class Function> void map_halves(Statement& s, bool is_signed, Function function) {
  auto on_both = [half = Width(16, is_signed), function](u32 a, u32 b) {
    return u16(function(half.wrap(a), half.wrap(b))) |
           u32(function(half.wrap(a >> 16), half.wrap(b >> 16))) << 16;
  };
  map_exact(s, on_both, B32, B32, B32);
}

int take_integer_pair(Statement& s) { return s.take_one_of({"u16x2", "s16x2"}); }

Type take_integer(Statement& s) {
  Type type = s.take_type();
  return type.is_integer() ? type : Type{};
}

template <int SIGN> void decode_sum(Statement& s) {
  if (take_integer_pair(s) >= 0)
    return map_halves(s, false, [](s32 a, s32 b) { return a + SIGN * b; });
  Type type = take_integer(s);
  if (type == "s32" && s.take("sat"))
    return map_exact(
        s, [](s64 a, s64 b) { return Width(S32).saturate(a + SIGN * b); }, S32, S32, S32);
  with_width(type,
             [&]<class T>(T) { s.map([](T a, T b) { return T(SIGN > 0 ? a + b : a - b); }); });
}

void decode_product(Statement& s) {
  Type type = take_integer(s);
  bool adds = s.opcode() == "mad";
  if (s.take("lo")) {
    with_width(type, [&]<class T>(T) {
      if (adds) s.map([](T a, T b, T c) { return T(Slot<T>(a) * b + c); });
      else s.map([](T a, T b) { return T(Slot<T>(a) * b); });
    });
  } else if (s.take("wide")) {
    with_integer(type, [&]<class T>(T) {
      using Wide = Doubled<T>;
      using Bits = std::make_unsigned_t<Wide>;
      if constexpr (sizeof(T) < 8) {
        if (adds) s.map([](T a, T b, Bits c) { return Wide(a) * b + c; });
        else s.map([](T a, T b) { return Wide(a) * b; });
      }
    });
  } else if (type && s.take("hi")) {
    auto high = [width = Width(type)](u128 a, u128 b) { return width.wrap(a * b >> width.bits); };
    if (adds) {
      auto sum = [high, saturates = type == "s32" && s.take("sat")](s128 a, s128 b, s128 c) {
        return saturates ? Width(S32).saturate(high(a, b) + c) : high(a, b) + c;
      };
      map_exact(s, sum, type, type, type, type);
    } else if (type == "s32") {
      s.map([](s32 a, s32 b) { return s32(s64(a) * b >> 32); });
    } else if (type == "u32") {
      s.map([](u32 a, u32 b) { return u32(u64(a) * b >> 32); });
    } else {
      map_exact(s, high, type, type, type);
    }
  }
}

void decode_product24(Statement& s) {
  Type type = take_integer(s);
  int half = s.take_one_of({"lo", "hi"});
  if (type.bits != 32 || half < 0) return;
  auto product = [factor = Width(24, type == "s32"), half](u32 a, u32 b) {
    return s32(factor.wrap(a) * factor.wrap(b) >> 16 * half);
  };
  if (s.opcode() == "mul24") return map_exact(s, product, type, type, type);
  auto sum = [product, saturates = s.take("sat")](u32 a, u32 b, s128 c) {
    return saturates ? Width(S32).saturate(product(a, b) + c) : product(a, b) + c;
  };
  map_exact(s, sum, type, type, type, type);
}

void decode_division(Statement& s) {
  if (s.operand_count() != 3) return;
  with_integer(take_integer(s), [&]<class T>(T) {
    s.write<T>(0);
    s.read<T>(1);
    s.read<T>(2);
    s.emit([wants_remainder = s.opcode() == "rem"](Step& step) {
      auto dividends = step.source<T>(0), divisors = step.source<T>(1);
      auto results = step.destination<T>(0);
      for (int lane : Lanes{step.active}) {
        T a = dividends[lane], b = divisors[lane];
        if (b == 0 && !(step.unset(1).lanes & lane_bit(lane))) step.divided_by_zero(lane);
        // The host would trap on the lowest value over -1.
        bool negates = std::is_signed_v<T> && b == T(-1);
        T quotient = b == 0 ? T(-1) : negates ? T(-Slot<T>(a)) : T(a / b);
        results.set(lane, wants_remainder ? T(a - Slot<T>(quotient) * b) : quotient);
      }
    });
  });
}

template <bool IS_MAX> void decode_integer_extreme(Statement& s) {
  auto extreme = []<class T>(T a, T b) { return IS_MAX ? larger(a, b) : smaller(a, b); };
  bool relu = s.take("relu");
  auto clamped = [=](s32 a, s32 b) { return relu ? larger(extreme(a, b), 0) : extreme(a, b); };
  if (int sign = take_integer_pair(s); sign >= 0) return map_halves(s, sign, clamped);
  Type type = take_integer(s);
  if (!relu)
    with_integer(type, [&]<class T>(T) { s.map([=](T a, T b) { return extreme(a, b); }); });
  else if (type == "s32") s.map(clamped);
}

void decode_integer_sign(Statement& s) {
  with_width(take_integer(s), [&]<class T>(T) {
    s.map([always = s.opcode() == "neg"](T a) { return always | a >> (BITS<T> - 1) ? T(-a) : a; });
  });
}

void decode_sad(Statement& s) {
  auto sum = [](s128 a, s128 b, s128 c) { return magnitude(a - b) + c; };
  if (Type type = take_integer(s)) map_exact(s, sum, type, type, type, type);
}

// dp4a takes four bytes of each factor; dp2a two halves of the first and two bytes of the second.
template <int TERMS> void decode_dot_product(Statement& s) {
  int first_byte = TERMS == 2 ? 2 * s.take_one_of({"lo", "hi"}) : 0;
  Type a_type = take_integer(s), b_type = take_integer(s);
  if (first_byte < 0 || a_type.bits != 32 || b_type.bits != 32) return;
  constexpr int A_BITS = 32 / TERMS;
  u32 a_sign = (a_type == "s32") << (A_BITS - 1), b_sign = (b_type == "s32") << 7;
  s.map([=](u32 a, u32 b, u32 sum) {
    b >>= 8 * first_byte;
#pragma GCC unroll 4
    for (int term = 0; term < TERMS; ++term, a >>= A_BITS, b >>= 8)
      sum += ((a % (1 << A_BITS) ^ a_sign) - a_sign) * ((b % 256 ^ b_sign) - b_sign);
    return sum;
  });
}

// As in the hardware, a subtraction adds the complement, so its flag is set if it did not borrow.
void decode_carry(Statement& s) {
  std::string_view opcode = s.opcode();
  bool carries_in = opcode.ends_with('c'), carries_out = s.take("cc");
  bool subtracts = opcode.starts_with("sub"), multiplies = opcode.starts_with("mad");
  int half = multiplies ? s.take_one_of({"lo", "hi"}) : 0, sources = 2 + multiplies;
  Type type = take_integer(s);
  if (!type || half < 0 || !(carries_in || carries_out) || s.operand_count() != 1 + sources) return;
  s.write(0, type);
  for (int operand = 1; operand <= sources; ++operand) s.read(operand, type);
  if (carries_in) s.read_carry();
  else s.read_constant(subtracts, B32);
  if (carries_out) s.write_carry();
  s.emit([=, factor = Width(type), word = Width(type.bits, false)](Step& step) {
    for (int lane : Lanes{step.active}) {
      u128 a = factor.get(step, 0, lane), addend = word.get(step, sources - 1, lane);
      if (multiplies) a = a * factor.get(step, 1, lane) >> half * word.bits;
      u128 sum = word.wrap(a) + word.wrap(subtracts ? ~addend : addend);
      sum += step.source<u32>(sources)[lane] & 1;
      word.set(step, 0, lane, sum);
      if (carries_out) step.destination<u32>(1).set(lane, sum >> word.bits);
    }
  });
}

const Family integers{
    {"add", decode_sum<1>},
    {"sub", decode_sum<-1>},
    {"mul", decode_product},
    {"mad", decode_product},
    {"mul24", decode_product24},
    {"mad24", decode_product24},
    {"div", decode_division},
    {"rem", decode_division},
    {"min", decode_integer_extreme<false>},
    {"max", decode_integer_extreme<true>},
    {"abs", decode_integer_sign},
    {"neg", decode_integer_sign},
    {"sad", decode_sad},
    {"dp4a", decode_dot_product<4>},
    {"dp2a", decode_dot_product<2>},
    {"add", decode_carry},
    {"addc", decode_carry},
    {"sub", decode_carry},
    {"subc", decode_carry},
    {"mad", decode_carry},
    {"madc", decode_carry},
};

}  // namespace
}  // namespace ptx
