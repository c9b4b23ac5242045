// A comparison, as the set of outcomes for which it holds.
#pragma once

#include "types.h"

namespace ptx {

struct Relation {
  enum Outcome : u32 { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
  u32 outcomes;

  explicit operator bool() const { return outcomes; }

  // 0 or 1.
  template <class T> u32 operator()(T a, T b) const {
    u32 less = outcomes & 1, equal = outcomes >> 1 & 1, greater = outcomes >> 2 & 1;
    u32 result = (u32(a < b) & less) | (u32(a == b) & equal) | (u32(a > b) & greater);
    if constexpr (std::is_floating_point_v<T>)
      result |= u32(__builtin_isunordered(a, b)) & outcomes >> 3;
    return result;
  }
};

inline Relation take_relation(Statement& s) {
  // Each name's place in its list, from 1, is its set of outcomes.
  int index = s.take_one_of(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (index < 0) index = s.take_one_of({"lo", "eq", "ls", "hi", "ne", "hs"});
  return {u32(index + 1)};
}

}  // namespace ptx
