// The sums of an H100's tensor cores, which do not round as IEEE 754 does. The products are exact.
// They and the addend are aligned to the largest exponent among them, cut off toward zero, and
// added exactly. The sum is cut off toward zero for float32, and rounded to nearest for float16.
#include "products.h"

#include <span>

namespace ptx {
namespace {

constexpr int GROUP = 8;  // Columns that are summed side by side.
using Floats = float __attribute__((vector_size(GROUP * 4), aligned(4)));
using Integers = s32 __attribute__((vector_size(GROUP * 4), aligned(4)));
using Doubles = double __attribute__((vector_size(GROUP * 8), aligned(8)));

constexpr s32 EXPONENT_OF_ZERO = -1000, LOWEST_ALIGNMENT = -133;

// A subnormal is not normalised. An infinity or a NaN is its own significand.
template <int SIZE> struct Unpacked {
  float significands[SIZE];
  s32 exponents[SIZE];

  template <Format FORMAT> void fill(const u32* elements, int count) {
    constexpr s32 LOWEST = 1 - FORMAT.bias();
    #pragma GCC ivdep
    for (int index = 0; index < count; ++index) {
      float value = FORMAT.widen(elements[index] >> (FORMAT == TF32 ? 13 : 0));
      s32 field = larger<s32>(bits_of(value) >> 23 & 255, LOWEST + 127);
      significands[index] = value * as_float((255 - smaller(field, 254)) << 23) * 0.5f;
      exponents[index] = field - 127 + (-s32(value == 0) & EXPONENT_OF_ZERO);
    }
  }

  void fill(Format format, const u32* elements, int count) {
    if (format == F32) fill<F32>(elements, count);
    if (format == TF32) fill<TF32>(elements, count);
    if (format == F16) fill<F16>(elements, count);
    if (format == BF16) fill<BF16>(elements, count);
    if (format == E4M3) fill<E4M3>(elements, count);
    if (format == E5M2) fill<E5M2>(elements, count);
  }
  const Floats& significands_at(int index) const { return *(const Floats*)(significands + index); }
  const Integers& exponents_at(int index) const { return *(const Integers*)(exponents + index); }
};
using Numbers = Unpacked<MAX_B_ELEMENTS>;

// Adds the products for `terms` values of k, from `a_start` in a and `b_start` in b, to one group.
void add_fused(const Product& product, const Numbers& a, int a_start, const Numbers& b, int b_start,
               const Numbers& c, int c_start, double* totals) {
  int terms = product.fused_terms, n = product.shape.n;
  Integers top = c.exponents_at(c_start);
  for (int k = 0; k < terms; ++k) {
    Integers exponent = a.exponents[a_start + k] + b.exponents_at(b_start + k * n);
    top = exponent > top ? exponent : top;
  }
  top = top < LOWEST_ALIGNMENT ? LOWEST_ALIGNMENT : top;
  Integers bias = 127 + product.fraction_bits - top;
  Floats rough_sum = {};  // Finite, unless some term is not.
  auto add = [&](Integers& sum, const Floats& significand, const Integers& exponent) {
    Integers field = exponent + bias;
    field = field < 64 ? 64 : field;
    sum += __builtin_convertvector(significand * Floats(field << 23), Integers);
    rough_sum += significand;
  };
  Integers sums[2] = {};  // One could overflow.
  add(sums[0], c.significands_at(c_start), c.exponents_at(c_start));
  for (int pair = 0; pair < terms; pair += 2) {
#pragma GCC unroll 2
    for (int odd = 0; odd < 2; ++odd) {
      int in_a = a_start + pair + odd, in_b = b_start + (pair + odd) * n;
      add(sums[odd], a.significands[in_a] * b.significands_at(in_b),
          a.exponents[in_a] + b.exponents_at(in_b));
    }
  }
  for (int column = 0; column < GROUP; ++column) {
    double sum = (double(sums[0][column]) + sums[1][column]) * power_of_two(127 - bias[column]);
    totals[column] = magnitude(rough_sum[column]) < 1e6f ? sum : rough_sum[column];
  }
}

[[gnu::always_inline]] inline float toward_zero(double x) {
  float nearest = x;
  bool is_beyond = (__builtin_fabs(nearest) > __builtin_fabs(x)) & (__builtin_fabs(x) < 0x1p128);
  return as_float(bits_of(nearest) - is_beyond);
}

void round_group(const Product& product, const double* __restrict totals, u32* __restrict sums) {
  u32 kept = ~0u << larger(0, 23 - product.fraction_bits);
  if (product.d.format == F32) {
    for (int column = 0; column < GROUP; ++column) {
      float sum = toward_zero(totals[column]);
      sums[column] = sum != sum ? CANONICAL_NAN : bits_of(sum) & kept;
    }
  } else {
    for (int column = 0; column < GROUP; ++column) {
      float sum = toward_zero(totals[column]);
      bool is_inexact = __builtin_fabs(sum) < __builtin_fabs(totals[column]);
      u32 half = F16.narrow(as_float(bits_of(sum) | is_inexact));
      sums[column] = half == F16.sign() ? 0 : half;
    }
  }
}

void multiply_floats(const Product& product, const u32* a_bits, const u32* b_bits, u32* sums) {
  auto [m, n, k] = product.shape;
  Numbers a, b, c;
  a.fill(product.a.format, a_bits, m * k);
  b.fill(product.b.format, b_bits, k * n);
  for (int start = 0; start < k; start += product.fused_terms) {
    c.fill(product.d.format, sums, m * n);
    for (int column = 0; column < n; column += GROUP) {
      for (int row = 0; row < m; ++row) {
        double totals[GROUP];
        add_fused(product, a, row * k + start, b, start * n + column, c, row * n + column, totals);
        round_group(product, totals, sums + row * n + column);
      }
    }
  }
}

void convert(u32* elements, int count, Format from, Format to) {
  if (from == to) return;
  for (u32& element : std::span(elements, count))
    element = to.encode(from.widen(element), Rounding::NEAREST);
}

// wmma, with only one of c and d in float16.
void multiply_mixed(Product product, const u32* a, const u32* b, u32* sums) {
  int count = product.shape.m * product.shape.n;
  Format result = std::exchange(product.d.format, F32);
  convert(sums, count, product.c.format, F32);
  multiply_floats(product, a, b, sums);
  convert(sums, count, F32, result);
}

// An H100's mma has no fp8. It makes two float16 products, of the low halves of the registers and
// then of the high ones, and adds c to their sum as ordinary arithmetic does.
void multiply_as_halves(Product product, const u32* a, const u32* b, u32* sums) {
  auto [m, n, k] = product.shape;
  u32 a_halves[16 * 32], b_halves[32 * 8], dots[16 * 8] = {};
  for (int inner = 0; inner < k; ++inner) {
    int place = inner / 2 % 2 * (k / 2) + inner / 4 * 2 + inner % 2;
    for (int row = 0; row < m; ++row)
      a_halves[row * k + place] = F16.narrow(product.a.format.widen(a[row * k + inner]));
    for (int column = 0; column < n; ++column)
      b_halves[place * n + column] = F16.narrow(product.b.format.widen(b[inner * n + column]));
  }
  product.a.format = product.b.format = F16;
  multiply_floats(product, a_halves, b_halves, dots);
  for (int index = 0; index < m * n; ++index)
    sums[index] = bits_of(canonical(as_float(dots[index]) + as_float(sums[index])));
}

void multiply_integers(const Product& product, const u32* a_bits, const u32* b_bits, u32* sums) {
  auto [m, n, k] = product.shape;
  s32 a[MAX_A_ELEMENTS], b[MAX_B_ELEMENTS];
  for (int index = 0; index < m * k; ++index) a[index] = product.a.width.wrap(a_bits[index]);
  for (int index = 0; index < k * n; ++index) b[index] = product.b.width.wrap(b_bits[index]);
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; column += GROUP) {
      Integers dot = {};
      for (int inner = 0; inner < k; ++inner) {
        const Integers& group = *(const Integers*)(b + inner * n + column);
        dot += product.is_xor ? a[row * k + inner] ^ group : a[row * k + inner] * group;
      }
      for (int offset = 0; offset < GROUP; ++offset) {
        u32& sum = sums[row * n + column + offset];
        s64 exact = s64(s32(sum)) + dot[offset];
        sum = product.saturates ? Width(S32).saturate(exact) : exact;
      }
    }
  }
}

[[gnu::noinline]] void multiply_doubles(Shape shape, const u64* a, const u64* b, u64* sums) {
  auto [m, n, k] = shape;
  for (int row = 0; row < m; ++row)
    for (int inner = 0; inner < k; ++inner)
      for (int column = 0; column < n; ++column) {
        u64& sum = sums[row * n + column];
        double x = as_double(a[row * k + inner]), y = as_double(b[inner * n + column]);
        sum = bits_of(with_gpu_nan(__builtin_fma(x, y, as_double(sum)), x, as_double(sum), y));
      }
}

bool has_unset(const Step& step, int first, int count) {
  Mask lanes = 0;
  for (int source = first; source < first + count; ++source) lanes |= step.unset(source).lanes;
  return lanes;
}

}  // namespace

void Product::multiply(const u32* a, const u32* b, u32* sums) const {
  if (!d.is_float()) multiply_integers(*this, a, b, sums);
  else if (this->a.width.bits == 8 && fused_terms < shape.k) multiply_as_halves(*this, a, b, sums);
  else if (c.format != d.format) multiply_mixed(*this, a, b, sums);
  else multiply_floats(*this, a, b, sums);
}

void Product::multiply(const u64* a, const u64* b, u64* sums) const {
  RoundingScope scope(rounding);
  multiply_doubles(shape, a, b, sums);
}

void Product::count_flops(Statement& s) const {
  constexpr std::pair<Format, std::string_view> NAMES[] = {
      {F64, "f64"}, {TF32, "tf32"}, {F16, "f16"}, {BF16, "bf16"}, {E4M3, "fp8"}, {E5M2, "fp8"}};
  Type inputs{.name = a.width.bits == 8 ? "int8" : a.width.bits == 4 ? "int4" : "b1"};
  for (auto [format, name] : NAMES)
    if (a.format == format) inputs.name = name;
  s.count_tensor_flops(2 * shape.m * shape.n * shape.k, inputs);
}

void UnsetLines::add_factor(const Step& step, int first, Fragment fragment) {
  if (!has_unset(step, first, fragment.registers())) return;
  for (int index = 0; index < fragment.registers(); ++index) {
    Unset unset = step.unset(first + index);
    int line = fragment.place(index * fragment.per_register()).line;
    for (int lane : Lanes{unset.lanes})
      (fragment.lines_are_columns ? columns : rows)[line + lane / 4] = true;
    cause = cause | unset;
  }
}

void UnsetLines::mark_sums(Step& step, Fragment sums, int first_addend, Fragment addends) const {
  bool has_unset_addend = first_addend >= 0 && has_unset(step, first_addend, addends.registers());
  if (!cause.lanes && !has_unset_addend) return;
  const auto &lines = sums.lines_are_columns ? columns : rows,
             &positions = sums.lines_are_columns ? rows : columns;
  for (int index = 0; index < sums.registers(); ++index) {
    // A pair of halves counts as its first, which is the last to lie past an edge.
    int element = index * sums.per_register();
    Fragment::Place first = sums.place(element);
    Unset unset{0, cause.origin};
    for (int lane = 0; lane < WARP_SIZE && cause.lanes; ++lane)
      if (lines[first.line + lane / 4] || positions[first.position + lane % 4 * sums.run])
        unset.lanes |= lane_bit(lane);
    if (has_unset_addend)
      unset = unset | step.unset(first_addend + element / addends.per_register());
    if (unset.lanes) step.mark_unset(index, unset);
  }
}

}  // namespace ptx
