// The work of turning one function's statements into instructions.
#pragma once

#include <map>
#include <optional>

#include "module.h"

namespace ptx {

// Thrown when a statement's operands are not what a decoder wants.
struct Mismatch {};

struct Decoding {
  Module& module;
  Function& function;

  // The statement in hand, and what its decoder has made of it so far.
  const StatementSyntax* syntax = nullptr;
  const Placement* placement = nullptr;
  std::vector<Name> modifiers = {};
  std::vector<Operand> sources = {}, destinations = {};
  std::vector<Instruction> before = {}, after = {};
  Instruction main = {};

  StatementFacts& facts() { return module.statements.back(); }
  const Term& term(int operand, int element = 0) const;
  Operand source(const Term& term, Type type);
  Operand destination(const Term& term, Type type);
  bool is_register(const Term& term) const;

  // The variable that a name stands for, or null.
  const Variable* variable(const Term& term) const;
  // Where a variable lies in the frame, if it is local or a parameter of a call.
  const LocalObject* in_frame(const Term& term) const;
  // The address of the frame's object that starts at `offset`, in a debug build.
  Operand local_array(u32 offset);
  // `[%SP + offset]` as an address in the variable that holds it, so that an access must end there.
  std::optional<Operand> in_named_local(const Term& term);

  // Runs `handler` just before the statement. Its result, which it returns, lasts that long.
  template <class Closure = u64>
  Operand prepare(Handler handler, bool is_wide, std::vector<Operand> inputs, Closure closure = 0) {
    Operand result = temporary(is_wide);
    before.push_back(instruction(handler, {result}, inputs));
    std::memcpy(before.back().closure, &closure, sizeof closure);
    return result;
  }
  Instruction instruction(Handler handler, const std::vector<Operand>& outputs,
                          const std::vector<Operand>& inputs);
  Operand temporary(bool is_wide);
  Operand new_register(u32 bits);
  Operand local_address(u32 object, s32 offset);

  std::vector<Operand> registers = {}, temporaries[2] = {};
  u32 temporaries_used[2] = {};
  Operand carry = {};
  std::map<u32, u32> objects_by_variable = {}, objects_by_offset = {};
};

template <class T> const T& closure_of(const Step& step) {
  return *reinterpret_cast<const T*>(step.instruction->closure);
}

template <class T> void copy_register(Step& step) {
  std::memcpy(step.destination<T>(0).slots, step.source<T>(0).slots, WARP_SIZE * sizeof(T));
}

// Gives a special register, such as `%tid.x`, its value. False if there is none of that name.
bool read_special(Decoding& decoding, const Term& term, Operand& result);
void write_local_address(Step& step);
void refuse_statement(Step& step);

}  // namespace ptx
