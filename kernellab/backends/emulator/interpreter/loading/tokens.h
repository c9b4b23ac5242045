// Cuts PTX into words, and reads the numbers and constant expressions among them.
#pragma once

#include <cctype>
#include <cstdlib>

#include "syntax.h"

namespace ptx {

// A dot starts a new word, so `ld.global.f32` is three.
class Tokens {
 public:
  explicit Tokens(const char* text) : rest(text) { next(); }

  Name word;  // The one that comes next. It is empty at the end.
  u32 line = 1;

  Name next() {
    Name taken = word;
    skip_space();
    const char* start = rest;
    if (is_digit(*rest)) {
      skip_number();
    } else if (*rest == '"') {
      do rest += rest[0] == '\\' && rest[1] ? 2 : 1;
      while (*rest && *rest != '"');
      rest += *rest != 0;
    } else if (is_letter(*rest) || *rest == '.' || *rest == '%') {
      do rest += *rest == ':' ? 2 : 1;
      while (is_letter(*rest) || is_digit(*rest) || (rest[0] == ':' && rest[1] == ':'));
    } else if (*rest) {
      ++rest;
    }
    word = Name(start, rest - start);
    return taken;
  }

  bool take(Name expected) { return word == expected && (next(), true); }
  void expect(Name expected) {
    if (!take(expected)) fail("`" + std::string(expected) + "`");
  }
  void skip_past(Name end) {
    while (!take(end)) word.empty() ? expect(end) : void(next());
  }
  [[noreturn]] void fail(const std::string& wanted) const {
    std::string found = word.empty() ? "the end" : "`" + std::string(word) + "`";
    throw SyntaxError{line, "expected " + wanted + ", but found " + found};
  }

  bool at_dot() const { return word.starts_with('.'); }
  bool at_number() const { return !word.empty() && is_digit(word[0]); }
  bool at_name() const { return !word.empty() && (is_letter(word[0]) || word[0] == '%'); }
  Name name() { return at_name() ? next() : (fail("a name"), Name()); }
  u64 integer() { return at_number() ? number().bits : (fail("a number"), 0); }

  Term term() {
    Term left = product();
    while (word == "+" || word == "-") {
      bool adds = next() == "+";
      Term right = product();
      if (right.kind != Term::INTEGER) fail("a whole number");
      left.bits += adds ? right.bits : -right.bits;
    }
    return left;
  }

 private:
  const char* rest;

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_letter(char c) {
    return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$';
  }

  void skip_space() {
    for (;; ++rest) {
      if (rest[0] == '/' && rest[1] == '/') rest += std::strcspn(rest, "\n");
      if (rest[0] == '/' && rest[1] == '*') {
        for (rest += 2; *rest && !(rest[0] == '*' && rest[1] == '/'); ++rest) line += *rest == '\n';
        if (*rest && ++rest) continue;
      }
      if (!*rest || u8(*rest) > ' ') return;
      line += *rest == '\n';
    }
  }

  void skip_number() {
    bool is_decimal = rest[0] != '0' || !is_letter(rest[1]);
    while (is_letter(*rest) || is_digit(*rest) || *rest == '.' ||
           (is_decimal && (*rest == '-' || *rest == '+') && (rest[-1] | 32) == 'e'))
      ++rest;
  }

  Term number() {
    Name text = next();
    const char* digits = text.data();
    char prefix = text.size() > 2 && text[0] == '0' ? text[1] | 32 : 0;
    auto whole = [&](Term::Kind kind, int skipped, int base) {
      return Term{.kind = kind, .bits = std::strtoull(digits + skipped, nullptr, base)};
    };
    if (prefix == 'f') return whole(Term::FLOAT32, 2, 16);
    if (prefix == 'd') return whole(Term::FLOAT64, 2, 16);
    if (prefix == 'b') return whole(Term::INTEGER, 2, 2);
    if (prefix == 'x' || text.find_first_of(".eE") == Name::npos) return whole(Term::INTEGER, 0, 0);
    return {.kind = Term::FLOAT64, .bits = std::bit_cast<u64>(std::strtod(digits, nullptr))};
  }

  Term product() {
    Term left = factor();
    while (left.kind == Term::INTEGER && (word == "*" || word == "<")) {
      if (next() == "*") left.bits *= factor().bits;
      else expect("<"), left.bits <<= factor().bits & 63;
    }
    return left;
  }

  Term factor() {
    if (at_number()) return number();
    if (take("WARP_SZ")) return {.bits = WARP_SIZE};
    bool is_generic = take("generic");
    if (take("(")) {
      Term inner = term();
      expect(")");
      return inner;
    }
    if (is_generic) return {.kind = Term::NAME, .name = "generic"};
    if (word == "-" || word == "!" || word == "~") {
      char sign = next()[0];
      Term inner = factor();
      if (inner.kind == Term::NAME) inner.is_negated = true;
      else if (inner.kind == Term::FLOAT32) inner.bits ^= u64{1} << 31;
      else if (inner.kind == Term::FLOAT64) inner.bits ^= u64{1} << 63;
      else inner.bits = sign == '-' ? -inner.bits : sign == '~' ? ~inner.bits : !inner.bits;
      return inner;
    }
    Term named{.kind = Term::NAME, .name = name()};
    if (at_dot()) named.suffix = next().substr(1);
    return named;
  }
};

}  // namespace ptx
