// mbarriers: arrivals, transaction bytes and phases.
//
// A phase ends only when someone next looks at the barrier or arrives on it. Copies finish at once
// here, and this way all that a thread starts together count towards the same phase.
#include <algorithm>

#include "calls.h"

namespace ptx {

namespace {

constexpr u32 MAX_COUNT = (1 << 20) - 1;

struct Found {
  Mbarrier& barrier;
  Block& owner;
};

Found find_mbarrier(Step& step, int lane, u64 address) {
  u64 addresses[WARP_SIZE];
  addresses[lane] = address;
  Request request(step, Operation::READ, addresses, lane_bit(lane), sizeof(u64),
                  {.is_strong = true});
  Window window = find_window(request, lane);
  if (!window.owner) step.fault(lane, "uses an mbarrier that is not in shared memory");
  auto found = window.owner->mbarriers.find(address & SHARED_OFFSET_BITS);
  if (found == window.owner->mbarriers.end())
    throw Finding{"uninitialised mbarrier",
                  {actor(step, lane, "uses {} as an mbarrier, but nothing has initialised it")},
                  "Run mbarrier.init in one thread, and then a barrier, before any thread uses it.",
                  address,
                  sizeof(u64)};
  track(request, window, lane_bit(lane), nullptr);
  return {found->second, *window.owner};
}

// Calls `visit` for each mbarrier that source 0 names, with the lanes that name it.
template <class Visit> void for_each_mbarrier(Step& step, Visit visit) {
  Source<u64> addresses = step.source<u64>(0);
  for (Mask rest = step.active, same; rest; rest &= ~same) {
    int first = first_lane(rest);
    same = 0;
    for (int lane : Lanes{rest}) same |= Mask(addresses[lane] == addresses[first]) << lane;
    auto [barrier, owner] = find_mbarrier(step, first, addresses[first]);
    visit(barrier, owner, same);
  }
}

void end_phase_if_done(Mbarrier& barrier) {
  if (barrier.pending || barrier.delivered_bytes < barrier.expected_bytes) return;
  if (barrier.delivered_bytes > barrier.expected_bytes) throw wrong_count(barrier);
  ++barrier.phase;
  barrier.pending = barrier.count;
  barrier.expected_bytes = barrier.delivered_bytes = 0;
  barrier.completed = barrier.arriving;
}

// Returns the state that a wait takes: the phase, and above it the arrivals that were pending.
u64 arrive(Step& step, int lane, Mbarrier& barrier, u32 count) {
  if (!barrier.pending) throw wrong_count(barrier);
  if (count > barrier.pending)
    step.fault(lane, text("arrives %u times on an mbarrier that waits for only %u more", count,
                          barrier.pending)
                         .c_str());
  u64 state = u64(barrier.pending) << 32 | barrier.phase;
  barrier.pending -= count;
  if (!barrier.expected_bytes) barrier.expecter = actor(step, lane, "");
  machine->has_signalled = true;
  return state;
}

void expect(Step& step, int lane, Mbarrier& barrier, u32 bytes) {
  if (bytes > MAX_COUNT)
    step.fault(
        lane,
        text("expects %u bytes, but an mbarrier counts only to %u", bytes, MAX_COUNT).c_str());
  barrier.expected_bytes += bytes;
  barrier.expecter = actor(step, lane, "");
  barrier.takes_copies = true;
}

void learn(Known& into, u64 block, u32 agent) {
  Known news = std::make_shared<Knowledge>(Knowledge{block});
  news->learn(agent, machine->tick());
  absorb(into, news, block);
}

void take_qualifiers(Statement& s) {
  take_semantics(s, true);
  if (!s.take("b64")) throw Mismatch{};
}

void decode_init(Statement& s) {
  bool is_init = s.take("init");
  if (!is_init && !s.take("inval")) return;
  take_qualifiers(s);
  s.read_address(0, s.take_space());
  if (!is_init) {
    return s.emit([](Step& step) {
      for_each_mbarrier(step, [&](Mbarrier&, Block& owner, Mask lanes) {
        owner.mbarriers.erase(step.source<u64>(0)[first_lane(lanes)] & SHARED_OFFSET_BITS);
      });
    });
  }
  s.read<u32>(1);
  s.emit([](Step& step) {
    u64 opaque[WARP_SIZE] = {};
    step.store(step.source<u64>(0).slots, step.active, sizeof(u64), opaque, {});
    for (int lane : Lanes{step.active}) {
      u64 address = step.source<u64>(0)[lane];
      u32 count = step.source<u32>(1)[lane];
      if (!is_shared(address))
        step.fault(lane, "initialises an mbarrier that is not in shared memory");
      if (!count || count > MAX_COUNT)
        step.fault(lane, text("initialises an mbarrier for %u arrivals", count).c_str());
      Mbarrier& barrier = step.warp->block->mbarriers[address & SHARED_OFFSET_BITS];
      barrier = {.agent = barrier.agent, .count = count, .pending = count};
    }
  });
}

void decode_arrive(Statement& s) {
  int drops = s.take_one_of({"arrive", "arrive_drop"});
  if (drops < 0) return;
  bool expects = s.take("expect_tx");
  s.take("noComplete");
  take_qualifiers(s);
  s.write<u64>(0);
  s.read_address(1, s.take_space());
  s.operand_count() > 2 ? s.read<u32>(2) : s.read_constant(1, Type::of<u32>());
  s.emit([=](Step& step) {
    for_each_mbarrier(step, [&](Mbarrier& barrier, Block& owner, Mask lanes) {
      end_phase_if_done(barrier);
      absorb(barrier.arriving, view_of(*step.warp, lanes), owner.index);
      for (int lane : Lanes{lanes}) {
        u32 operand = step.source<u32>(1)[lane], count = expects ? 1 : operand;
        end_phase_if_done(barrier);
        if (expects && barrier.pending) expect(step, lane, barrier, operand);
        step.destination<u64>(0).set(lane, arrive(step, lane, barrier, count));
        if (drops) barrier.count -= count;
      }
    });
  });
}

void decode_transactions(Statement& s) {
  int completes = s.take_one_of({"expect_tx", "complete_tx"});
  if (completes < 0) return;
  take_qualifiers(s);
  s.read_address(0, s.take_space());
  s.read<u32>(1);
  s.emit([=](Step& step) {
    for_each_mbarrier(step, [&](Mbarrier& barrier, Block&, Mask lanes) {
      if (!completes) end_phase_if_done(barrier);
      for (int lane : Lanes{lanes}) {
        u32 bytes = step.source<u32>(1)[lane];
        if (completes) step.deliver(step.begin_transfer(lane, step.source<u64>(0)[lane]), bytes);
        else expect(step, lane, barrier, bytes);
      }
    });
  });
}

void note_passed(Step& step, Mbarrier& barrier, Mask lanes) {
  barrier.waits.resize(machine->warps_per_block);
  Mbarrier::Wait& last = barrier.waits[step.warp->index];
  u32 site = site_of(step);
  bool is_same = last.site == site && last.phase == barrier.phase;
  last = {site, barrier.phase, is_same ? last.lanes | lanes : lanes, is_same && last.lanes & lanes};
}

void decode_wait(Statement& s) {
  if (s.take_one_of({"test_wait", "try_wait"}) < 0) return;
  bool by_parity = s.take("parity");
  take_qualifiers(s);
  s.write<bool>(0);
  s.read_address(1, s.take_space());
  s.read<u32>(2);
  s.emit([=](Step& step) {
    Warp& warp = *step.warp;
    for_each_mbarrier(step, [&](Mbarrier& barrier, Block&, Mask lanes) {
      end_phase_if_done(barrier);
      Mask passed = 0;
      for (int lane : Lanes{lanes}) {
        u32 awaited = step.source<u32>(1)[lane];
        bool is_over = by_parity ? (awaited ^ barrier.phase) & 1 : awaited != barrier.phase;
        step.destination<bool>(0).set(lane, is_over);
        passed |= Mask(is_over) << lane;
      }
      if (passed) acquire(warp, passed, barrier.completed), note_passed(step, barrier, passed);
      if (passed == lanes) return;
      int lane = first_lane(lanes & ~passed);
      warp.failed_wait = {u32(step.source<u64>(0)[lane] & SHARED_OFFSET_BITS), site_of(step), lane};
      spin(warp);
    });
  });
}

void decode_pending_count(Statement& s) {
  if (s.take("pending_count") && s.take("b64")) s.map([](u64 state) { return u32(state >> 32); });
}

void decode_copies_arrive(Statement& s) {
  if (!s.take("async") || !s.take("mbarrier") || !s.take("arrive")) return;
  bool counts = s.take("noinc");
  take_qualifiers(s);
  s.read_address(0, s.take_space());
  s.emit([=](Step& step) {
    for_each_mbarrier(step, [&](Mbarrier& barrier, Block& owner, Mask lanes) {
      end_phase_if_done(barrier);
      Known copies = std::make_shared<Knowledge>(Knowledge{step.warp->block->index});
      u32 now = machine->tick();
      for (int lane : Lanes{lanes})
        copies->learn(copy_agent(step.warp->index * WARP_SIZE + lane), now);
      absorb(barrier.arriving, copies, owner.index);
      barrier.takes_copies = true;
      for (int lane : Lanes{counts ? lanes : 0})
        end_phase_if_done(barrier), arrive(step, lane, barrier, 1);
    });
  });
}

const Family mbarriers{{"mbarrier", decode_init},          {"mbarrier", decode_arrive},
                       {"mbarrier", decode_transactions},  {"mbarrier", decode_wait},
                       {"mbarrier", decode_pending_count}, {"cp", decode_copies_arrive}};

}  // namespace

Transfer Step::begin_transfer(int lane, u64 mbarrier) {
  auto [barrier, owner] = find_mbarrier(*this, lane, mbarrier);
  Block& own = *warp->block;
  if (!barrier.agent) barrier.agent = add_agent(*this, owner);
  owner.agents[barrier.agent - first_other_agent()] = {own.index, warp->index * WARP_SIZE + lane};
  barrier.takes_copies = true;
  // The work belongs to the block that will wait for it.
  if (&owner != &own) machine->attribute_time_to(owner.index);
  Event event = ASYNCHRONOUS | event_at(machine->clock, site_of(*this), barrier.agent);
  if (&owner != &own) machine->attribute_time_to(own.index), own.turn_time = machine->clock;
  return {lane, event, mbarrier};
}

void Step::deliver(const Transfer& transfer, u32 bytes) {
  auto [barrier, owner] = find_mbarrier(*this, transfer.lane, transfer.mbarrier);
  barrier.delivered_bytes += bytes;
  barrier.copier = actor(*this, transfer.lane, "");
  learn(barrier.arriving, owner.index, barrier.agent);
  machine->has_signalled = true;
}

}  // namespace ptx
