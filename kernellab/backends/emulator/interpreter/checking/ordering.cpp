#include <algorithm>

#include "../running/machine.h"

namespace ptx {

namespace {

constexpr size_t MAX_KNOWN_GROUPS = 2 * WARP_SIZE;

const Link* join(const Link* a, const Link* b) {
  if (!a || !b || a == b) return a ? a : b;
  if (a->left == b || a->right == b) return a;
  if (b->left == a || b->right == a) return b;
  return &machine->links.emplace_back(Link{std::max(a->time, b->time), nullptr, a, b});
}

void merge_clocks(Knowledge& into, const Knowledge& from) {
  into.threads_before = std::max(into.threads_before, from.threads_before);
  size_t count = from.before.size();
  if (into.before.size() < count) into.before.resize(count);
  u32* __restrict ours = into.before.data();
  const u32* __restrict theirs = from.before.data();
  for (size_t n = 0; n < count; ++n) ours[n] = std::max(ours[n], theirs[n]);
}

void add(Knowledge& into, const Known& from) {
  if (!from) return;
  if (from->block == into.block) {
    merge_clocks(into, *from);
    into.elsewhere = join(into.elsewhere, from->elsewhere);
    return;
  }
  if (!from->as_link)
    from->as_link =
        &machine->links.emplace_back(Link{machine->clock, from, from->elsewhere, nullptr});
  into.elsewhere = join(into.elsewhere, from->as_link);
}

Known nothing_of(u64 block) { return std::make_shared<Knowledge>(Knowledge{block}); }

// A lane's wait for its own copies reaches other lanes only when they meet.
void tell_of_copies(Warp& warp, Mask lanes) {
  Mask untold = warp.untold_copies & lanes;
  if (!untold) return;
  warp.untold_copies &= ~untold;
  Known copies = nothing_of(warp.block->index);
  copies->learn(copy_agent(warp.index * WARP_SIZE + WARP_SIZE - 1), 0);
  for (int lane : Lanes{untold})
    copies->learn(copy_agent(warp.index * WARP_SIZE + lane), warp.copied_before[lane]);
  acquire(warp, lanes, copies);
}

Reach distance(const Block& block, u64 other) {
  if (other == block.index) return Reach::BLOCK;
  return machine->cluster_of(other) == block.cluster->index ? Reach::CLUSTER : Reach::DEVICE;
}

}  // namespace

bool LinkSearch::covers(const Link* from, u64 block, Event event) {
  if (from != root) {
    *this = {};
    root = from;
    frontier.push({root->time, root});
  }
  auto is_found = [&] {
    auto known = found.find(block);
    return known != found.end() && known->second.covers(event);
  };
  while (!is_found()) {
    if (frontier.empty() || frontier.top().first < time_of(event)) return false;
    const Link& link = *frontier.top().second;
    frontier.pop();
    if (link.known) merge_clocks(found[link.known->block], *link.known);
    for (const Link* next : {link.left, link.right})
      if (next && seen.insert(next).second) frontier.push({next->time, next});
  }
  return true;
}

void absorb(Known& into, const Known& from, u64 block) {
  if (!from || into == from) return;
  if (!into && from->block == block) {
    into = from;
    return;
  }
  if (!into || into->block != block || into.use_count() > 1) {
    Known old = std::exchange(into, nothing_of(block));
    add(*into, old);
  }
  add(*into, from);
}

Known view_of(Warp& warp, Mask lanes) {
  tell_of_copies(warp, lanes);
  Known view = nothing_of(warp.block->index);
  view->threads_before = warp.block->barrier_time;
  view->before.resize((warp.index + 1) * WARP_SIZE);
  u32* before = &view->before[warp.index * WARP_SIZE];
  std::fill_n(before, WARP_SIZE, warp.met_time);
  for (int lane : Lanes{lanes})
    for (int other = 0; other < WARP_SIZE; ++other)
      before[other] = std::max(before[other], warp.met[lane][other]);
  u32 now = machine->tick();
  for (int lane : Lanes{lanes}) before[lane] = now;
  add(*view, warp.block->known);
  for (auto& [group, known] : warp.known)
    if (group & lanes) add(*view, known);
  return view;
}

void acquire(Warp& warp, Mask lanes, const Known& known) {
  if (!known) return;
  u64 block = warp.block->index;
  auto group = std::ranges::find(warp.known, lanes, &std::pair<Mask, Known>::first);
  absorb(group == warp.known.end() ? warp.known.emplace_back(lanes, nullptr).second : group->second,
         known, block);
  if (warp.known.size() <= MAX_KNOWN_GROUPS) return;
  for (auto& [members, old] : std::exchange(warp.known, {}))
    for (int lane : Lanes{members}) acquire(warp, lane_bit(lane), old);
}

void meet(Warp& warp, Mask lanes) {
  u32 now = machine->tick();
  tell_of_copies(warp, lanes);
  if (std::ranges::any_of(warp.known,
                          [&](auto& group) { return group.first & lanes && ~group.first & lanes; }))
    for (auto& [members, known] : std::exchange(warp.known, {}))
      acquire(warp, members & lanes ? members | lanes : members, known);
  if (lanes == warp.alive) {
    warp.met_time = now;
    return;
  }
  u32 joined[WARP_SIZE] = {};
  for (int lane : Lanes{lanes})
    for (int other = 0; other < WARP_SIZE; ++other)
      joined[other] = std::max(joined[other], warp.met[lane][other]);
  for (int lane : Lanes{lanes}) joined[lane] = now;
  for (int lane : Lanes{lanes}) std::memcpy(warp.met[lane], joined, sizeof joined);
}

void meet(Block& block) {
  block.barrier_time = machine->tick();
  for (Warp& warp : block.warps) {
    tell_of_copies(warp, ALL_LANES);
    for (auto& [lanes, known] : warp.known) absorb(block.known, known, block.index);
    warp.known.clear();
  }
}

void fence(Warp& warp, Mask lanes, Reach reach) {
  Block& block = *warp.block;
  acquire(warp, lanes, block.observed);
  absorb(block.fenced[int(reach)], view_of(warp, lanes), block.index);
}

// A write with no release of its own hands over what it is ordered after, if a fence has seen that.
// The fence may be another thread's, as in `__threadfence(); __syncthreads(); if (!t) atomicAdd()`.
Flag released_by(Warp& warp, Mask lanes, Semantics semantics) {
  Flag released;
  Block& block = *warp.block;
  for (int reach = 0; reach < REACHES; ++reach) {
    if (!block.fenced[reach]) continue;
    const Knowledge& fenced = *block.fenced[reach];
    Known view = view_of(warp, lanes);
    view->before.resize(std::max(view->before.size(), fenced.before.size()));
    for (size_t agent = 0; agent < view->before.size(); ++agent) {
      bool is_thread = agent < first_other_agent() / 2;
      u32 seen = std::max(view->before[agent], is_thread ? view->threads_before : 0);
      view->before[agent] = agent < fenced.before.size() ? std::min(seen, fenced.before[agent]) : 0;
    }
    view->threads_before = std::min(view->threads_before, fenced.threads_before);
    absorb(released.by_reach[std::min(reach, int(semantics.reach))], view, block.index);
  }
  if (semantics.releases) released.by_reach[int(semantics.reach)] = view_of(warp, lanes);
  return released;
}

void release_through(Flag& flag, const Flag& released, const Block& block) {
  for (int reach = 0; reach < REACHES; ++reach)
    absorb(flag.by_reach[reach], released.by_reach[reach], block.index);
}

void acquire_through(const Flag& flag, Warp& warp, Mask lanes, Semantics semantics) {
  Block& block = *warp.block;
  for (int reach = 0; reach < REACHES; ++reach) {
    const Known& known = flag.by_reach[reach];
    if (!known || distance(block, known->block) > Reach(reach)) continue;
    if (semantics.acquires && distance(block, known->block) <= semantics.reach)
      acquire(warp, lanes, known);
    else absorb(block.observed, known, block.index);
  }
}

bool covers(const Known& known, Block& asker, Event event) {
  if (!known) return false;
  u64 block = machine->block_at(time_of(event));
  if (block == known->block && known->covers(event)) return true;
  return known->elsewhere && asker.search.covers(known->elsewhere, block, event);
}

bool is_ordered(Event earlier, Warp& warp, int lane) {
  Block& block = *warp.block;
  u32 time = time_of(earlier), agent = agent_of(earlier), thread = warp.index * WARP_SIZE + lane;
  if (machine->block_at(time) == block.index) {
    if (earlier & ASYNCHRONOUS) {
      if (agent == copy_agent(thread) && time < warp.copied_before[lane]) return true;
    } else if (time < block.barrier_time || agent == thread) {
      return true;
    } else if (agent / WARP_SIZE == warp.index) {
      if (time < warp.met_time || time < warp.met[lane][agent % WARP_SIZE]) return true;
    }
    if (block.known && block.known->covers(earlier)) return true;
    for (auto& [lanes, known] : warp.known)
      if (lanes & lane_bit(lane) && known->covers(earlier)) return true;
  }
  for (auto& [lanes, known] : warp.known)
    if (lanes & lane_bit(lane) && covers(known, block, earlier)) return true;
  return covers(block.known, block, earlier);
}

}  // namespace ptx
