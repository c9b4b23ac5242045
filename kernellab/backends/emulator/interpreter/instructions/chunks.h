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

// Copies and wgmma see what threads stored in shared memory only through a proxy fence. Programs
// put it in the writer or in the reader, so any thread's will do.
inline void load_chunks(const Request& request, void* data, Unset* unset, int count) {
  load(request, data, unset, count);
  if (!request.lanes || !is_shared(request.addresses[first_lane(request.lanes)])) return;
  const Block& block = *request.step.warp->block;
  u32 fenced_before = std::max(block.cluster->proxy_fence_time, block.start_time);
  for (int piece : Lanes{request.lanes}) {
    u64 offset = request.addresses[piece] & SHARED_OFFSET_BITS;
    const Page& page = block.pages[offset >> PAGE_SHIFT];
    Event write = page.writes ? page.writes[offset % PAGE_BYTES >> page.cell_shift] : 0;
    if (write & ASYNCHRONOUS || time_of(write) < fenced_before) continue;
    Actor writer{machine->block_at(time_of(write)), agent_of(write), site_of(write),
                 "stores it, and no proxy fence lies between the two"};
    throw Finding{"missing proxy fence",
                  {actor(request.step, request.only_lane, "starts to read {}"), writer},
                  "Put fence.proxy.async between the store and the barrier that follows it.",
                  request.addresses[piece],
                  request.bytes};
  }
}

}  // namespace ptx
