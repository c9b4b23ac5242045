// A PTX text as it is written. Every name is a view into that text.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "../family.h"

namespace ptx {

using Name = std::string_view;

struct SyntaxError {
  u32 line;
  std::string reason;
};

// A register, a symbol or a number. A symbol's number is its offset, as in `table + 8`.
struct Term {
  enum Kind : u8 { NAME, INTEGER, FLOAT32, FLOAT64 };
  Kind kind = INTEGER;
  bool is_negated = false;
  Name name = {}, suffix = {};  // `%tid.x` has both.
  u64 bits = 0;
};

struct OperandSyntax {
  char bracket = 0;  // '[', '{' or '(', if it has one.
  std::vector<Term> terms = {};
};

struct StatementSyntax {
  Name opcode;
  std::vector<Name> modifiers;
  std::vector<OperandSyntax> operands;
  Term guard;
  u32 line, location, scope;
  bool is_readable = true;
};

struct Variable {
  Name name;
  Space space = Space::GLOBAL;
  Type type;
  u64 bytes = 0;
  u32 alignment = 1;
  bool is_extern = false;
  std::vector<Term> initial;
};

// A name that is declared inside a function. `%r<9>` is one symbol for nine registers.
struct Symbol {
  enum Kind : u8 { REGISTER, VARIABLE, LABEL, TARGETS };
  Kind kind;
  u32 index;  // Of its first register, its variable, its statement or its list of labels.
  u32 count = 0;
  u8 bits = 0;
};

struct Scope {
  u32 parent;
  std::unordered_map<Name, Symbol> symbols = {};
};

struct FunctionSyntax {
  Name name;
  bool is_kernel = false;
  std::vector<u32> parameters, results;  // Indices of variables.
  std::vector<Scope> scopes;
  std::vector<StatementSyntax> statements;
  std::vector<std::vector<Name>> target_lists;
  u32 register_count = 0;

  // The symbol of a numbered register comes back with that register's index.
  bool find(Name name, u32 scope, Symbol& found) const;
};

struct Location {
  u32 file, line, column;
  u32 caller;  // Where it was inlined. Location 0 is nowhere.
};

// A section of debug data, and the local depots whose addresses it holds, by their offsets in it.
struct Section {
  std::string bytes;
  std::unordered_map<size_t, Name> symbols;
};

struct LocalVariable {
  std::string name;
  u64 bytes = 0;
};
using LocalVariables = std::map<std::pair<Name, u32>, LocalVariable>;  // By depot and offset.
LocalVariables read_local_variables(const Section& abbreviations, const Section& info);

struct Syntax {
  std::vector<Variable> variables;
  std::unordered_map<Name, u32> globals;  // The variables outside all functions.
  std::unordered_map<Name, FunctionSyntax> functions;
  std::vector<Location> locations{{}};
  std::unordered_map<u32, Name> files;
  bool is_debug = false;
  LocalVariables local_variables;
};

// `text` must end in a zero byte, and outlive the result.
Syntax parse(const char* text);

}  // namespace ptx
