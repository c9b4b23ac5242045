// Reads PTX from NVRTC, nvcc or Triton. What its instructions mean is left to their families.
#include <algorithm>
#include <array>
#include <map>

#include "tokens.h"

namespace ptx {

Type Type::named(std::string_view name) {
  static constexpr Type TYPES[] = {
      {PREDICATE, 1, "pred"},
      {BITS, 8, "b8"},
      {BITS, 16, "b16"},
      {BITS, 32, "b32"},
      {BITS, 64, "b64"},
      {BITS, 128, "b128"},
      {UNSIGNED, 8, "u8"},
      {UNSIGNED, 16, "u16"},
      {UNSIGNED, 32, "u32"},
      {UNSIGNED, 64, "u64"},
      {SIGNED, 8, "s8"},
      {SIGNED, 16, "s16"},
      {SIGNED, 32, "s32"},
      {SIGNED, 64, "s64"},
      {FLOAT, 32, "f32"},
      {FLOAT, 64, "f64"},
      {NARROW_FLOAT, 16, "f16"},
      {NARROW_FLOAT, 32, "f16x2"},
      {NARROW_FLOAT, 16, "bf16"},
      {NARROW_FLOAT, 32, "bf16x2"},
      {NARROW_FLOAT, 32, "tf32"},
      {NARROW_FLOAT, 16, "e4m3x2"},
      {NARROW_FLOAT, 16, "e5m2x2"},
  };
  for (const Type& type : TYPES)
    if (type.name == name) return type;
  return {};
}

bool FunctionSyntax::find(Name name, u32 scope, Symbol& found) const {
  Name stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  u32 number = stem == name ? 0 : std::strtoul(name.data() + stem.size(), nullptr, 10);
  for (;; scope = scopes[scope].parent) {
    const auto& symbols = scopes[scope].symbols;
    if (auto exact = symbols.find(name); exact != symbols.end()) return found = exact->second, true;
    if (auto range = symbols.find(stem); range != symbols.end() && number < range->second.count) {
      found = range->second;
      found.index += number;
      return true;
    }
    if (scope == 0) return false;
  }
}

namespace {

constexpr u64 MAX_REGISTERS = 1 << 24, MAX_ALIGNMENT = 1 << 20, MAX_VARIABLE_BYTES = u64{1} << 36;

class Parser : Tokens {
 public:
  using Tokens::Tokens;

  Syntax parse_module() {
    if (word != ".version") fail("`.version`");
    while (!word.empty()) {
      if (take(".version") || take(".address_size")) {
        next();
      } else if (take(".target")) {
        do syntax.is_debug |= name() == "debug";
        while (take(","));
      } else if (take(".file")) {
        parse_file();
      } else if (take(".section")) {
        parse_section(sections[next()]);
      } else if (take(".pragma") || take(".alias")) {
        skip_past(";");
      } else {
        bool is_extern = take(".extern");
        while (take(".visible") || take(".weak") || take(".common")) continue;
        if (word == ".entry" || word == ".func") parse_function();
        else parse_variables(is_extern, [&](Name name, u32 n) { syntax.globals[name] = n; });
      }
    }
    if (syntax.is_debug)
      syntax.local_variables =
          read_local_variables(sections[".debug_abbrev"], sections[".debug_info"]);
    return std::move(syntax);
  }

 private:
  using Position = std::array<u32, 3>;

  Syntax syntax;
  FunctionSyntax function;
  std::map<Name, Section> sections;
  u32 scope = 0, location = 0;
  std::map<std::pair<Position, u32>, u32> known_locations;
  std::map<Position, u32> latest_locations;

  u64 at_most(u64 limit, u64 value, const char* what) const {
    return value <= limit ? value : throw SyntaxError{line, std::string(what) + " is too large"};
  }

  void declare(Name name, Symbol symbol) { function.scopes[scope].symbols[name] = symbol; }

  void parse_file() {
    u32 number = integer();
    Name quoted = next();
    if (quoted.size() < 2) fail("a file name");
    syntax.files[number] = quoted.substr(1, quoted.size() - 2);
    while (take(",")) integer();
  }

  void parse_section(Section& section) {
    for (size_t width = 0; !take("}");) {
      Type type = at_dot() ? Type::named(word.substr(1)) : Type{};
      if (type) width = std::min(type.bytes(), 8u);
      if (type || word == ",") section.bytes.resize(section.bytes.size() + width);
      size_t item = section.bytes.size() - width;
      if (word.starts_with("__local_depot")) section.symbols[item] = word;
      if (word.empty()) expect("}");
      u64 value = at_number() ? integer() : (next(), 0);
      if (value) std::memcpy(&section.bytes[item], &value, width);
    }
  }

  // What a declaration says before its first name.
  Variable parse_attributes() {
    static constexpr std::pair<Name, Space> SPACES[] = {{".global", Space::GLOBAL},
                                                        {".shared", Space::SHARED},
                                                        {".local", Space::LOCAL},
                                                        {".const", Space::CONSTANT},
                                                        {".param", Space::PARAMETER}};
    if (!at_dot()) fail("a declaration");
    Variable variable;
    for (auto [name, space] : SPACES)
      if (word == name) variable.space = space;
    u32 length = 1;
    bool is_about_pointee = false;
    while (at_dot()) {
      Name attribute = next().substr(1);
      is_about_pointee |= attribute == "ptr";
      if (attribute == "attribute") skip_past(")");
      if (attribute == "v2" || attribute == "v4") length = attribute[1] - '0';
      if (Type type = Type::named(attribute)) variable.type = type;
      if (attribute != "align") continue;
      u32 alignment = at_most(MAX_ALIGNMENT, integer(), "an alignment");
      if (!is_about_pointee) variable.alignment = alignment;
    }
    variable.bytes = variable.type.bytes() * length;
    variable.alignment = std::max<u32>({variable.alignment, u32(variable.bytes), 1});
    return variable;
  }

  u32 parse_variable(Variable variable) {
    variable.name = name();
    while (take("[")) {
      u64 limit = MAX_VARIABLE_BYTES / std::max<u64>(variable.bytes, 1);
      variable.bytes *= word == "]" ? 0 : at_most(limit, term().bits, "an array");
      expect("]");
    }
    if (take("=")) parse_initial(variable.initial);
    variable.bytes = std::max<u64>(variable.bytes, variable.initial.size() * variable.type.bytes());
    syntax.variables.push_back(std::move(variable));
    return syntax.variables.size() - 1;
  }

  void parse_initial(std::vector<Term>& terms) {
    if (take("{")) {
      do parse_initial(terms);
      while (take(","));
      return expect("}");
    }
    terms.push_back(term());
    if (!take("(")) return;
    // `0xFF00(table)` is one byte of an address. The mask stays, as the suffix's length.
    u32 byte = std::countr_zero(terms.back().bits) / 8 % 8;
    terms.back() = term();
    terms.back().suffix = Name("........", byte);
    expect(")");
  }

  template <class Declare> void parse_variables(bool is_extern, Declare declare) {
    Variable attributes = parse_attributes();
    attributes.is_extern = is_extern;
    do {
      u32 index = parse_variable(attributes);
      declare(syntax.variables[index].name, index);
    } while (take(","));
    expect(";");
  }

  void parse_parameters(std::vector<u32>& indices) {
    if (!take("(") || take(")")) return;
    do {
      indices.push_back(parse_variable(parse_attributes()));
      declare(syntax.variables.back().name, {Symbol::VARIABLE, indices.back()});
    } while (take(","));
    expect(")");
  }

  void parse_function() {
    function = {};
    function.is_kernel = next() == ".entry";
    function.scopes.push_back({0});
    scope = location = 0;
    parse_parameters(function.results);
    function.name = name();
    parse_parameters(function.parameters);
    // Directives such as `.maxntid 256, 1, 1` are checked before a launch gets here.
    while (at_dot() || at_number() || word == ",") take(".pragma") ? skip_past(";") : void(next());
    if (take(";")) return;
    expect("{");
    for (int depth = 1; depth;) {
      if (take("{")) {
        ++depth;
        function.scopes.push_back({scope});
        scope = function.scopes.size() - 1;
      } else if (take("}")) {
        --depth;
        scope = function.scopes[scope].parent;
      } else if (at_dot()) {
        parse_directive();
      } else if (!take(";")) {
        parse_statement();
      }
    }
    function.statements.push_back({"ret", {}, {}, {}, line, location, 0});
    Name name = function.name;
    syntax.functions[name] = std::move(function);
  }

  void parse_directive() {
    if (take(".loc")) return parse_location();
    if (take(".file")) return parse_file();
    if (take(".pragma")) return skip_past(";");
    if (word != ".reg") {
      bool is_extern = take(".extern");
      return parse_variables(is_extern,
                             [&](Name name, u32 n) { declare(name, {Symbol::VARIABLE, n}); });
    }
    u8 bits = parse_attributes().type.bits;
    do {
      Name stem = name();
      u32 count = 0;
      if (take("<")) count = at_most(MAX_REGISTERS, integer(), "a range of registers"), expect(">");
      at_most(MAX_REGISTERS, function.register_count, "the number of registers");
      declare(stem, {Symbol::REGISTER, function.register_count, count, bits});
      function.register_count += std::max(count, 1u);
    } while (take(","));
    expect(";");
  }

  Position parse_position() { return {u32(integer()), u32(integer()), u32(integer())}; }

  u32 intern(Position position, u32 caller) {
    auto [entry, is_new] = known_locations.try_emplace({position, caller}, syntax.locations.size());
    if (is_new) syntax.locations.push_back({position[0], position[1], position[2], caller});
    return latest_locations[position] = entry->second;
  }

  void parse_location() {
    Position position = parse_position();
    u32 caller = 0;
    while (take(",")) {
      if (name() != "inlined_at") {
        term();
        continue;
      }
      Position call = parse_position();
      auto latest = latest_locations.find(call);
      caller = latest == latest_locations.end() ? intern(call, 0) : latest->second;
    }
    if (position[1]) location = intern(position, caller);  // Line 0 is code that was moved.
  }

  void parse_label(Name label) {
    if (take(".branchtargets")) {
      declare(label, {Symbol::TARGETS, u32(function.target_lists.size())});
      std::vector<Name>& targets = function.target_lists.emplace_back();
      do targets.push_back(name());
      while (take(","));
    } else if (take(".callprototype") || take(".calltargets")) {
      skip_past(";");
    } else {
      declare(label, {Symbol::LABEL, u32(function.statements.size())});
    }
  }

  void parse_statement() {
    StatementSyntax statement{{}, {}, {}, {}, line, location, scope};
    if (take("@")) {
      bool is_negated = take("!");
      statement.guard = {Term::NAME, is_negated, name()};
    }
    statement.opcode = name();
    if (take(":")) return parse_label(statement.opcode);
    while (at_dot()) statement.modifiers.push_back(next().substr(1));
    try {
      while (!take(";")) {
        if (!statement.operands.empty()) expect(",");
        statement.operands.push_back(parse_operand(statement.opcode == "call"));
      }
    } catch (const SyntaxError&) {
      statement.is_readable = false;
      skip_past(";");
    }
    function.statements.push_back(std::move(statement));
  }

  OperandSyntax parse_operand(bool is_call) {
    OperandSyntax operand;
    parse_terms(operand, is_call);
    while (take("|")) parse_terms(operand, false);
    return operand;
  }

  // Lists inside lists, as in `[map, {x, y}]`, come out flat.
  void parse_terms(OperandSyntax& operand, bool is_call) {
    Name close = word == "[" ? "]" : word == "{" ? "}" : word == "(" && is_call ? ")" : "";
    if (close.empty()) return operand.terms.push_back(term());
    char bracket = next()[0];
    if (!operand.bracket) operand.bracket = bracket;
    if (take(close)) return;
    do parse_terms(operand, false);
    while (take(","));
    expect(close);
  }
};

}  // namespace

Syntax parse(const char* text) { return Parser(text).parse_module(); }

}  // namespace ptx
