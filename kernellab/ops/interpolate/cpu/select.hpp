// The arithmetic of the nearest modes: none. Elements are moved as bits.
#pragma once
#include "window.hpp"

using Cached = Element;
constexpr BlockShape kBlock = block_shape(Arithmetic::kSelect, sizeof(Element));
using Lane = UnsignedOf<kBlock.lane_bytes>::type;
using Lanes = kl::Vector<Lane, kBlock.lanes>;
template <int kVectors> using Window = WindowOf<Lane, kBlock.lanes, kVectors>;

struct Blend {
  static constexpr int kLanes = kl::kLanes<Element>, kMaxVectors = 4;
  Count offset;

  Blend(const Taps& taps, Count target) : offset(taps.offsets[target]) {}

  template <class V>
  KL_INLINE void across_rows(V (&picked)[kRows], const Element* const* rows, Count start) const {
    for (int row = 0; row < kRows; ++row)
      picked[row] = load_as<Cached, V>(rows[row] + start + offset);
  }

  template <int kVectors, class Access>
  KL_INLINE void vectors(Element* target, const Element* source, Access access) const {
    for (int i = 0; i < kVectors * kLanes; i += kLanes)
      access.store(target + i, access.template load<Element>(source + offset + i));
  }
};
