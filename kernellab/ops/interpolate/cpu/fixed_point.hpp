// uint8 arithmetic: 16-bit weights, 32-bit sums, rounded and clamped to a byte after each axis.
// A 32-bit lane holds two taps, which x86 multiplies and adds in one instruction.
#pragma once
#include "window.hpp"

using Cached = unsigned char;
constexpr BlockShape kBlock = block_shape(Arithmetic::kFixedPoint, 1);
using Lane = unsigned;
using Lanes = kl::Vector<int>;
using Bytes = kl::Vector<unsigned char>;

// A lane's places are two 16-bit halves. Their top bits make vpshufb clear the byte there.
constexpr Lane kPlaceStep = 0x10001;

// As on x86, interleaving and packing stay within each 16 bytes, so one undoes the other.
#if defined(__AVX2__)
#define BINARY(name, Result, Operand, instruction)                  \
  KL_INLINE Result name(Operand a, Operand b) {                     \
    Result result;                                                  \
    asm(instruction " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b)); \
    return result;                                                  \
  }
BINARY(multiply_pairs, Lanes, Lanes, "vpmaddwd")
BINARY(interleave_low, Bytes, Bytes, "vpunpcklbw")
BINARY(interleave_high, Bytes, Bytes, "vpunpckhbw")
BINARY(clamp_to_shorts, Lanes, Lanes, "vpackssdw")
BINARY(clamp_shorts_to_bytes, Bytes, Lanes, "vpackuswb")
BINARY(shuffle_bytes, Lanes, Lanes, "vpshufb")
#undef BINARY

KL_INLINE Bytes clamp_to_bytes(const Lanes (&sums)[4]) {
  return clamp_shorts_to_bytes(clamp_to_shorts(sums[0], sums[1]),
                               clamp_to_shorts(sums[2], sums[3]));
}
#else
KL_INLINE Lanes multiply_pairs(Lanes pixels, Lanes weights) {
  return (pixels & 0xffff) * (weights << 16 >> 16) + (pixels >> 16) * (weights >> 16);
}
KL_INLINE Bytes interleave_low(Bytes a, Bytes b) {
  return Bytes{a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3],
               a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
}
KL_INLINE Bytes interleave_high(Bytes a, Bytes b) {
  return Bytes{a[8],  b[8],  a[9],  b[9],  a[10], b[10], a[11], b[11],
               a[12], b[12], a[13], b[13], a[14], b[14], a[15], b[15]};
}
KL_INLINE Bytes clamp_to_bytes(const Lanes (&sums)[4]) {
  Lanes clamped[4];
  for (int i = 0; i < 4; ++i) clamped[i] = sums[i] < 0 ? 0 : sums[i] > 255 ? 255 : sums[i];
  return kl::load<unsigned char>(reinterpret_cast<const int*>(clamped));
}
#endif

using Places = kl::Vector<Lane>;

#if defined(__AVX512VBMI__) || !defined(__AVX2__)
template <int> struct Window {
  Bytes window;

  KL_INLINE void load(const Element* source) { window = kl::load<Element>(source); }
  KL_INLINE Lanes pick(Places places) const {
    return Lanes(kl::shuffle(window, Bytes(places))) & 0x00ff00ff;
  }
};
#elif defined(__AVX512BW__) && defined(__AVX512VL__)
// With no shuffle of bytes across the register: first the word that holds a byte, then the byte.
template <int> struct Window {
  using Words = kl::Vector<unsigned short>;
  Words window;

  KL_INLINE void load(const Element* source) { window = Words(kl::load<Element>(source)); }
  KL_INLINE Lanes pick(Places places) const {
    constexpr unsigned a = 0x80028000, b = 0x80068004, c = 0x800a8008, d = 0x800e800c;
    constexpr Places low_bytes = {a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d};
    const Words words = kl::shuffle(window, Words(places >> 1));
    return shuffle_bytes(Lanes(words), Lanes(low_bytes | (places & kPlaceStep)));
  }
};
#else
// AVX2 shuffles bytes only within each half of a register, so both halves get the same 16.
template <int kVectors> struct Window {
  Lanes parts[kVectors];

  KL_INLINE void load(const Element* source) {
    const auto* sixteens = reinterpret_cast<const char (*)[16]>(source);
    for (int i = 0; i < kVectors; ++i)
      asm("vbroadcasti128 %1, %0" : "=x"(parts[i]) : "m"(sixteens[i]));
  }
  KL_INLINE Lanes pick(Places places) const {
    if constexpr (kVectors == 1) return shuffle_bytes(parts[0], Lanes(places));
    constexpr Lane kClearFrom16 = 0x70 * kPlaceStep;
    return shuffle_bytes(parts[0], Lanes(places + kClearFrom16)) |
           shuffle_bytes(parts[kVectors - 1], Lanes((places ^ 16 * kPlaceStep) + kClearFrom16));
  }
};
#endif

KL_INLINE Lanes add_step(Lanes sums, Lanes picked, Lanes weights) {
  return sums + multiply_pairs(picked, weights);
}

// Adds up the lanes that shared a target, and gives each row's bytes, one row after another.
KL_INLINE Bytes finish_block(Lanes (&sums)[kRows], int splits, int fraction_bits) {
  constexpr int kLanes = kBlock.lanes;
  kl::Vector<Lane> lanes, by_row;
  for (int lane = 0; lane < kLanes; ++lane)
    lanes[lane] = lane, by_row[lane] = lane % (kLanes / kRows) * kRows + lane / (kLanes / kRows);
  for (int distance = kLanes / 2; splits > 1; splits /= 2, distance /= 2)
    for (Lanes& sum : sums) sum += kl::shuffle(sum, lanes ^ distance);
  const Lanes shift = kl::splat(fraction_bits);
  for (Lanes& sum : sums) sum = (sum + (1 << fraction_bits >> 1)) >> shift;
  return Bytes(kl::shuffle(Lanes(clamp_to_bytes(sums)), by_row));
}

struct Blend {
  static constexpr int kLanes = kl::kVectorBytes, kMaxVectors = 1;
  const Count* offsets;
  const short* weights;
  Count count;
  int fraction_bits;

  Blend(const Taps& taps, Count target)
      : offsets(taps.offsets + taps.begin[target]),
        weights(static_cast<const short*>(taps.weights) + taps.begin[target]),
        count(taps.begin[target + 1] - taps.begin[target]),
        fraction_bits(taps.fraction_bits) {}

  KL_INLINE void across_rows(Cached (&results)[kRows], const Element* const* rows,
                             Count start) const {
    for (int row = 0; row < kRows; ++row) {
      int sum = 1 << fraction_bits >> 1;
      for (Count tap = 0; tap < count; ++tap) sum += rows[row][start + offsets[tap]] * weights[tap];
      results[row] = Cached(least(most(sum >> fraction_bits, 0), 255));
    }
  }

  template <int, class Access>
  KL_INLINE void vectors(Element* target, const Element* source, Access access) const {
    const Lanes half = kl::splat(1 << fraction_bits >> 1);
    Lanes sums[4] = {half, half, half, half};
    for (Count tap = 0; tap < count; tap += 2) {
      int pair;
      __builtin_memcpy(&pair, weights + tap, sizeof pair);
      const Bytes a = access.template load<Element>(source + offsets[tap]);
      const Bytes b = access.template load<Element>(source + offsets[tap + 1]);
      const Bytes low = interleave_low(a, b), high = interleave_high(a, b), zero{};
      const Bytes pixels[4] = {interleave_low(low, zero), interleave_high(low, zero),
                               interleave_low(high, zero), interleave_high(high, zero)};
      for (int i = 0; i < 4; ++i) sums[i] = add_step(sums[i], Lanes(pixels[i]), kl::splat(pair));
    }
    for (Lanes& sum : sums) sum >>= fraction_bits;
    access.store(target, clamp_to_bytes(sums));
  }
};
