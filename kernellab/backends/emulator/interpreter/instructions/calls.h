// What calls, the device library and the instructions that wait have in common.
#pragma once

#include "../loading/decoding.h"
#include "../running/memory.h"

namespace ptx {

// The closure of a `call`. Its arguments and result lie in the caller's frame.
struct Call {
  const Function* callee;
  const LocalObject* arguments;
  u32 argument_count;
  const LocalObject* result;
};

// The handler for a function that the driver would supply, such as `vprintf`. Null if there is
// none.
Handler library_function(Name name, u32 argument_count);

template <class Run> void emit_control(Statement& s, Run run) {
  s.emit(run);
  s.decoding.main.control = Control::OTHER;
}

}  // namespace ptx
