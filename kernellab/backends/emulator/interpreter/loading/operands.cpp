// Statement: how a decoder reads modifiers and binds operands.
#include <algorithm>

#include "decoding.h"

namespace ptx {

namespace {

template <class From, class To> void convert(Step& step) {
  Source<From> from = step.source<From>(0);
  Destination<To> to = step.destination<To>(0);
  for (int lane = 0; lane < WARP_SIZE; ++lane) to.set(lane, from[lane]);
}

void negate(Step& step) {
  Source<u32> from = step.source<u32>(0);
  Destination<u32> to = step.destination<u32>(0);
  for (int lane = 0; lane < WARP_SIZE; ++lane) to.set(lane, from[lane] ^ 1);
}

// `Wrapped` is as wide as an address of the space.
template <class Base, class Wrapped, u64 window> void add_offset(Step& step) {
  Source<Base> base = step.source<Base>(0);
  Destination<u64> address = step.destination<u64>(0);
  Wrapped offset = closure_of<u64>(step);
  for (int lane = 0; lane < WARP_SIZE; ++lane)
    address.set(lane, window + Wrapped(Wrapped(base[lane]) + offset));
}

}  // namespace

const Term& Decoding::term(int operand, int element) const {
  const auto& operands = syntax->operands;
  if (u32(operand) >= operands.size() || u32(element) >= operands[operand].terms.size())
    throw Mismatch{};
  return operands[operand].terms[element];
}

Instruction Decoding::instruction(Handler handler, const std::vector<Operand>& outputs,
                                  const std::vector<Operand>& inputs) {
  std::vector<Operand> operands = outputs;
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  Instruction made = {};
  made.handler = handler;
  made.destinations = operands.empty() ? nullptr : module.keep(operands.data(), operands.size());
  made.sources = made.destinations + outputs.size();
  made.destination_count = outputs.size();
  made.source_count = inputs.size();
  made.statement = module.statements.size() - 1;
  for (Operand output : outputs)
    for (Operand input : inputs) made.overlaps |= input.state == output.state;
  return made;
}

Operand Decoding::new_register(u32 bits) {
  Operand made{Operand::FRAME, bits > 32, function.rows, function.states++};
  function.rows += bits > 32 ? 2 : 1;
  return made;
}

Operand Decoding::temporary(bool is_wide) {
  std::vector<Operand>& pool = temporaries[is_wide];
  if (temporaries_used[is_wide] == pool.size()) pool.push_back(new_register(is_wide ? 64 : 32));
  return pool[temporaries_used[is_wide]++];
}

bool Decoding::is_register(const Term& term) const {
  Symbol symbol;
  return term.kind == Term::NAME && function.syntax->find(term.name, syntax->scope, symbol) &&
         symbol.kind == Symbol::REGISTER;
}

// A register of 128 bits is two of 64, and the high one has the suffix "high".
static Operand register_of(Decoding& decoding, const Term& term) {
  Symbol symbol;
  decoding.function.syntax->find(term.name, decoding.syntax->scope, symbol);
  decoding.registers.resize(2 * decoding.function.syntax->register_count);
  Operand& known = decoding.registers[2 * symbol.index + (term.suffix == "high")];
  if (!known.state) known = decoding.new_register(symbol.bits);
  return known;
}

const Variable* Decoding::variable(const Term& term) const {
  if (term.kind != Term::NAME) return nullptr;
  Symbol symbol;
  if (function.syntax->find(term.name, syntax->scope, symbol))
    return symbol.kind == Symbol::VARIABLE ? &module.syntax.variables[symbol.index] : nullptr;
  auto global = module.syntax.globals.find(term.name);
  return global == module.syntax.globals.end() ? nullptr : &module.syntax.variables[global->second];
}

const LocalObject* Decoding::in_frame(const Term& term) const {
  const Variable* named = variable(term);
  auto found = objects_by_variable.find(named ? named - module.syntax.variables.data() : ~0u);
  return found == objects_by_variable.end() ? nullptr : &module.local_objects[found->second];
}

Operand Decoding::local_address(u32 object, s32 offset) {
  offset += module.local_objects[object].start;
  return prepare(write_local_address, true, {}, LocalAddress{0, object, offset});
}

Operand Decoding::local_array(u32 offset) {
  auto found = objects_by_offset.find(offset);
  if (found == objects_by_offset.end()) throw Mismatch{};
  return local_address(found->second, 0);
}

std::optional<Operand> Decoding::in_named_local(const Term& term) {
  auto after = objects_by_offset.upper_bound(term.bits);
  if (term.name != "%SP" || after == objects_by_offset.begin()) return {};
  auto [start, object] = *std::prev(after);
  const LocalObject& variable = module.local_objects[object];
  if (!variable.name || term.bits - start >= variable.bytes) return {};
  return local_address(object, term.bits - start);
}

Operand Decoding::source(const Term& term, Type type) {
  bool is_wide = type.bits > 32;
  if (term.kind != Term::NAME) return module.constant(literal_bits(term, type), is_wide);
  Operand value;
  if (is_register(term)) {
    value = register_of(*this, term);
    if (term.is_negated) value = prepare(negate, false, {value});
  } else if (const LocalObject* object = in_frame(term)) {
    value = local_address(object - module.local_objects.data(), term.bits);
  } else if (const Variable* named = variable(term)) {
    auto address = module.addresses.find(named - module.syntax.variables.data());
    if (address == module.addresses.end()) throw Mismatch{};
    return module.constant(address->second + term.bits, is_wide);
  } else if (const Function* callee = module.function_named(term.name)) {
    return module.constant(module.address_of(*callee), is_wide);
  } else if (!read_special(*this, term, value)) {
    throw Mismatch{};
  }
  if (value.wide == is_wide) return value;
  return prepare(is_wide ? convert<u32, u64> : convert<u64, u32>, is_wide, {value});
}

Operand Decoding::destination(const Term& term, Type type) {
  bool is_wide = type.bits > 32;
  if (term.name == "_") return temporary(is_wide);
  if (!is_register(term)) throw Mismatch{};
  Operand target = register_of(*this, term);
  if (target.wide == is_wide) return target;
  Handler handler = is_wide                     ? convert<u64, u32>
                    : type.kind == Type::SIGNED ? convert<s32, s64>
                                                : convert<u32, u64>;
  Operand result = temporary(is_wide);
  after.push_back(instruction(handler, {target}, {result}));
  return result;
}

std::string_view Statement::opcode() const { return decoding.syntax->opcode; }

bool Statement::has(std::string_view modifier) const {
  return std::ranges::count(decoding.modifiers, modifier);
}

template <class Fits> static Name take_first(std::vector<Name>& modifiers, Fits fits) {
  auto found = std::ranges::find_if(modifiers, fits);
  if (found == modifiers.end()) return {};
  Name taken = *found;
  modifiers.erase(found);
  return taken;
}

bool Statement::take(std::string_view modifier) { return take_one_of({modifier}) == 0; }

int Statement::take_one_of(std::initializer_list<std::string_view> choices) {
  Name taken =
      take_first(decoding.modifiers, [&](Name m) { return std::ranges::count(choices, m); });
  return taken.empty() ? -1 : std::ranges::find(choices, taken) - choices.begin();
}

std::string_view Statement::take_prefixed(std::string_view prefix) {
  return take_first(decoding.modifiers, [&](Name name) { return name.starts_with(prefix); });
}

Type Statement::take_type() {
  return Type::named(take_first(decoding.modifiers, [](Name m) { return bool(Type::named(m)); }));
}

Space Statement::take_space() {
  using enum Space;
  constexpr Space SPACES[] = {GENERIC, GLOBAL,   SHARED,    SHARED,    CLUSTER,
                              LOCAL,   CONSTANT, PARAMETER, PARAMETER, PARAMETER};
  return SPACES[1 + take_one_of({"global", "shared", "shared::cta", "shared::cluster", "local",
                                 "const", "param", "param::entry", "param::func"})];
}

int Statement::operand_count() const { return decoding.syntax->operands.size(); }

int Statement::element_count(int operand) const {
  return operand < operand_count() ? decoding.syntax->operands[operand].terms.size() : 0;
}

bool Statement::is_immediate(int operand) const {
  return decoding.term(operand).kind != Term::NAME;
}

s64 Statement::immediate(int operand) const {
  return is_immediate(operand) ? decoding.term(operand).bits : throw Mismatch{};
}

std::string_view Statement::suffix(int operand) const {
  const Term& term = decoding.term(operand);
  return decoding.is_register(term) ? term.suffix : "";
}

// Binds one term, or both halves of one that has 128 bits.
static int bind(Decoding& decoding, std::vector<Operand>& bound, Term term, Type type,
                Operand (Decoding::*find)(const Term&, Type)) {
  int first = bound.size();
  bound.push_back((decoding.*find)(term, type));
  term.suffix = "high";
  if (type.bits == 128) bound.push_back((decoding.*find)(term, type));
  return first;
}

int Statement::read_element(int operand, int element, Type type) {
  return bind(decoding, decoding.sources, decoding.term(operand, element), type, &Decoding::source);
}

int Statement::write_element(int operand, int element, Type type) {
  const Term& term = decoding.term(operand, element);
  return bind(decoding, decoding.destinations, term, type, &Decoding::destination);
}

int Statement::read(int operand, Type type) {
  int first = read_element(operand, 0, type);
  for (int n = 1; n < element_count(operand); ++n) read_element(operand, n, type);
  return first;
}

int Statement::write(int operand, Type type) {
  int first = write_element(operand, 0, type);
  for (int n = 1; n < element_count(operand); ++n) write_element(operand, n, type);
  return first;
}

int Statement::read_constant(u64 bits, Type type) {
  decoding.sources.push_back(decoding.module.constant(bits, type.bits > 32));
  return decoding.sources.size() - 1;
}

int Statement::read_address(int operand, Space space) {
  const Term& term = decoding.term(operand);
  bool is_in_shared = space == Space::SHARED || space == Space::CLUSTER;
  Operand address;
  if (!decoding.is_register(term)) {
    const Variable* variable = decoding.variable(term);
    Term shifted = term;
    if (is_in_shared || (variable && variable->space == Space::SHARED))
      shifted.bits += SHARED_WINDOW;
    address = decoding.source(shifted, Type::of<u64>());
  } else if (auto local = decoding.in_named_local(term)) {
    address = *local;
  } else if (address = register_of(decoding, term); is_in_shared) {
    Handler add =
        address.wide ? add_offset<u64, u32, SHARED_WINDOW> : add_offset<u32, u32, SHARED_WINDOW>;
    address = decoding.prepare(add, true, {address}, term.bits);
  } else if (term.bits || !address.wide) {
    Handler add = address.wide ? add_offset<u64, u64, 0> : add_offset<u32, u64, 0>;
    address = decoding.prepare(add, true, {address}, term.bits);
  }
  decoding.main.address =
      decoding.main.address ? decoding.main.address : decoding.sources.size() + 1;
  decoding.sources.push_back(address);
  return decoding.sources.size() - 1;
}

int Statement::read_carry() {
  if (!decoding.carry.state) decoding.carry = decoding.new_register(32);
  decoding.sources.push_back(decoding.carry);
  return decoding.sources.size() - 1;
}

int Statement::write_carry() {
  if (!decoding.carry.state) decoding.carry = decoding.new_register(32);
  decoding.destinations.push_back(decoding.carry);
  return decoding.destinations.size() - 1;
}

void Statement::count_tensor_flops(u32 flops, Type inputs) {
  decoding.main.tensor_flops = flops;
  decoding.facts().tensor_inputs = inputs.name;
}

bool Statement::bind_in_order(std::initializer_list<Type> types) {
  if (size_t(operand_count()) != types.size()) return false;
  int operand = 0;
  for (Type type : types) {
    if (element_count(operand) != 1) return false;
    operand ? read(operand, type) : write(operand, type);
    ++operand;
  }
  return true;
}

void Statement::emit_handler(Handler handler, const void* closure, u32 bytes, Flow flow,
                             Meeting meeting) {
  Instruction& main = decoding.main;
  main.handler = handler;
  main.flow = flow;
  main.meeting = meeting;
  std::memcpy(main.closure, closure, bytes);
}

}  // namespace ptx
