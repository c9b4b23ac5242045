// Decodes a function: lays out its frame, and offers each statement to the families of its opcode.
#include <algorithm>

#include "decoding.h"

namespace ptx {

namespace {

using Decoders = std::unordered_map<Name, std::vector<void (*)(Statement&)>>;

Decoders& decoders() {
  static Decoders all;
  return all;
}

// These do more than move bits about, so an unset value that they take in is no struct's padding.
bool computes(Name opcode) {
  static constexpr Name OPCODES[] = {"add", "sub", "mul", "mad", "fma",  "div", "rem", "min", "max",
                                     "neg", "abs", "rcp", "ex2", "sqrt", "lg2", "mma", "wmma"};
  return std::ranges::count(OPCODES, opcode);
}

u32 add_object(Decoding& decoding, LocalObject object) {
  std::vector<LocalObject>& objects = decoding.module.local_objects;
  if (objects.size() == LocalAddress::MAX_OBJECTS)
    throw SyntaxError{1, "it has too many variables"};
  objects.push_back(object);
  return objects.size() - 1;
}

// A debug build keeps all local arrays in one depot, and finds each by its offset from %SP.
void split_depot(Decoding& decoding, Name depot_name, LocalObject depot) {
  std::map<u32, u32>& objects = decoding.objects_by_offset;
  for (const StatementSyntax& statement : decoding.function.syntax->statements) {
    if (statement.opcode != "add" || statement.operands.size() != 3) continue;
    const auto &base = statement.operands[1].terms, &offset = statement.operands[2].terms;
    if (base.empty() || offset.empty() || !base[0].name.starts_with("%SP")) continue;
    if (offset[0].kind == Term::INTEGER && offset[0].bits < depot.bytes) objects[offset[0].bits];
  }
  const LocalVariables& variables = decoding.module.syntax.local_variables;
  for (auto named = variables.lower_bound({depot_name, 0});
       named != variables.lower_bound({depot_name, depot.bytes}); ++named)
    objects[named->first.second];
  u32 end = depot.bytes;
  for (auto entry = objects.rbegin(); entry != objects.rend(); end = entry++->first) {
    LocalObject object{depot.start + entry->first, end - entry->first};
    auto found = variables.find({depot_name, entry->first});
    if (found != variables.end() && found->second.bytes &&
        found->second.bytes <= depot.bytes - entry->first)
      object = {object.start, u32(found->second.bytes), found->second.name.c_str()};
    entry->second = add_object(decoding, object);
  }
}

// Parameters of calls lie in the frame too. Scopes that are side by side share their bytes.
void lay_out_frame(Decoding& decoding) {
  Module& module = decoding.module;
  Function& function = decoding.function;
  std::vector<u64> ends;
  for (const Scope& scope : function.syntax->scopes) {
    u64 end = ends.empty() ? 0 : ends[scope.parent];
    for (auto& [name, symbol] : scope.symbols) {
      if (symbol.kind != Symbol::VARIABLE || module.addresses.contains(symbol.index)) continue;
      const Variable& variable = module.syntax.variables[symbol.index];
      if (variable.space != Space::LOCAL && variable.space != Space::PARAMETER) continue;
      end += -end % variable.alignment;
      if (end + variable.bytes >= LocalAddress::BIAS) throw SyntaxError{1, "a frame is too large"};
      LocalObject object{u32(end), u32(variable.bytes)};
      decoding.objects_by_variable[symbol.index] = add_object(decoding, object);
      if (module.syntax.is_debug && name.starts_with("__local_depot"))
        split_depot(decoding, name, object);
      end += variable.bytes;
    }
    ends.push_back(end);
    end += -end % LocalAddress::FRAME_ALIGNMENT;
    function.local_bytes = std::max<u32>(function.local_bytes, end);
  }
  if (function.syntax->is_kernel) return;
  for (u32 index : function.syntax->parameters)
    function.parameters.push_back(module.local_objects[decoding.objects_by_variable[index]]);
  for (u32 index : function.syntax->results)
    function.results.push_back(module.local_objects[decoding.objects_by_variable[index]]);
}

void decode_local_array(Statement& s) {
  Decoding& decoding = s.decoding;
  if (!decoding.term(1).name.starts_with("%SP") || !s.take("u64")) return;
  s.write<u64>(0);
  decoding.sources.push_back(decoding.local_array(s.immediate(2)));
  decoding.main.handler = copy_register<u64>;
}

void start_afresh(Decoding& decoding) {
  decoding.modifiers = decoding.syntax->modifiers;
  decoding.sources.clear();
  decoding.destinations.clear();
  decoding.before.clear();
  decoding.after.clear();
  decoding.main = {};
  decoding.temporaries_used[0] = decoding.temporaries_used[1] = 0;
}

bool accepts(Decoding& decoding, void (*decode)(Statement&)) {
  start_afresh(decoding);
  Statement statement(decoding);
  try {
    decode(statement);
  } catch (const Mismatch&) {
    return false;
  }
  return decoding.main.handler && decoding.modifiers.empty();
}

void decode_statement(Decoding& decoding) {
  const StatementSyntax& syntax = *decoding.syntax;
  bool is_guarded = syntax.guard.kind == Term::NAME;
  bool is_sound = syntax.is_readable && (!is_guarded || decoding.is_register(syntax.guard));
  auto fits = [&](auto decode) { return accepts(decoding, decode); };
  bool may_be_array = syntax.opcode == "add" && !decoding.objects_by_offset.empty();
  if (!is_sound || !((may_be_array && fits(decode_local_array)) ||
                     std::ranges::any_of(decoders()[syntax.opcode], fits))) {
    start_afresh(decoding);
    decoding.main.handler = refuse_statement;
    decoding.facts().is_refused = true;
  }
  Instruction main = decoding.main;
  Instruction bound = decoding.instruction(main.handler, decoding.destinations, decoding.sources);
  main.destinations = bound.destinations, main.destination_count = bound.destination_count;
  main.sources = bound.sources, main.source_count = bound.source_count;
  main.overlaps = bound.overlaps, main.statement = bound.statement;
  main.computes =
      computes(syntax.opcode) || (syntax.opcode == "cvt" && syntax.modifiers.size() > 2);

  std::vector<Instruction>& code = decoding.function.code;
  code.insert(code.end(), decoding.before.begin(), decoding.before.end());
  decoding.after.insert(decoding.after.begin(), main);
  for (Instruction& instruction : decoding.after) {
    if (is_guarded && is_sound) {
      instruction.guarded = true;
      instruction.guard_negated = syntax.guard.is_negated;
      instruction.guard = decoding.source({Term::NAME, false, syntax.guard.name}, Type::of<bool>());
    }
    code.push_back(instruction);
  }
}

// A struct is copied by a run of stores from one place in the source.
void find_aggregates(std::vector<StatementFacts>& statements, size_t first) {
  StatementFacts* previous = nullptr;
  for (size_t n = first; n < statements.size(); ++n) {
    StatementFacts& facts = statements[n];
    const StatementSyntax& syntax = *facts.syntax;
    if (syntax.opcode == "bra") previous = nullptr;
    if (syntax.opcode != "st" || syntax.operands.size() < 2) continue;
    if (std::ranges::any_of(syntax.modifiers, [](Name m) { return m.starts_with("param"); }))
      continue;
    facts.is_aggregate = syntax.operands[1].terms.size() > 1;
    if (previous && previous->syntax->location == syntax.location)
      previous->is_aggregate = facts.is_aggregate = true;
    previous = &facts;
  }
}

}  // namespace

Family::Family(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) decoders()[entry.opcode].push_back(entry.decode);
}

void decode_function(Module& module, Function& function) {
  Decoding decoding{module, function};
  lay_out_frame(decoding);
  size_t first_statement = module.statements.size();
  std::vector<u32> starts;
  for (const Placement& placement : lay_out(*function.syntax)) {
    starts.push_back(function.code.size());
    if (placement.statement == Placement::JUMP) {
      Instruction jump = decoding.instruction(nullptr, {}, {});
      jump.control = Control::BRANCH;
      jump.target = placement.targets[0];
      function.code.push_back(jump);
      continue;
    }
    decoding.placement = &placement;
    decoding.syntax = &function.syntax->statements[placement.statement];
    module.statements.push_back({decoding.syntax, &function});
    decode_statement(decoding);
  }
  for (Instruction& instruction : function.code)
    if (instruction.control == Control::BRANCH) instruction.target = starts[instruction.target];
  for (std::vector<u32>& table : function.jump_tables)
    for (u32& target : table) target = starts[target];
  find_aggregates(module.statements, first_statement);
}

}  // namespace ptx
