// Bulk copies and wgmma move memory in chunks of 16 bytes, which a swizzle permutes.
#pragma once

#include "../running/memory.h"

namespace ptx {

constexpr u32 CHUNK_BYTES = 16;

// Permutes the chunks within each `span` bytes, by which 128 bytes of shared memory they are in.
// A span of one chunk leaves them as they are.
constexpr u64 swizzled(u64 address, u32 span, u32 base = 0) {
  return address ^ ((address / 128 - base) * CHUNK_BYTES & (span - 1));
}

// A request in which each of `pieces` stands for a piece of one transfer, and not for a lane.
inline Request request_of(Step& step, const Transfer& transfer, Operation operation,
                          const u64* addresses, Mask pieces, u32 bytes = CHUNK_BYTES) {
  Request request(step, operation, addresses, pieces, bytes);
  request.event = transfer.event;
  request.only_lane = transfer.lane;
  return request;
}

}  // namespace ptx
