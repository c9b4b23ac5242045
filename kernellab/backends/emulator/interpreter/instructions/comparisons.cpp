// Comparisons and selections, of every type.
#include "formats.h"
#include "relations.h"

namespace ptx {
namespace {

template <class T> void emit_plain_setp(Statement& s, Relation relation) {
  s.write<bool>(0);
  s.read<T>(1);
  s.read<T>(2);
  s.emit([relation](Step& step) {
    auto a = step.source<T>(0), b = step.source<T>(1);
    auto result = step.destination<u32>(0);
    Relation holds = relation;
#pragma GCC ivdep
    for (int lane = 0; lane < WARP_SIZE; ++lane) result.set(lane, holds(a[lane], b[lane]));
  });
}

// The general form of set and setp: `(a relation b) and/or/xor c`, perhaps for each of two halves.
struct Comparison {
  enum Combination : u8 { AND, OR, XOR };
  Relation relation;
  Width width;
  Format format;
  bool has_halves, flushes;
  Combination combination;

  // Binds a, b and c.
  Comparison(Statement& s, Relation relation, Type type)
      : relation(relation),
        width(type),
        format(format_of(type)),
        has_halves(is_pair(type)),
        flushes(s.take("ftz") && format != F64) {
    int chosen = s.take_one_of({"and", "or", "xor"});
    combination = Combination(larger(chosen, 0));
    s.read(1, type);
    s.read(2, type);
    if (s.operand_count() == 4) s.read<bool>(3);
    else s.read_constant(1, PREDICATE);
  }

  bool holds(const Step& step, int lane, int half, bool negated = false) const {
    s128 a = width.get(step, 0, lane), b = width.get(step, 1, lane);
    auto value = [&](u64 bits) {
      bits >>= 16 * half;
      return format.decode(flushes ? format.flush(bits) : bits);
    };
    bool result = negated ^ (format.exponent_bits ? relation(value(a), value(b)) : relation(a, b));
    bool c = step.source<bool>(2)[lane];
    return combination == AND ? result && c : combination == OR ? result || c : result != c;
  }
};

void decode_setp(Statement& s) {
  Relation relation = take_relation(s);
  Type type = s.take_type();
  if (!relation || !type || s.operand_count() < 3) return;
  bool has_second = s.element_count(0) == 2;
  if (s.operand_count() == 3 && !has_second && !s.has("ftz") && type.kind != Type::NARROW_FLOAT) {
    if (type == "f32") emit_plain_setp<float>(s, relation);
    if (type == "f64") emit_plain_setp<double>(s, relation);
    return with_integer(type, [&]<class T>(T) { emit_plain_setp<T>(s, relation); });
  }
  s.write<bool>(0);
  s.emit([test = Comparison(s, relation, type), has_second](Step& step) {
    for (int lane : Lanes{step.active}) {
      step.destination<bool>(0).set(lane, test.holds(step, lane, 0));
      if (has_second)
        step.destination<bool>(1).set(lane,
                                      test.holds(step, lane, test.has_halves, !test.has_halves));
    }
  });
}

void decode_set(Statement& s) {
  Relation relation = take_relation(s);
  Type result = s.take_type(), type = s.take_type();
  if (!relation || !type || s.operand_count() < 3) return;
  u32 truth = result.is_integer() ? ~0u : format_of(result).one();
  s.write(0, result);
  s.emit([test = Comparison(s, relation, type), truth, width = Width(result)](Step& step) {
    for (int lane : Lanes{step.active}) {
      u32 bits = truth * test.holds(step, lane, 0);
      if (test.has_halves) bits = u16(bits) | truth * test.holds(step, lane, 1) << 16;
      width.set(step, 0, lane, bits);
    }
  });
}

// What was not chosen may be unset. `is_first` gives 0 or 1 for the bits of the last source.
template <class Test> void emit_selection(Statement& s, Type type, Type chooser, Test is_first) {
  if (!type || s.operand_count() != 4) return;
  s.write(0, type);
  s.read(1, type);
  s.read(2, type);
  s.read(3, chooser);
  auto emit = [&]<class T>(T) {
    s.emit(
        [is_first](Step& step) {
          auto a = step.source<T>(0), b = step.source<T>(1);
          auto c = step.source<u32>(2);
          auto result = step.destination<T>(0);
#pragma GCC ivdep
          for (int lane = 0; lane < WARP_SIZE; ++lane)
            result.set(lane, b[lane] ^ ((a[lane] ^ b[lane]) & -T(is_first(c[lane]))));
          Unset first = step.unset(0), second = step.unset(1), choice = step.unset(2);
          if (!(first.lanes | second.lanes | choice.lanes)) return;
          Mask firsts = 0;
          for (int lane : Lanes{step.active}) firsts |= is_first(c[lane]) << lane;
          step.mark_unset(0, choice | first.only(firsts) | second.only(~firsts));
        },
        Flow::CUSTOM);
  };
  if (type.bits == 64) emit(u64{});
  else emit(u32{});
}

void decode_selp(Statement& s) {
  emit_selection(s, s.take_type(), PREDICATE, [](u32 c) { return c; });
}

void decode_slct(Statement& s) {
  Type type = s.take_type(), chooser = s.take_type();
  if (chooser.bits != 32) return;
  emit_selection(s, type, chooser, [is_float = chooser == "f32", flushes = s.take("ftz")](u32 c) {
    return u32(is_float ? (flushes ? flush(as_float(c)) : as_float(c)) >= 0 : s32(c) >= 0);
  });
}

void decode_testp(Statement& s) {
  int test = s.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = s.take_type();
  if (test < 0 || type.kind != Type::FLOAT) return;
  auto classify = [test, format = format_of(type)](u64 bits) {
    u64 size = bits & format.nan(), infinity = format.infinity();
    bool is_subnormal = size && size < format.smallest_normal();
    bool answers[] = {size<infinity, size == infinity, size <= infinity, size> infinity,
                      size < infinity && !is_subnormal, is_subnormal};
    return answers[test];
  };
  map_exact(s, classify, PREDICATE, type);
}

const Family comparisons{{"setp", decode_setp},
                         {"set", decode_set},
                         {"selp", decode_selp},
                         {"slct", decode_slct},
                         {"testp", decode_testp}};

}  // namespace
}  // namespace ptx
