// Floating-point arithmetic. On every path a sum starts at zero and takes its taps in order of
// source with one multiply_add each, so its bits depend on neither layout nor threads.
#pragma once
#include "window.hpp"

using Cached = SUM;
constexpr BlockShape kBlock =
    block_shape(sizeof(Cached) == 8 ? Arithmetic::kDouble : Arithmetic::kFloat, sizeof(Element));
using Lane = UnsignedOf<sizeof(Cached)>::type;
using Lanes = kl::Vector<Cached>;
template <int kVectors> using Window = WindowOf<Cached, kBlock.lanes, kVectors>;

constexpr Lane kPlaceStep = 1;

KL_INLINE Lanes add_step(Lanes sums, Lanes picked, Lanes weights) {
  // A tap of weight zero must add nothing, even if it falls on inf or NaN.
  return kl::multiply_add(weights != 0 ? picked : Lanes{}, weights, sums);
}

struct Blend {
  static constexpr int kLanes = kl::kLanes<Cached>, kMaxVectors = 4;
  const Count* offsets;
  const Cached* weights;
  Count count;

  Blend(const Taps& taps, Count target)
      : offsets(taps.offsets + taps.begin[target]),
        weights(static_cast<const Cached*>(taps.weights) + taps.begin[target]),
        count(taps.begin[target + 1] - taps.begin[target]) {}

  // The same element, or narrow pixel, of each row.
  template <class V>
  KL_INLINE void across_rows(V (&sums)[kRows], const Element* const* rows, Count start) const {
    for (Count tap = 0; tap < count; ++tap) {
      const V weight = weights[tap] - V{};
      const Count offset = start + offsets[tap];
      for (int row = 0; row < kRows; ++row)
        sums[row] = kl::multiply_add(load_as<Cached, V>(rows[row] + offset), weight, sums[row]);
    }
  }

  template <int kVectors, class To, class From, class Access>
  KL_INLINE void vectors(To* target, const From* source, Access access) const {
    Lanes sums[kVectors] = {};
    for (Count tap = 0; tap < count; ++tap) {
      const Lanes weight = kl::splat(weights[tap]);
      const From* row = source + offsets[tap];
      for (int i = 0; i < kVectors; ++i)
        sums[i] = kl::multiply_add(access.template load<Cached>(row + i * kLanes), weight, sums[i]);
    }
    for (int i = 0; i < kVectors; ++i) access.store(target + i * kLanes, sums[i]);
  }
};
