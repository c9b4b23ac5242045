// One or two vectors of neighbouring source elements, from which a shuffle picks any lanes.
#pragma once
#include "plan.hpp"

template <int Bytes> struct UnsignedOf;
template <> struct UnsignedOf<1> {
  using type = unsigned char;
};
template <> struct UnsignedOf<2> {
  using type = unsigned short;
};
template <> struct UnsignedOf<4> {
  using type = unsigned;
};
template <> struct UnsignedOf<8> {
  using type = unsigned long long;
};

// One number of type Cached, or a vector of neighbours.
template <class Cached, class V> KL_INLINE V load_as(const Element* source) {
  if constexpr (kl::kIsSame<V, Cached>) return V(*source);
  else return kl::load<Cached, kl::kLanesOf<V>>(source);
}

template <class Lane, int kLanes, int kVectors> struct WindowOf {
  using Lanes = kl::Vector<Lane, kLanes>;
  Lanes low, high;

  template <class Element> KL_INLINE void load(const Element* source) {
    low = kl::load<Lane, kLanes>(source);
    if constexpr (kVectors == 2) high = kl::load<Lane, kLanes>(source + kLanes);
  }

  template <class Places> KL_INLINE Lanes pick(Places places) const {
    if constexpr (kVectors == 2) return kl::shuffle(low, high, places);
    else return kl::shuffle(low, places);
  }
};
