// A kernel that is ready to run: its functions decoded, and its variables given addresses.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "../addresses.h"
#include "syntax.h"

namespace ptx {

// Some bytes of a frame's local memory.
struct LocalObject {
  u32 start, bytes;
  const char* name = nullptr;
};

struct Function {
  const FunctionSyntax* syntax;
  std::vector<Instruction> code = {};
  std::vector<LocalObject> parameters = {}, results = {};
  std::vector<std::vector<u32>> jump_tables = {};
  u32 rows = 0, states = 1, local_bytes = 0;
  bool has_compare_and_swap = false;  // Of its own, or in what it calls.
};

// What is known of a statement without running it.
struct StatementFacts {
  const StatementSyntax* syntax;
  const Function* function;
  const Function* callee = nullptr;
  bool is_refused = false;
  bool is_aggregate = false;  // One of several stores that may copy a struct, padding and all.
  u32 kernel_site = 0;        // Its site, if it lies in the kernel itself and has run.
  Name tensor_inputs = {};

  std::string name() const;
};

// A statement, and the calls that led to it. Site 0 is nowhere.
struct Site {
  u32 statement, caller, depth;
  bool precedes_compare_and_swap;
};

struct PlacedVariable {
  const Variable* declaration;
  u64 address;
  u64 bytes;
};

struct alignas(ROW_BYTES) Row {
  u32 slots[WARP_SIZE];
};

struct Module {
  static constexpr u32 MAX_SITES = 1 << 16, MAX_PARAMETER_BYTES = 32768;

  // With no kernel's name, every function is decoded. A debug build shares the variables of its
  // optimised `twin`.
  Module(const char* text, Name kernel_name, const Module* twin);

  std::string text;
  Syntax syntax;
  std::deque<Function> functions;  // The kernel, then what it can call.
  std::vector<StatementFacts> statements{{}};
  std::vector<Row> constants;
  std::vector<LocalObject> local_objects{{}};
  std::vector<PlacedVariable> variables, shared_variables;
  std::unordered_map<u32, u64> addresses;  // Of each variable that is not local, by its index.
  u32 static_shared_bytes = 0, dynamic_shared_start = 0;
  bool uses_reserved_shared = false;
  char* parameters;
  u32 parameter_bytes = 0;
  std::vector<bool> is_users_file;
  std::vector<Site> sites{{}};

  const Function& kernel() const { return functions[0]; }
  const Function* function_named(Name name) const;
  const Function* function_at(u64 address) const;
  u64 address_of(const Function& function) const;
  Operand constant(u64 bits, bool is_wide);
  template <class T> T* keep(const T* items, size_t count) {
    return static_cast<T*>(std::memcpy(allocate(count * sizeof(T)), items, count * sizeof(T)));
  }
  char* allocate(size_t bytes, size_t alignment = 8);

  u32 site(u32 statement, u32 caller) {
    u32 known = caller ? 0 : statements[statement].kernel_site;
    return known ? known : find_site(statement, caller);
  }
  const StatementSyntax& syntax_at(u32 site) const {
    return *statements[sites[site].statement].syntax;
  }

 private:
  std::vector<std::unique_ptr<char[]>> storage;
  std::unordered_map<u64, Operand> known_constants[2];
  std::unordered_map<u64, u32> known_sites;
  std::unordered_map<Name, const Function*> named_functions;

  std::vector<u32> collect(Name kernel_name);
  void place(const std::vector<u32>& used, const Module* twin);
  void initialise(const PlacedVariable& variable);
  u32 find_site(u32 statement, u32 caller);
  bool leads_to_compare_and_swap(u32 statement, u32 caller) const;
};

// The bits of a number as a value of `type`.
u64 literal_bits(const Term& term, Type type);

void decode_function(Module& module, Function& function);

// The order in which to lay out a function's statements. An entry is a statement to decode, with
// the place of each label that it names, or a jump to a place.
struct Placement {
  static constexpr u32 JUMP = ~0u;
  u32 statement;
  std::vector<u32> targets = {};  // Indices of placements.
};
std::vector<Placement> lay_out(const FunctionSyntax& function);

}  // namespace ptx
