// What an atomic operation or a reduction leaves in memory.
#pragma once

#include "formats.h"

namespace ptx {

struct Update {
  enum Kind : s8 { NONE = -1, AND, OR, XOR, EXCH, CAS, ADD, INC, DEC, MIN, MAX };
  Kind kind = NONE;
  Width width = {};
  Format format = {};  // Of a float, or of each half of a pair.
  // Global memory has its own adders, which flush float32 subnormals, except for a bulk reduction.
  bool is_global = false, is_bulk = false;

  static Kind take_kind(Statement& s) {
    return Kind(
        s.take_one_of({"and", "or", "xor", "exch", "cas", "add", "inc", "dec", "min", "max"}));
  }

  // A compare-and-swap that gets here has found what it expected.
  u64 operator()(u64 old, u64 value) const {
    return format.exponent_bits ? of_floats(old, value)
                                : of_integers(width.wrap(old), width.wrap(value));
  }

 private:
  u64 of_integers(s128 old, s128 value) const {
    switch (kind) {
      case AND: return old & value;
      case OR: return old | value;
      case XOR: return old ^ value;
      case ADD: return old + value;
      case INC: return old >= value ? 0 : old + 1;
      case DEC: return old == 0 || old > value ? value : old - 1;
      case MIN: return smaller(old, value);
      case MAX: return larger(old, value);
      default: return value;
    }
  }

  u64 of_floats(u64 old, u64 value) const {
    if (format == F64) {
      double a = as_double(old), b = as_double(value);
      if (is_global && (a != a || b != b)) return b != b ? value : old;
      return bits_of(with_gpu_nan(a + b, b, a));
    }
    if (format == F32) {
      auto kept = [this](float x) { return is_global && !is_bulk ? flush(x) : x; };
      return bits_of(canonical(kept(kept(as_float(old)) + kept(as_float(value)))));
    }
    u64 result = 0;
    for (int shift = 0; shift < width.bits; shift += 16) {
      float a = format.widen(u16(old >> shift)), b = format.widen(u16(value >> shift));
      bool is_less = a < b || (a == b && __builtin_signbit(a));
      float extreme = b != b || (a == a && is_less == (kind == MIN)) ? a : b;
      result |= format.narrow(kind == ADD ? a + b : extreme) << shift;
    }
    return result;
  }
};

}  // namespace ptx
