// What the bits of an address mean here.
//
// Every address carries a tag that names the array that it was derived from. An index that is too
// large therefore lands in nothing, and not in the next array.
#pragma once

#include "lanes.h"

namespace ptx {

// Global: the host's own address under a tag of 8 bits. An untagged one may reach any array.
constexpr u64 HOST_BITS = (u64{1} << 48) - 1;
inline u64 tagged(u64 host) { return host | ((host * 0x9e3779b97f4a7c15 >> 32) % 255 + 1) << 48; }

// Shared, in 32 bits: the offset that a GPU would use, a tag, and 1 + the rank of a block of the
// cluster, or 0 for the thread's own. Dynamic shared memory has tag 0.
constexpr u64 SHARED_WINDOW = u64{1} << 60;
constexpr u32 SHARED_TAG_SHIFT = 18, SHARED_TAGS = 64, RANK_SHIFT = 24;
constexpr u32 SHARED_OFFSET_BITS = (1 << SHARED_TAG_SHIFT) - 1, BELOW_RANK = (1 << RANK_SHIFT) - 1;
// The first bytes are the system's. Cooperative groups keep their large tiles' scratch space there.
constexpr u32 RESERVED_SHARED_BYTES = 1024, RESERVED_SCRATCH_START = 256;
inline bool is_shared(u64 address) {
  return (address + (u64{1} << 40)) >> 41 == SHARED_WINDOW >> 41;
}

// Local: where the frame starts on the thread's stack, an object, and an offset in the frame.
struct LocalAddress {
  static constexpr u64 WINDOW = u64{1} << 63;
  static constexpr u32 BIAS = 1 << 26, FRAME_ALIGNMENT = 32, MAX_OBJECTS = 1 << 19;
  u32 frame_start, object;
  s32 offset;

  u64 encode() const {
    return WINDOW | u64(frame_start / FRAME_ALIGNMENT) << 46 | u64(object) << 27 | (offset + BIAS);
  }
  static LocalAddress decode(u64 address) {
    return {u32(address >> 46 & 0xffff) * FRAME_ALIGNMENT, u32(address >> 27) % MAX_OBJECTS,
            s32(address % (2 * BIAS) - BIAS)};
  }
};
inline bool is_local(u64 address) { return address >> 62 == 2; }

}  // namespace ptx
