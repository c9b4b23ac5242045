// How a warp holds a matrix in its registers, as measured on an H100.
#pragma once

#include "formats.h"

namespace ptx {

struct Element {
  Width width;
  Format format;  // Has no exponent bits for an integer.

  explicit operator bool() const { return width.bits; }
  bool is_float() const { return format.exponent_bits; }
  Type register_type() const { return width.bits == 64 ? Type::of<u64>() : B32; }
};

Element take_element(Statement& s);

struct Shape {
  u16 m = 0, n = 0, k = 0;
};
Shape take_shape(Statement& s);

// A fragment is a list of tiles. A tile has 8 lines, each shared by 4 lanes, of which each holds a
// run of neighbouring elements. A's lines are its rows, and B's its columns.
struct Fragment {
  u16 lines, line_length;
  u8 bits;
  u8 run;
  u8 stack;  // How many tiles come one below another before the next along the line.
  bool lines_are_columns;

  static Fragment a(Shape shape, Element element) { return factor(shape.m, shape, element, false); }
  static Fragment b(Shape shape, Element element) { return factor(shape.n, shape, element, true); }
  static Fragment accumulator(Shape shape, Element element) {
    // wmma's m8n32k16 is its m32n8k16, transposed.
    bool is_transposed = shape.m == 8 && shape.n == 32;
    if (is_transposed) std::swap(shape.m, shape.n);
    return {shape.m, shape.n, element.width.bits, 2, u8(shape.m > 8 ? 2 : 1), is_transposed};
  }
  static Fragment factor(u16 lines, Shape shape, Element element, bool is_b) {
    u8 bits = element.width.bits, run = larger(1, 32 / bits);
    bool is_stacked = is_b ? shape.m == 8 && lines == 32 : lines > 8;
    return {lines, shape.k, bits, run, u8(is_stacked ? 2 : 1), is_b};
  }

  int elements() const { return lines * line_length / WARP_SIZE; }
  int per_register() const { return larger(1, 32 / bits); }
  int registers() const { return elements() / per_register(); }

  // Of lane 0's element. Another lane's is `lane / 4` lines and `lane % 4` runs further.
  struct Place {
    int line, position;
  };
  Place place(int element) const {
    int tile = element / run, across = line_length / (4 * run);
    return {8 * (tile % stack + tile / (stack * across) * stack),
            tile / stack % across * 4 * run + element % run};
  }

  // In the whole matrix, packed by rows: how far apart lines are, and elements of a line.
  int line_step() const { return lines_are_columns ? 1 : line_length; }
  int position_step() const { return lines_are_columns ? lines : 1; }
};

// What ldmatrix and stmatrix move: up to four tiles of 16-bit elements, a register each. Lanes 8n
// to 8n + 7 give the addresses of tile n's lines.
struct TileList {
  int count;
  bool is_transposed;

  void load(Step& step, const u64* addresses, int first_destination) const;
  void store(Step& step, const u64* addresses) const;
};

// The 8 x 8 matrix of 16-bit elements in one register, transposed.
void transpose_tile(const u32* tile, u32* transposed);
Unset transpose_tile(Unset unset);

}  // namespace ptx
