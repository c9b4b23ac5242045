#include "module.h"

#include <algorithm>

namespace ptx {

namespace {

constexpr u64 FIRST_FUNCTION_ADDRESS = 0x7c0de000, FUNCTION_STRIDE = 16;
constexpr u32 MAX_SITE_DEPTH = 24;  // Deeper recursion shares its callers' sites.

u64 round_up(u64 value, u64 step) { return (value + step - 1) / step * step; }

bool is_compare_and_swap(const StatementSyntax& statement) {
  return statement.opcode == "atom" && std::ranges::count(statement.modifiers, "cas");
}

bool holds_addresses(const Variable& variable) {
  return std::ranges::any_of(variable.initial, [](auto& term) { return term.kind == Term::NAME; });
}

}  // namespace

u64 literal_bits(const Term& term, Type type) {
  if (type.kind == Type::PREDICATE) return term.bits != 0;
  if (type.kind != Type::FLOAT || (term.kind == Term::FLOAT32 && type.bits == 32)) return term.bits;
  double value = term.kind == Term::FLOAT32   ? std::bit_cast<float>(u32(term.bits))
                 : term.kind == Term::FLOAT64 ? std::bit_cast<double>(term.bits)
                                              : double(s64(term.bits));
  return type.bits == 32 ? std::bit_cast<u32>(float(value)) : std::bit_cast<u64>(value);
}

std::string StatementFacts::name() const {
  std::string name(syntax->opcode);
  for (Name modifier : syntax->modifiers) (name += '.') += modifier;
  if (syntax->opcode != "call") return name;
  for (const OperandSyntax& operand : syntax->operands)
    if (!operand.bracket) return "call " + std::string(operand.terms[0].name);
  return name;
}

Module::Module(const char* source, Name kernel_name, const Module* twin)
    : text(source), syntax(parse(text.c_str())) {
  place(collect(kernel_name), twin);
  for (Function& function : functions) decode_function(*this, function);
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const StatementFacts& facts : statements) {
      if (!facts.function || facts.function->has_compare_and_swap) continue;
      if (is_compare_and_swap(*facts.syntax) ||
          (facts.callee && facts.callee->has_compare_and_swap))
        has_grown = const_cast<Function*>(facts.function)->has_compare_and_swap = true;
    }
  }
}

// Lists the functions that the kernel can reach, and returns the variables that they name.
std::vector<u32> Module::collect(Name kernel_name) {
  std::vector<bool> is_used(syntax.variables.size());
  auto use_global = [&](auto& use_global, Name name) -> void {
    if (auto function = syntax.functions.find(name); function != syntax.functions.end()) {
      const Function*& known = named_functions[name];
      if (!known) known = &functions.emplace_back(Function{&function->second});
    } else if (auto global = syntax.globals.find(name); global != syntax.globals.end()) {
      if (is_used[global->second]) return;
      is_used[global->second] = true;
      for (const Term& term : syntax.variables[global->second].initial)
        if (term.kind == Term::NAME) use_global(use_global, term.name);
    }
  };
  if (kernel_name.empty()) {
    for (auto& [name, function] : syntax.functions) use_global(use_global, name);
  } else if (syntax.functions.contains(kernel_name)) {
    use_global(use_global, kernel_name);
  } else {
    throw SyntaxError{1, "there is no kernel " + std::string(kernel_name)};
  }
  for (size_t n = 0; n < functions.size(); ++n) {
    const FunctionSyntax& function = *functions[n].syntax;
    for (const StatementSyntax& statement : function.statements) {
      for (const OperandSyntax& operand : statement.operands) {
        for (const Term& term : operand.terms) {
          if (term.kind != Term::NAME || term.name[0] == '%') continue;
          Symbol symbol;
          if (!function.find(term.name, statement.scope, symbol)) use_global(use_global, term.name);
          else if (symbol.kind == Symbol::VARIABLE) is_used[symbol.index] = true;
        }
      }
    }
  }
  std::vector<u32> used;
  for (u32 index = 0; index < is_used.size(); ++index)
    if (is_used[index]) used.push_back(index);
  return used;
}

void Module::place(const std::vector<u32>& used, const Module* twin) {
  parameters = allocate(MAX_PARAMETER_BYTES, 128);
  for (const Function& function : functions) {
    if (!function.syntax->is_kernel) continue;
    u64 end = 0;
    for (u32 index : function.syntax->parameters) {
      u64 start = round_up(end, syntax.variables[index].alignment);
      addresses[index] = tagged(u64(parameters)) + start;
      end = start + syntax.variables[index].bytes;
    }
    if (end > MAX_PARAMETER_BYTES) throw SyntaxError{1, "the kernel's parameters are too large"};
    if (&function == &kernel()) parameter_bytes = end;
  }

  std::vector<PlacedVariable> own;
  u64 shared_end = RESERVED_SHARED_BYTES, dynamic_alignment = 16;
  for (u32 index : used) {
    const Variable& variable = syntax.variables[index];
    if (variable.space == Space::SHARED && variable.is_extern) {
      dynamic_alignment = std::max<u64>(dynamic_alignment, variable.alignment);
    } else if (variable.space == Space::SHARED) {
      u64 start = round_up(shared_end, std::max(variable.alignment, 16u));
      u64 tag = shared_variables.size() % (SHARED_TAGS - 1) + 1;
      addresses[index] = tag << SHARED_TAG_SHIFT | start;
      shared_variables.push_back({&variable, addresses[index], variable.bytes});
      static_shared_bytes = round_up(static_shared_bytes, variable.alignment) + variable.bytes;
      shared_end = start + variable.bytes;
    } else if (variable.space == Space::GLOBAL || variable.space == Space::CONSTANT) {
      PlacedVariable placed{&variable, 0, variable.bytes};
      // The compiler's own names, such as `$str`, mean different things in the two builds.
      bool is_shareable = twin && !holds_addresses(variable) && !variable.name.starts_with('$') &&
                          !variable.name.starts_with("__");
      for (size_t n = 0; is_shareable && n < twin->variables.size(); ++n) {
        const PlacedVariable& other = twin->variables[n];
        if (other.declaration->name == variable.name && other.bytes == variable.bytes)
          placed.address = other.address;
      }
      if (!placed.address) {
        placed.address = tagged(u64(allocate(variable.bytes, std::max(variable.alignment, 256u))));
        own.push_back(placed);
      }
      addresses[index] = placed.address;
      variables.push_back(placed);
    }
  }
  dynamic_shared_start = round_up(shared_end, dynamic_alignment);
  for (u32 index : used) {
    const Variable& variable = syntax.variables[index];
    if (variable.space != Space::SHARED || !variable.is_extern) continue;
    addresses[index] = dynamic_shared_start;
    shared_variables.push_back({&variable, dynamic_shared_start, 0});
  }
  for (const PlacedVariable& variable : own) initialise(variable);
}

void Module::initialise(const PlacedVariable& variable) {
  char* element = reinterpret_cast<char*>(variable.address & HOST_BITS);
  Type type = variable.declaration->type;
  for (const Term& term : variable.declaration->initial) {
    u64 bits = literal_bits(term, type);
    if (term.kind == Term::NAME) {
      if (const Function* function = function_named(term.name)) bits += address_of(*function);
      else if (syntax.globals.contains(term.name)) bits += addresses[syntax.globals[term.name]];
      bits >>= 8 * term.suffix.size();
    }
    std::memcpy(element, &bits, std::min<u32>(type.bytes(), sizeof bits));
    element += type.bytes();
  }
}

char* Module::allocate(size_t bytes, size_t alignment) {
  char* start = storage.emplace_back(new char[bytes + alignment]()).get();
  return start + -u64(start) % alignment;
}

const Function* Module::function_named(Name name) const {
  auto found = named_functions.find(name);
  return found == named_functions.end() ? nullptr : found->second;
}

u64 Module::address_of(const Function& function) const {
  u64 index = 0;
  while (&functions[index] != &function) ++index;
  return FIRST_FUNCTION_ADDRESS + index * FUNCTION_STRIDE;
}

const Function* Module::function_at(u64 address) const {
  u64 index = (address - FIRST_FUNCTION_ADDRESS) / FUNCTION_STRIDE;
  bool is_function = address % FUNCTION_STRIDE == 0 && index < functions.size();
  return is_function && !functions[index].syntax->is_kernel ? &functions[index] : nullptr;
}

Operand Module::constant(u64 bits, bool is_wide) {
  if (!is_wide) bits = u32(bits);
  Operand operand{Operand::CONSTANTS, is_wide, u32(constants.size())};
  auto [entry, is_new] = known_constants[is_wide].try_emplace(bits, operand);
  if (!is_new) return entry->second;
  Row row;
  for (int slot = 0; slot < WARP_SIZE; ++slot)
    row.slots[slot] = bits >> (is_wide ? slot % 2 * 32 : 0);
  constants.insert(constants.end(), 1 + is_wide, row);
  return operand;
}

u32 Module::find_site(u32 statement, u32 caller) {
  if (sites[caller].depth == MAX_SITE_DEPTH) caller = sites[caller].caller;
  u32& site =
      caller ? known_sites[u64(caller) << 32 | statement] : statements[statement].kernel_site;
  if (site) return site;
  if (sites.size() == MAX_SITES) return caller;
  u32 depth = sites[caller].depth + 1;
  sites.push_back({statement, caller, depth, leads_to_compare_and_swap(statement, caller)});
  return site = sites.size() - 1;
}

// Whether the thread goes on to a compare-and-swap, before any barrier.
bool Module::leads_to_compare_and_swap(u32 statement, u32 caller) const {
  if (!kernel().has_compare_and_swap) return false;
  const Function* function = statements[statement].function;
  while (++statement < statements.size() && statements[statement].function == function) {
    const StatementFacts& facts = statements[statement];
    if (facts.syntax->opcode.starts_with("bar")) return false;
    if (is_compare_and_swap(*facts.syntax)) return true;
    if (facts.callee && facts.callee->has_compare_and_swap) return true;
  }
  return sites[caller].precedes_compare_and_swap;
}

}  // namespace ptx
