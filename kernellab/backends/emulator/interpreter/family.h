// What a family of instructions is written against. Each file in instructions/ is one family:
//
//   void decode_neg(Statement& s) {
//     if (s.take("s32")) s.map([](u32 a) { return -a; });
//   }
//   const Family family{{"neg", decode_neg}};
//
// A decoder runs once for each statement. It takes the modifiers that it understands, binds the
// operands and emits a handler. If it emits nothing, or leaves a modifier, the next decoder of that
// opcode starts afresh. A statement that none accepts is refused by its name and line.
#pragma once

#include <cstring>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "step.h"

namespace ptx {

struct Type {
  // FLOAT is f32 and f64. The other floats (f16, bf16x2, tf32, e4m3x2, ...) travel as their bits.
  enum Kind : u8 { NONE, PREDICATE, BITS, UNSIGNED, SIGNED, FLOAT, NARROW_FLOAT };
  Kind kind = NONE;
  u8 bits = 0;  // In all: 32 for f16x2.
  std::string_view name = {};

  explicit operator bool() const { return kind != NONE; }
  bool operator==(std::string_view other) const { return name == other; }
  bool is_integer() const { return kind == BITS || kind == UNSIGNED || kind == SIGNED; }
  u32 bytes() const { return bits / 8; }

  static Type named(std::string_view name);
  template <class T> static constexpr Type of() {
    return {std::is_same_v<T, bool>       ? PREDICATE
            : std::is_floating_point_v<T> ? FLOAT
            : std::is_signed_v<T>         ? SIGNED
                                          : UNSIGNED,
            sizeof(T) * 8};
  }
};

enum class Space : u8 { GENERIC, GLOBAL, SHARED, LOCAL, CONSTANT, PARAMETER, CLUSTER };

struct Decoding;

// One statement of PTX, such as `@%p1 fma.rn.f32 %f4, %f1, %f2, 0f3F800000;`. The core sees to its
// guard, to immediates, symbols and `!p`, and to registers that are wider than their type.
class Statement {
 public:
  explicit Statement(Decoding& decoding) : decoding(decoding) {}

  std::string_view opcode() const;

  // Modifiers are named without their dot. Each call takes the first that fits and is still there.
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  int take_one_of(std::initializer_list<std::string_view> modifiers);  // Its index, or -1.
  std::string_view take_prefixed(std::string_view prefix);             // "m" takes "m16n8k16".
  Type take_type();
  Space take_space();

  // Operands are numbered as they are written. `{a, b}` and `p|q` have two elements, and `a` one.
  int operand_count() const;
  int element_count(int operand) const;
  bool is_immediate(int operand) const;
  s64 immediate(int operand) const;
  std::string_view suffix(int operand) const;  // "b0" for `%r1.b0`.

  // Each binds an operand's elements as the next sources or destinations, and gives the first's
  // index. `_` may be a destination.
  int read(int operand, Type type);
  int write(int operand, Type type);
  template <class T> int read(int operand) { return read(operand, Type::of<T>()); }
  template <class T> int write(int operand) { return write(operand, Type::of<T>()); }
  int read_element(int operand, int element, Type type);
  int write_element(int operand, int element, Type type);
  int read_constant(u64 bits, Type type);      // For an operand that was left out.
  int read_address(int operand, Space space);  // `[a + 16]`, as a u64 that is a generic address.
  int read_carry();                            // The flag of `add.cc` and `addc`, as a u32.
  int write_carry();

  // For the profile: the multiplications and additions of one warp on the tensor cores.
  void count_tensor_flops(u32 flops, Type inputs);

  // `run` takes a Step&, and may capture up to 32 bytes by value.
  template <class Run> void emit(Run run, Flow flow = Flow::ANY, Meeting meeting = Meeting::NONE) {
    static_assert(sizeof(Run) <= sizeof(Instruction::closure) && std::is_trivially_copyable_v<Run>);
    Handler handler = [](Step& step) {
      (*reinterpret_cast<const Run*>(step.instruction->closure))(step);
    };
    emit_handler(handler, &run, sizeof run, flow, meeting);
  }

  // For `op d, a, b, ...`: binds the operands by the signature of `function`, and emits a loop that
  // applies it to every lane.
  template <class Function> void map(Function function, Flow flow = Flow::ANY) {
    map_as(function, &Function::operator(), flow);
  }

  Decoding& decoding;  // For the families that move data and lanes, which know the core.

 private:
  void emit_handler(Handler handler, const void* closure, u32 bytes, Flow flow, Meeting meeting);
  bool bind_in_order(std::initializer_list<Type> types);

  template <class Function, class Result, class... Arguments>
  void map_as(Function function, Result (Function::*)(Arguments...) const, Flow flow) {
    if (!bind_in_order({Type::of<Result>(), Type::of<Arguments>()...})) return;
    emit([function](Step& step) {
      [&]<int... index>(std::integer_sequence<int, index...>) {
        apply(function, step.destination<Result>(0), step.source<Arguments>(index)...);
      }(std::make_integer_sequence<int, sizeof...(Arguments)>{});
    }, flow);
  }

  template <class Function, class Result, class... Arguments>
  static void apply(Function function, Destination<Result> result, Source<Arguments>... arguments) {
#pragma GCC ivdep
    for (int lane = 0; lane < WARP_SIZE; ++lane) result.set(lane, function(arguments[lane]...));
  }
};

// Registers decoders when the library loads. Several families may share an opcode.
struct Family {
  struct Entry {
    std::string_view opcode;
    void (*decode)(Statement&);
  };
  Family(std::initializer_list<Entry> entries);
};

}  // namespace ptx
