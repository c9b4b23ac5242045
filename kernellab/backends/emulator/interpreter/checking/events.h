// Who touched memory, where in the code and when, in one word.
#pragma once

#include <string>
#include <vector>

#include "../lanes.h"

namespace ptx {

enum class Operation : u8 { READ, WRITE, ATOMIC };

// From the top: whether it is asynchronous, the time, the site, four flags and the agent. An agent
// is a thread of the block, or does asynchronous work for one. The time tells which block it was.
// Event 0 is nothing.
using Event = u64;
constexpr Event ASYNCHRONOUS = u64{1} << 63;
constexpr Event STRONG = 1 << 15;        // Atomic or volatile.
constexpr Event ATOMIC = 1 << 14;        // Not merely volatile.
constexpr Event BLOCK_SCOPED = 1 << 13;  // Atomic only within its block.
constexpr Event UNANIMOUS = 1 << 12;     // Several threads wrote this same value.
constexpr u32 MAX_AGENTS = 1 << 12, MAX_TIME = (1u << 31) - 1;

constexpr Event event_at(u32 time, u32 site = 0, u32 agent = 0) {
  return u64(time) << 32 | site << 16 | agent;
}
constexpr u32 time_of(Event event) { return event >> 32 & MAX_TIME; }
constexpr u32 site_of(Event event) { return u32(event) >> 16; }
constexpr u32 agent_of(Event event) { return event % MAX_AGENTS; }

// `deed` completes "thread 3 of block 0 ...". In it, "{}" stands for the finding's bytes.
struct Actor {
  u64 block;
  u32 thread, site;
  std::string deed;
};

// Thrown to end a launch.
struct Finding {
  std::string kind;
  std::vector<Actor> actors;
  std::string advice = {};
  u64 address = 0;
  u32 bytes = 0;
};

[[gnu::format(printf, 1, 2)]] std::string text(const char* format, ...);

}  // namespace ptx
