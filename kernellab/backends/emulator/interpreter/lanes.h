// A warp's 32 lanes: sets of them, and the values that they hold.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace ptx {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

constexpr int WARP_SIZE = 32;

using Mask = u32;  // Bit n stands for lane n.
constexpr Mask ALL_LANES = ~Mask{0};

constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }
constexpr int first_lane(Mask lanes) { return std::countr_zero(lanes); }

// for (int lane : Lanes{mask}) visits the lanes of a mask in order.
struct Lanes {
  Mask rest;
  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  bool operator==(const Lanes&) const = default;
  int operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
};

// A register is 32 slots side by side, of 64 bits if it needs them and otherwise of 32. A predicate
// is 0 or 1. Writing a narrow value extends it by its sign, and reading one cuts the slot short.
template <class T> using Slot = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T> struct Source {
  const Slot<T>* __restrict slots;
  T operator[](int lane) const {
    if constexpr (std::is_floating_point_v<T>) return std::bit_cast<T>(slots[lane]);
    else return static_cast<T>(slots[lane]);
  }
};

template <class T> struct Destination {
  Slot<T>* __restrict slots;
  void set(int lane, T value) const {
    if constexpr (std::is_floating_point_v<T>) slots[lane] = std::bit_cast<Slot<T>>(value);
    else slots[lane] = static_cast<Slot<T>>(value);
  }
};

// The lanes in which a predicate is true.
inline Mask true_lanes(Source<bool> predicate) {
  Mask lanes = 0;
  for (int lane = 0; lane < WARP_SIZE; ++lane) lanes |= predicate.slots[lane] << lane;
  return lanes;
}

// The lanes of a value that nothing has set, such as a variable with no initialiser or a shuffle
// from a lane that has exited. That is harmless until the value is stored to global memory, forms
// an address or decides a branch.
struct Unset {
  Mask lanes = 0;
  u32 origin = 0;  // The core's record of where the value came from.

  Unset only(Mask kept) const { return {lanes & kept, origin}; }
  void assign(Mask written, Unset value) {
    lanes = (lanes & ~written) | (value.lanes & written);
    if (value.lanes & written) origin = value.origin;
  }
  Unset operator|(Unset other) const {
    return {lanes | other.lanes, lanes && origin ? origin : other.lanes ? other.origin : origin};
  }
};

}  // namespace ptx
