// What a warp's tensor core computes: d = a × b + c.
#pragma once

#include <bitset>

#include "fragments.h"

namespace ptx {

// The largest, in elements, are wgmma's: 16 rows for each warp, and 256 columns.
constexpr int MAX_COLUMNS = 256, MAX_A_ELEMENTS = 16 * 256, MAX_B_ELEMENTS = 32 * MAX_COLUMNS,
              MAX_SUMS = 16 * MAX_COLUMNS;

struct Product {
  Shape shape;
  Element a, b, c, d;
  u8 fused_terms = 0;     // How many products are added at once, with a single rounding.
  u8 fraction_bits = 25;  // What each of them keeps, below the largest one's exponent.
  Rounding rounding = Rounding::NEAREST;  // Of float64.
  bool saturates = false, is_xor = false;

  // The matrices are packed rows of elements' bits, with anything above those. `sums` holds c
  // before, and d after.
  void multiply(const u32* a, const u32* b, u32* sums) const;
  void multiply(const u64* a, const u64* b, u64* sums) const;

  void count_flops(Statement& s) const;
};

// Between a matrix and the operands from `first` on.
template <class Word> void gather(const Step& step, int first, Fragment fragment, Word* matrix) {
  int columns = fragment.columns();
  fragment.for_each([&](int index, int shift, int lane, int row, int column) {
    matrix[row * columns + column] = step.source<Word>(first + index)[lane] >> shift;
  });
}

template <class Word> void scatter(const Step& step, Fragment fragment, const Word* matrix) {
  int columns = fragment.columns();
  fragment.for_each([&](int index, int shift, int lane, int row, int column) {
    Word& slot = step.destination<Word>(index).slots[lane];
    slot = (shift ? slot : 0) | matrix[row * columns + column] << shift;
  });
}

// An unset element of a spoils only its row of d, and one of b its column. Tiles at a matrix's edge
// often have such rows and columns, which are never stored.
struct UnsetLines {
  std::bitset<MAX_COLUMNS> rows, columns;
  Unset cause;

  void add_factor(const Step& step, int first, Fragment fragment);
  // `first_addend` is the first source of c, or -1 if that is not read.
  void mark_sums(Step& step, Fragment sums, int first_addend, Fragment addends) const;
};

}  // namespace ptx
