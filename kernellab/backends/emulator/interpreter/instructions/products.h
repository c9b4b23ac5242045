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

// Calls `move(slot, element, shift)` with each element of the matrix and the slot that holds it.
template <class Slots, class Word, class Move>
void for_each_element(Fragment fragment, Slots slots_of, Word* matrix, Move move) {
  int packed = fragment.per_register(), line_step = fragment.line_step();
  int position_step = fragment.position_step(), lane_step = fragment.run * position_step;
  for (int index = 0, count = fragment.registers(); index < count; ++index) {
    auto [first_line, position] = fragment.place(index * packed);
    auto* slots = slots_of(index);
    for (int part = 0; part < packed; ++part) {
      Word* line = matrix + first_line * line_step + (position + part) * position_step;
      for (int lane = 0, shift = part * fragment.bits; lane < WARP_SIZE; lane += 4, line += line_step)
#pragma GCC unroll 4
        for (int n = 0; n < 4; ++n) move(slots[lane + n], line[n * lane_step], shift);
    }
  }
}

template <class Word> void gather(const Step& step, int first_source, Fragment fragment, Word* matrix) {
  auto slots_of = [&](int index) { return step.source<Word>(first_source + index).slots; };
  for_each_element(fragment, slots_of, matrix, [](Word slot, Word& element, int shift) { element = slot >> shift; });
}

template <class Word> void scatter(const Step& step, Fragment fragment, const Word* matrix) {
  auto slots_of = [&](int index) { return step.destination<Word>(index).slots; };
  for_each_element(fragment, slots_of, matrix, [](Word& slot, Word element, int shift) { slot = shift ? slot | element << shift : element; });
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
