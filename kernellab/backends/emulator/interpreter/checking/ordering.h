// Happens-before: which earlier accesses a thread is ordered after.
//
// Barriers and warp operations are the common case, and leave only a time in the block or warp.
// Everything else (fences, flags, mbarriers, waits for copies) passes `Knowledge` along.
#pragma once

#include <memory>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "events.h"

namespace ptx {

struct Block;
struct Warp;
struct Link;

enum class Reach : u8 { BLOCK, CLUSTER, DEVICE };
constexpr int REACHES = 3;

// A vector clock over the agents of one block, and links to those of other blocks.
struct Knowledge {
  u64 block;
  u32 threads_before = 0;
  std::vector<u32> before = {};
  const Link* elsewhere = nullptr;
  const Link* as_link = nullptr;

  bool covers(Event event) const {
    u32 agent = agent_of(event), time = time_of(event);
    return (time < threads_before && !(event & ASYNCHRONOUS)) ||
           (agent < before.size() && time < before[agent]);
  }
  void learn(u32 agent, u32 time) {
    if (agent >= before.size()) before.resize(agent + 1);
    before[agent] = std::max(before[agent], time);
  }
};
using Known = std::shared_ptr<Knowledge>;

// Knowledge of other blocks is never merged, which would cost each block as much as the whole grid.
// It stays a graph, which is searched from its newest nodes back to the time of an event.
struct Link {
  u32 time;
  Known known;
  const Link *left, *right;
};

class LinkSearch {
 public:
  bool covers(const Link* root, u64 block, Event event);

 private:
  const Link* root = nullptr;
  std::priority_queue<std::pair<u32, const Link*>> frontier;
  std::unordered_set<const Link*> seen;
  std::unordered_map<u64, Knowledge> found;
};

// What has been released through one address.
struct Flag {
  Known by_reach[REACHES];
};
using Flags = std::unordered_map<const char*, Flag>;

// What an access does for ordering.
struct Semantics {
  bool is_strong = false, is_volatile = false, acquires = false, releases = false;
  Reach reach = Reach::DEVICE;
  bool is_blind = false;  // An atomic whose result is dropped, so its thread learns nothing.
};

void absorb(Known& into, const Known& from, u64 block);
Known view_of(Warp& warp, Mask lanes);  // All that these lanes are ordered after, or have done.
void acquire(Warp& warp, Mask lanes, const Known& known);
void meet(Warp& warp, Mask lanes);
void meet(Block& block);
void fence(Warp& warp, Mask lanes, Reach reach);

// What a strong write hands over, by how far it reaches.
Flag released_by(Warp& warp, Mask lanes, Semantics semantics);
void release_through(Flag& flag, const Flag& released, const Block& block);
void acquire_through(const Flag& flag, Warp& warp, Mask lanes, Semantics semantics);

bool covers(const Known& known, Block& asker, Event event);
bool is_ordered(Event earlier, Warp& warp, int lane);

}  // namespace ptx
