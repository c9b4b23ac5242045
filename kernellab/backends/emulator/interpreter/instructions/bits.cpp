// Logic, shifts and bit fields.
#include "types.h"

namespace ptx {
namespace {

u64 low_bits(u32 count) { return count < 64 ? (u64{1} << count) - 1 : ~u64{0}; }

template <class Operation> void map_logic(Statement& s, Operation operation, Flow flow) {
  Type type = s.take_type();
  if (type.kind == Type::PREDICATE) {
    if (s.operand_count() != 3) return;
    s.write<bool>(0);
    s.read<bool>(1);
    s.read<bool>(2);
    // As words, since loops over bool do not become vector code.
    s.emit(
        [operation](Step& step) {
          auto a = step.source<u32>(0), b = step.source<u32>(1);
          auto result = step.destination<u32>(0);
#pragma GCC ivdep
          for (int lane = 0; lane < WARP_SIZE; ++lane)
            result.set(lane, operation(a[lane], b[lane]));
        },
        flow);
  } else if (type.is_integer()) {
    with_width(type,
               [&]<class T>(T) { s.map([=](T a, T b) { return T(operation(a, b)); }, flow); });
  }
}

void decode_and(Statement& s) {
  map_logic(s, [](auto a, auto b) { return a & b; }, Flow::AND);
}
void decode_or(Statement& s) {
  map_logic(s, [](auto a, auto b) { return a | b; }, Flow::OR);
}
void decode_xor(Statement& s) {
  map_logic(s, [](auto a, auto b) { return a ^ b; }, Flow::ANY);
}

void decode_not(Statement& s) {
  if (s.take("pred")) return s.map([](bool a) { return !a; });
  with_width(s.take_type(), [&]<class T>(T) { s.map([](T a) { return T(~a); }); });
}

void decode_cnot(Statement& s) {
  if (Type type = s.take_type()) map_exact(s, [](u64 a) { return a == 0; }, type, type);
}

void decode_lop3(Statement& s) {
  if (!s.take("b32")) return;
  s.map(
      [](u32 a, u32 b, u32 c, u32 table) {
        u32 result = 0;
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row)
          result |=
              (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
        return result;
      },
      Flow::ALL);
}

// A count past the width shifts everything out, where C++ leaves the result undefined.
void decode_shl(Statement& s) {
  with_width(s.take_type(), [&]<class T>(T) {
    s.map([](T a, u32 count) { return T((Slot<T>(a) << count % BITS<T>)&-T(count < BITS<T>)); });
  });
}

void decode_shr(Statement& s) {
  with_integer(s.take_type(), [&]<class T>(T) {
    s.map([](T a, u32 count) {
      T shifted = a >> smaller(count, BITS<T> - 1);
      return std::is_signed_v<T> ? shifted : T(shifted & -T(count < BITS<T>));
    });
  });
}

// `.clamp` stops a count at 32, and `.wrap` takes it modulo 32.
struct CountLimit {
  u32 mask;
  u32 operator()(u32 count) const { return smaller(count & mask, 32u); }
};

CountLimit take_count_limit(Statement& s) {
  return {s.take_one_of({"clamp", "wrap"}) == 1 ? 31 : ~0u};
}

void decode_funnel_shift(Statement& s) {
  int is_right = s.take_one_of({"l", "r"});
  if (is_right < 0 || !s.take("b32")) return;
  s.map([is_right, limit = take_count_limit(s)](u32 low, u32 high, u32 count) {
    return u32((u64(high) << 32 | low) >> (is_right ? limit(count) : 32 - limit(count)));
  });
}

void decode_prmt(Statement& s) {
  // What each named mode's four choices amount to in the general form.
  static constexpr u16 SELECTORS[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  auto permute = [](u32 low, u32 high, u32 selector) {
    u32 result = 0;
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte, selector >>= 4) {
      u32 chosen = (selector & 4 ? high : low) >> 8 * (selector & 3);
      result |= ((selector & 8 ? -(chosen >> 7 & 1) : chosen) & 255) << 8 * byte;
    }
    return result;
  };
  if (!s.take("b32")) return;
  int mode = s.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (mode < 0) return s.map(permute, Flow::ALL);
  s.map([=](u32 a, u32 b, u32 c) { return permute(a, b, SELECTORS[mode][c & 3]); }, Flow::ALL);
}

void decode_popc(Statement& s) {
  if (s.take("b32")) s.map([](u32 a) { return std::popcount(a); });
  else if (s.take("b64")) s.map([](u64 a) { return std::popcount(a); });
}

void decode_clz(Statement& s) {
  if (s.take("b32")) s.map([](u32 a) { return std::countl_zero(a); });
  else if (s.take("b64")) s.map([](u64 a) { return std::countl_zero(a); });
}

u64 reversed(u64 a) {
  a = (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
  a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
  return __builtin_bswap64((a & 0x0f0f0f0f0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f0f0f0f0f));
}

void decode_brev(Statement& s) {
  if (s.take("b32")) s.map([](u32 a) { return u32(reversed(a) >> 32); });
  else if (s.take("b64")) s.map([](u64 a) { return reversed(a); });
}

void decode_bfind(Statement& s) {
  Type type = s.take_type();
  auto find = [top = type.bits - 1, from_top = s.take("shiftamt")](s128 a) {
    int position = 63 - std::countl_zero(u64(a < 0 ? ~a : a));
    return from_top && position >= 0 ? top - position : position;
  };
  if (type.is_integer()) map_exact(s, find, B32, type);
}

// Only the 32-bit forms ignore all but the low byte of a field's start and length.
u32 field_bound(u32 bound, u32 bits) { return smaller(bits == 32 ? bound & 255 : bound, 64u); }

void decode_bfe(Statement& s) {
  Type type = s.take_type();
  if (type == "u32") {
    return s.map([](u32 a, u32 start, u32 length) {
      start &= 255, length &= 255;
      return (a >> start % 32) & -u32(start < 32) & ~(~0u << length % 32 & -u32(length < 32));
    });
  }
  auto extract = [width = Width(type)](s128 a, u32 start, u32 length) -> s128 {
    start = field_bound(start, width.bits), length = field_bound(length, width.bits);
    return length ? Width(length, width.is_signed).wrap(a >> start) : 0;
  };
  if (type.is_integer()) map_exact(s, extract, type, type, B32, B32);
}

void decode_bfi(Statement& s) {
  with_width(s.take_type(), [&]<class T>(T) {
    s.map(
        [](T field, T base, u32 start, u32 length) {
          start = field_bound(start, BITS<T>);
          u64 mask = start < 64 ? low_bits(field_bound(length, BITS<T>)) << start : 0;
          return T((base & ~mask) | (u64(field) << start % 64 & mask));
        },
        Flow::ALL);
  });
}

void decode_szext(Statement& s) {
  Type type = s.take_type();
  auto extend = [is_signed = type == "s32", limit = take_count_limit(s)](u32 a, u32 count) {
    return limit(count) ? Width(limit(count), is_signed).wrap(a) : 0;
  };
  if (type.bits == 32) map_exact(s, extend, type, type, B32);
}

void decode_bmsk(Statement& s) {
  auto mask = [limit = take_count_limit(s)](u32 start, u32 length) {
    return low_bits(limit(length)) << limit(start);
  };
  if (s.take("b32")) map_exact(s, mask, B32, B32, B32);
}

void decode_fns(Statement& s) {
  auto find = [](u32 mask, u32 position, s32 offset) {
    if (offset == 0) return position < 32 && mask >> position & 1 ? position : ~0u;
    for (s64 left = magnitude<s64>(offset); position < 32; position += offset > 0 ? 1 : -1)
      if (mask >> position & 1 && --left == 0) return position;
    return ~0u;
  };
  if (s.take("b32")) map_exact(s, find, B32, B32, B32, S32);
}

const Family bit_operations{
    {"and", decode_and},     {"or", decode_or},     {"xor", decode_xor},
    {"not", decode_not},     {"cnot", decode_cnot}, {"lop3", decode_lop3},
    {"shl", decode_shl},     {"shr", decode_shr},   {"shf", decode_funnel_shift},
    {"prmt", decode_prmt},   {"popc", decode_popc}, {"clz", decode_clz},
    {"brev", decode_brev},   {"bfe", decode_bfe},   {"bfind", decode_bfind},
    {"bfi", decode_bfi},     {"fns", decode_fns},   {"bmsk", decode_bmsk},
    {"szext", decode_szext},
};

}  // namespace
}  // namespace ptx
