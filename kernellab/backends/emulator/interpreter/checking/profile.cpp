#include <algorithm>

#include "../running/memory.h"

namespace ptx {

namespace {

constexpr u32 SECTOR_BYTES = 32, LINE_BYTES = 128, BANK_COUNT = 32, BANK_BYTES = 4;

// The distinct values of address / unit among `lanes`.
u32 distinct(const u64* addresses, Mask lanes, u32 unit, u64* values) {
  u32 count = 0, shift = std::countr_zero(unit);
  for (int lane : Lanes{lanes}) values[count++] = addresses[lane] >> shift;
  if (!std::is_sorted(values, values + count)) std::sort(values, values + count);
  return std::unique(values, values + count) - values;
}

bool pairs_agree(const u64* addresses, Mask lanes, u32 distance) {
  for (int lane : Lanes{lanes})
    if (lanes & lane_bit(lane ^ distance) && addresses[lane] != addresses[lane ^ distance])
      return false;
  return true;
}

// The banks deliver 128 bytes at a time, so wide accesses go by half or quarter warps, and lanes
// conflict only within those. Twice as many lanes go together if they read in pairs.
void count_shared(const u64* addresses, Mask lanes, SiteCounts& counts) {
  u32 unit = std::max<u32>(counts.width, BANK_BYTES), groups = BANK_COUNT * BANK_BYTES / unit;
  u32 together = groups;
  if (together < WARP_SIZE && counts.operation == Operation::READ &&
      (pairs_agree(addresses, lanes, 1) || pairs_agree(addresses, lanes, 2)))
    together *= 2;
  for (u32 first = 0; first < WARP_SIZE; first += together) {
    u64 values[WARP_SIZE];
    u32 depth[BANK_COUNT] = {}, deepest = 0;
    for (u32 n = distinct(addresses, lanes & Mask((u64{1} << together) - 1) << first, unit, values);
         n--;)
      deepest = std::max(deepest, ++depth[values[n] % groups]);
    counts.wavefronts += deepest;
    counts.conflicts += deepest - (deepest > 0);
  }
}

// The stacks of a warp's lanes are interleaved word by word.
void count_local(const u64* addresses, Mask lanes, SiteCounts& counts) {
  u64 words[WARP_SIZE], values[WARP_SIZE];
  for (int lane : Lanes{lanes})
    words[lane] =
        (LocalAddress::decode(addresses[lane]).offset / BANK_BYTES * WARP_SIZE + lane) * BANK_BYTES;
  u32 rows = std::max<u32>(counts.width / BANK_BYTES, 1);
  counts.sectors += distinct(words, lanes, SECTOR_BYTES, values) * rows;
  counts.wavefronts += distinct(words, lanes, LINE_BYTES, values) * rows;
}

}  // namespace

void Profile::count_global(const u64* addresses, Mask lanes, SiteCounts& counts) {
  u64 values[WARP_SIZE];
  counts.wavefronts += distinct(addresses, lanes, LINE_BYTES, values);
  u32 sectors = distinct(addresses, lanes, SECTOR_BYTES, values);
  counts.sectors += sectors;
  for (u32 n = 0; n < sectors; ++n) {
    u64 &bits = touched[counts.operation != Operation::READ][values[n] / 64],
        bit = u64{1} << values[n] % 64;
    counts.new_sectors += !(bits & bit);
    bits |= bit;
  }
}

void Profile::count_atomics(const Request& request, Mask lanes, u32 index) {
  SiteCounts& counts = sites[index];
  u64 block = request.step.warp->block->index;
  for (int lane : Lanes{lanes}) {
    Contention& crowd = contention[index][request.addresses[lane]];
    if (counts.space == Space::SHARED && crowd.last_block != block) crowd = {};
    crowd.blocks += !crowd.atomics++ || crowd.last_block != block;
    crowd.last_block = block;
    if (crowd.atomics > counts.hottest)
      counts.hottest = crowd.atomics, counts.hottest_blocks = crowd.blocks;
  }
}

void Profile::add_to_trace(const Request& request, Mask lanes) {
  const Warp& warp = *request.step.warp;
  u32 block = warp.block->index, number = request_count++;
  for (int lane : Lanes{lanes}) {
    if (trace.size() == trace_limit) {
      // Half a block shows half a picture, so it stays only if there is nothing else.
      while (machine->blocks_run > 1 && !trace.empty() && trace.back().block == block)
        trace.pop_back();
      trace_limit = 0;
      return;
    }
    trace.push_back({request.addresses[lane], block, number, site_of(request.event),
                     warp.block->barriers_passed,
                     u16(warp.index * WARP_SIZE + request.actual(lane)), u8(request.bytes),
                     request.operation});
  }
}

void Profile::record(const Request& request, Mask lanes, Space space) {
  if (space == Space::CONSTANT || request.is_repeat) return;
  // Bulk copies and wgmma reach shared memory by paths of their own, which have no conflicts.
  if (space == Space::SHARED && request.only_lane >= 0) {
    if (trace_limit) add_to_trace(request, lanes);
    return;
  }
  const u64* addresses = request.addresses;
  u32 site = site_of(request.event);
  u64 key = u64(site) << 16 | request.bytes << 8 | u32(request.operation) << 4 | u32(space);
  auto [entry, is_new] = site_indices.try_emplace(key, sites.size());
  if (is_new) {
    sites.push_back({.address = addresses[first_lane(lanes)],
                     .site = site,
                     .operation = request.operation,
                     .space = space,
                     .width = u8(request.bytes)});
    contention.emplace_back();
  }
  SiteCounts& counts = sites[entry->second];
  u64 values[WARP_SIZE];
  u32 lane_count = std::popcount(lanes);
  accesses += lane_count;
  counts.requests += 1;
  counts.lanes += lane_count;
  counts.used_bytes +=
      request.bytes *
      (space == Space::LOCAL ? lane_count : distinct(addresses, lanes, request.bytes, values));
  if (space == Space::LOCAL) return count_local(addresses, lanes, counts);
  space == Space::SHARED ? count_shared(addresses, lanes, counts)
                         : count_global(addresses, lanes, counts);
  if (request.operation == Operation::ATOMIC) count_atomics(request, lanes, entry->second);
  if (trace_limit) add_to_trace(request, lanes);
}

}  // namespace ptx
