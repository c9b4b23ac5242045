// Two ways to serve an instruction's many types. Common forms get a vector loop for each type;
// rare ones share a plain loop over exact values, which costs far less to compile.
#pragma once

#include "../family.h"

namespace ptx {

using s128 = __int128;
using u128 = unsigned __int128;

constexpr Type B32 = Type::of<u32>(), S32 = Type::of<s32>(), PREDICATE = Type::of<bool>();
template <class T> constexpr u32 BITS = sizeof(T) * 8;

// Calls `visit` with a zero of the unsigned type that is as wide as `type`.
template <class Visit> void with_width(Type type, Visit visit) {
  if (type.bits == 16) visit(u16{});
  if (type.bits == 32) visit(u32{});
  if (type.bits == 64) visit(u64{});
}

template <class Visit> void with_integer(Type type, Visit visit) {
  if (!type.is_integer()) return;
  with_width(type, [&]<class T>(T) {
    if (type.kind == Type::SIGNED) visit(std::make_signed_t<T>{});
    else visit(T{});
  });
}

template <class T> constexpr T smaller(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T larger(T a, T b) { return a < b ? b : a; }
template <class T> constexpr T magnitude(T a) { return a < 0 ? -a : a; }

// The range of an integer type. For any other type it is that of its bits.
struct Width {
  u8 bits = 0;
  bool is_signed = false;

  constexpr Width() = default;
  constexpr Width(int bits, bool is_signed) : bits(bits), is_signed(is_signed) {}
  constexpr Width(Type type) : Width(type.bits, type.kind == Type::SIGNED) {}

  s128 highest() const { return ~u64{0} >> (64 - bits + is_signed); }
  s128 lowest() const { return is_signed ? ~highest() : 0; }
  s128 saturate(s128 value) const { return smaller(larger(value, lowest()), highest()); }
  s128 wrap(u64 value) const {
    value <<= 64 - bits;
    return is_signed ? s128{s64(value) >> (64 - bits)} : s128{value >> (64 - bits)};
  }

  [[gnu::noinline]] s128 get(const Step& step, int source, int lane) const {
    return wrap(bits == 64 ? step.source<u64>(source)[lane] : step.source<u32>(source)[lane]);
  }
  [[gnu::noinline]] void set(const Step& step, int destination, int lane, u64 value) const {
    if (bits == 64) step.destination<u64>(destination).set(lane, value);
    else step.destination<u32>(destination).set(lane, wrap(value));
  }
};

// As Statement::map, for types that are known only now. `function` gets each source as an s128.
template <class Function, class... Types>
void map_exact(Statement& s, Function function, Type result, Types... sources) {
  if (s.operand_count() != 1 + sizeof...(sources)) return;
  s.write(0, result);
  int operand = 0;
  (s.read(++operand, sources), ...);
  struct {
    Width result, sources[sizeof...(Types)];
  } widths{result, {sources...}};
  s.emit([function, widths](Step& step) {
    [&]<int... index>(std::integer_sequence<int, index...>) {
      for (int lane : Lanes{step.active})
        widths.result.set(step, 0, lane, function(widths.sources[index].get(step, index, lane)...));
    }(std::make_integer_sequence<int, sizeof...(Types)>{});
  });
}

}  // namespace ptx
