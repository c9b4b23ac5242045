// Compares each access with those that the shadow remembers, and words the finding.
#include <algorithm>

#include "../running/memory.h"

namespace ptx {

namespace {

// One lane's access.
struct Touch {
  const Request& request;
  const Window& window;
  int lane;

  Warp& warp() const { return *request.step.warp; }
  Event event() const { return request.event_of(lane); }
  bool follows(Event earlier) const { return is_ordered(earlier, warp(), request.actual(lane)); }
};

Actor actor_of(Event event, const Warp& warp, std::string deed) {
  u64 index = machine->block_at(time_of(event));
  u32 agent = agent_of(event);
  if (agent < first_other_agent())
    return {index, agent % (first_other_agent() / 2), site_of(event), deed};
  for (const Block* block : warp.block->cluster->blocks) {
    if (block->index != index) continue;
    const Agent& helper = block->agents[agent - first_other_agent()];
    return {helper.block, helper.thread, site_of(event), deed};
  }
  return {index, 0, site_of(event), deed};
}

void explain_early_touch(Finding& finding, const Touch& touch, Event earlier, bool was_read) {
  const Window& window = touch.window;
  bool is_wgmma = machine->module.syntax_at(site_of(earlier)).opcode == "wgmma";
  bool refills =
      touch.event() & ASYNCHRONOUS && touch.request.operation == Operation::WRITE && window.owner;
  finding.actors[1].deed =
      text("%s it, and may not have finished", is_wgmma   ? "starts a wgmma that reads"
                                               : was_read ? "starts a copy from"
                                                          : "starts a copy into");
  if (refills && (was_read || agent_of(earlier) >= first_other_agent())) {
    finding.kind = "stage refilled too early";
    finding.advice = "Wait until every reader has finished with the stage before you refill it.";
    return;
  }
  finding.kind = "asynchronous copy in flight";
  finding.advice =
      "The thread that starts it must wait for it (wait_group, or its mbarrier), and "
      "other threads need a barrier after that wait. __syncthreads() alone does not wait. If the "
      "copy is meant for a later turn, put a barrier before it.";
  if (!window.owner && !was_read)
    finding.advice =
        "The thread that starts it must run cp.async.bulk.wait_group, without .read: that waits "
        "only until the source has been read. Other threads need a barrier or a flag after it.";
}

void explain_race(Finding& finding, const Touch& touch, Event earlier) {
  Block& block = *touch.warp().block;
  auto [flag_read, flag_write] = block.last_flag;
  bool is_one_block = finding.actors[1].block == block.index;
  if (earlier & touch.event() & STRONG) {
    finding.advice = is_one_block
                         ? "Since Volta, volatile does not keep a warp in step: use __syncwarp()."
                         : "An atomic of block scope is not atomic to other blocks.";
  } else if (!((earlier | touch.event()) & STRONG) && flag_write &&
             time_of(flag_write) >= time_of(earlier)) {
    bool is_released = covers(block.observed, block, earlier);
    finding.actors.push_back(actor_of(flag_read, touch.warp(), "reads a flag in between"));
    finding.advice = is_released ? "The hand-over has no acquire: read the flag with acquire "
                                   "order, or put a fence after the read."
                                 : "The hand-over has no release that reaches the reader: put "
                                   "__threadfence() between the data "
                                   "and the flag, or write the flag with release order.";
  } else if (is_one_block) {
    finding.advice =
        "Put __syncthreads() between them (in one warp, __syncwarp()), or use an atomic.";
  } else if (touch.window.owner) {
    finding.advice =
        "Put cluster.sync() between them: __syncthreads() orders only one block, and a relaxed "
        "arrival only what a fence has released.";
  } else {
    finding.advice =
        "Blocks run in any order: use an atomic, a second launch, or __threadfence() "
        "before the atomic that announces the data.";
  }
}

[[noreturn]] void report(const Touch& touch, Event earlier, Operation operation) {
  const Request& request = touch.request;
  bool is_write = request.operation == Operation::WRITE;
  const char* verb = !(touch.event() & ASYNCHRONOUS) ? verb_for(request.operation)
                     : is_write                      ? "starts a copy into"
                                                     : "starts to read";
  Finding finding{"race",
                  {actor(request.step, request.actual(touch.lane), text("%s {}", verb)),
                   actor_of(earlier, touch.warp(),
                            text("%s it, and nothing orders the two", verb_for(operation)))},
                  "",
                  request.addresses[touch.lane],
                  request.bytes};
  if (earlier & ASYNCHRONOUS) {
    explain_early_touch(finding, touch, earlier, operation == Operation::READ);
  } else if (touch.event() & ASYNCHRONOUS && is_write && touch.window.owner &&
             operation == Operation::READ) {
    finding.kind = "stage refilled too early";
    finding.advice =
        "Put a barrier between the last read of the stage and the copy that refills it.";
    if (touch.window.owner != touch.warp().block)
      finding.advice +=
          " If the reader should have waited for this copy, its expect_tx names too few bytes: "
          "count those from other blocks too.";
  } else {
    explain_race(finding, touch, earlier);
  }
  touch.warp().block->suspicion.reset();
  throw finding;
}

// Strong accesses do not race with each other, if each is strong where the other runs.
bool are_both_strong(const Touch& touch, Event earlier) {
  Event now = touch.event();
  if (!(earlier & now & STRONG)) return false;
  bool is_one_warp = agent_of(earlier) / WARP_SIZE == touch.warp().index;
  if (!((earlier | now) & ATOMIC)) return !(touch.window.owner && is_one_warp);
  if (!((earlier | now) & BLOCK_SCOPED) || touch.window.owner) return true;
  return machine->block_at(time_of(earlier)) == touch.warp().block->index;
}

bool is_excused(const Touch& touch, Event earlier, Operation operation, const Touches* touches) {
  Event now = touch.event();
  const auto& sites = machine->module.sites;
  bool is_read = touch.request.operation == Operation::READ;
  // A plain read that only gives a compare-and-swap loop its first guess.
  if (is_read && earlier & ATOMIC && sites[site_of(now)].precedes_compare_and_swap) return true;
  if (operation == Operation::READ && now & ATOMIC &&
      sites[site_of(earlier)].precedes_compare_and_swap)
    return true;
  // The thread reads what it wrote itself, as did others.
  if (is_read && earlier & UNANIMOUS) {
    auto recent =
        touch.warp().recent_stores[site_of(earlier) % std::size(touch.warp().recent_stores)];
    if (recent.site == site_of(earlier) && recent.lanes & lane_bit(touch.lane)) return true;
  }
  // A flag or counter, which a thread that has seen its last value may read or reset plainly.
  if (!(earlier & STRONG) || now & STRONG) return false;
  Event seeing_write = touches->unseen_write ? 0 : touches->strong_write;
  for (Event later : {seeing_write, touches->reads[0], touches->reads[1]})
    if (later & STRONG && later != earlier && time_of(later) >= time_of(earlier) &&
        (later == touches->strong_write || operation != Operation::READ) && touch.follows(later))
      return true;
  return false;
}

// Returns true for a write that races, but harms nobody as it leaves the bytes as they were.
[[gnu::noinline]] bool judge(const Touch& touch, Event earlier, Operation operation,
                             const Touches* touches, const char* data) {
  const Window& window = touch.window;
  if (window.owner && time_of(earlier) < window.owner->start_time) return false;
  if (are_both_strong(touch, earlier) || touch.follows(earlier)) return false;
  if (is_excused(touch, earlier, operation, touches)) return false;
  const char* host = window.host + (touch.request.addresses[touch.lane] - window.start);
  if (data && !std::memcmp(host, data, touch.request.bytes)) return true;
  report(touch, earlier,
         operation == Operation::WRITE && earlier & ATOMIC ? Operation::ATOMIC : operation);
}

// The common case, on its own for speed: plain reads of what the block wrote from `first` until
// `end`, which is before its last barrier. Returns the lanes from the first that is not such a
// read.
Mask track_settled_reads(const Request& request, const Window& window, Mask lanes, Event first,
                         Event end) {
  const u64* const addresses = request.addresses;
  const Page* const pages = window.pages;
  const u64 to_offset = window.offset - window.start;
  const Event event = request.event, range = std::max(first, end) - first;
  const u32 bytes = request.bytes;
  for (; lanes; lanes &= lanes - 1) {
    int lane = first_lane(lanes);
    u64 offset = addresses[lane] + to_offset;
    const Page page = pages[offset >> PAGE_SHIFT];
    u32 cell = offset % PAGE_BYTES >> page.cell_shift, count = bytes >> page.cell_shift;
    if (!page.touches || !count) return lanes;
    do {
      Touches& touches = page.touches[cell];
      if (page.writes[cell] - first >= range || touches.strong_write) return lanes;
      touches
          .reads[touches.reads[0] >= end && agent_of(touches.reads[0]) != agent_of(event + lane)] =
          event + lane;
    } while (++cell, --count);
  }
  return 0;
}

template <Operation operation>
Mask track_each(const Request& request, const Window& window, Mask lanes, const char* data) {
  constexpr bool is_read = operation == Operation::READ;
  Block& block = *request.step.warp->block;
  // Events in this range are the block's own and lie before its last barrier, or are stale.
  const Event low = window.owner == &block && !block.is_visited ? 0 : event_at(block.turn_time);
  const Event range = std::max(event_at(block.barrier_time), low) - low;
  const Event stale = window.owner ? event_at(window.owner->start_time) : 0;
  const u32 bytes = request.bytes, shift = std::countr_zero(bytes);
  const bool is_strong = request.event & STRONG, needs_touches = is_read || is_strong;
  const u64 to_offset = window.offset - window.start;
  Mask unwritten = 0;
  if (is_read && !is_strong && request.only_lane < 0)
    lanes =
        track_settled_reads(request, window, lanes, std::max({low, stale, Event{1}}), low + range);
  for (int lane : Lanes{lanes}) {
    u64 offset = request.addresses[lane] + to_offset;
    Page& page = window.pages[offset >> PAGE_SHIFT];
    if (!page.writes || shift < page.cell_shift || (needs_touches && !page.touches)) [[unlikely]]
      (window.owner ? machine->shared_shadow : machine->global_shadow)
          .prepare(page, shift, needs_touches);
    Event now = request.event_of(lane);
    const char* own = operation == Operation::WRITE ? data + lane * bytes : nullptr;
    auto is_settled = [&](Event earlier) {
      return earlier - low < range || !earlier ||
             (!((earlier ^ now) & (ASYNCHRONOUS | (MAX_AGENTS - 1))) && s64(earlier) >= s64(low));
    };
    u32 first = offset % PAGE_BYTES >> page.cell_shift;
    for (u32 cell = first; cell < first + (bytes >> page.cell_shift); ++cell) {
      Event& write = page.writes[cell];
      Touches* touches = is_read || page.touches ? page.touches + cell : nullptr;
      auto check = [&](Event earlier, Operation kind) {
        return !is_settled(earlier) && judge({request, window, lane}, earlier, kind, touches, own);
      };
      bool is_unanimous = check(write, Operation::WRITE);
      if (touches) {
        check(touches->strong_write, Operation::WRITE);
        if (!is_strong) check(touches->unseen_write, Operation::WRITE);
      }
      if (is_read) {
        if ((write & ~ASYNCHRONOUS) < stale && touches->strong_write < stale)
          unwritten |= lane_bit(lane);
        Event earliest = touches->reads[0];
        touches->reads[!is_settled(earliest) && (earliest & ~ASYNCHRONOUS) >= stale] = now;
      } else if (touches) {
        check(touches->reads[0], Operation::READ);
        check(touches->reads[1], Operation::READ);
      }
      if (is_strong && operation != Operation::WRITE && touches->strong_write > stale)
        block.last_flag = {now, touches->strong_write};
      if (is_read) continue;
      if (is_strong) {
        Event& unseen = touches->unseen_write;
        Touch touch{request, window, lane};
        // A block's last is kept, as the likeliest to have missed the block's release.
        bool is_from_last_turn = time_of(touches->strong_write) < block.turn_time;
        if (!request.semantics.is_blind) unseen = 0;
        else if (unseen <= stale || touch.follows(unseen) ||
                 (is_from_last_turn && !touch.follows(touches->strong_write)))
          unseen = touches->strong_write;
        touches->strong_write = now;
      } else {
        write = now | (is_unanimous ? UNANIMOUS : 0);
        if (touches) *touches = {};
      }
    }
    if (operation != Operation::WRITE) continue;
    char* host = window.host + (request.addresses[lane] - window.start);
    bytes == 4    ? std::memcpy(host, own, 4)
    : bytes == 16 ? std::memcpy(host, own, 16)
                  : std::memcpy(host, own, bytes);
  }
  return unwritten;
}

}  // namespace

Mask track(const Request& request, const Window& window, Mask lanes, const char* data) {
  switch (request.operation) {
    case Operation::READ: return track_each<Operation::READ>(request, window, lanes, data);
    case Operation::WRITE: return track_each<Operation::WRITE>(request, window, lanes, data);
    default: return track_each<Operation::ATOMIC>(request, window, lanes, data);
  }
}

bool is_written(const Block& block, u64 offset) {
  if (offset < RESERVED_SHARED_BYTES) return true;
  const Page& page = block.pages[offset >> PAGE_SHIFT];
  u32 cell = offset % PAGE_BYTES >> page.cell_shift;
  return (page.writes && time_of(page.writes[cell]) >= block.start_time) ||
         (page.touches && time_of(page.touches[cell].strong_write) >= block.start_time);
}

bool has_read(const Block& block, u64 offset, u32 thread) {
  const Page& page = block.pages[offset >> PAGE_SHIFT];
  if (!page.touches) return false;
  return std::ranges::any_of(
      page.touches[offset % PAGE_BYTES >> page.cell_shift].reads,
      [&](Event read) { return agent_of(read) == thread && time_of(read) >= block.start_time; });
}

}  // namespace ptx
