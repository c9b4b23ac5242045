// Carries out loads, stores and atomics, with all their checks.
#include "memory.h"

#include <algorithm>

namespace ptx {

namespace {

constexpr u32 POLLS_BEFORE_SPINNING = 4;

// Calls `visit` for each window that the request touches, with the lanes that touch it.
template <class Visit> void for_each_window(const Request& request, Visit visit) {
  const u64* __restrict addresses = request.addresses;
  for (Mask rest = request.lanes, lanes; rest; rest &= ~lanes) {
    Window window = find_window(request, first_lane(rest));
    u64 last = window.bytes - request.bytes, excess = request.bytes - 1, outside = 0, crooked = 0;
    for (u64 lane = 0; lane < WARP_SIZE; ++lane) {
      outside |= u64(addresses[lane] - window.start > last) << lane;
      crooked |= u64((addresses[lane] & excess) != 0) << lane;
    }
    lanes = rest & ~outside;
    // A debug build aligns no further than their type the arrays that a GPU keeps in registers.
    if (window.space == Space::LOCAL && machine->module.syntax.is_debug) crooked = 0;
    if (crooked &= lanes) {
      int lane = first_lane(crooked);
      stop(request, lane, "misaligned access",
           text("{}, %u bytes past a multiple of %u", u32(addresses[lane] & excess), request.bytes),
           "A GPU needs each access aligned to its own size.");
    }
    if (request.operation != Operation::READ && !window.is_writeable)
      stop(request, first_lane(lanes), "write to read-only memory", "{}");
    if (machine->profile) machine->profile->record(request, lanes, window.space);
    visit(window, lanes);
  }
}

template <bool is_load>
void move(const Request& request, const Window& window, Mask lanes, char* data) {
  const u64* const addresses = request.addresses;
  Warp& warp = *request.step.warp;
  const u64 stride = window.host ? 0 : warp.stack_states.size();
  const u64 to_host = u64(window.host ? window.host : warp.stack(0) + window.offset) - window.start;
  auto move_each = [=](auto bytes) {
    for (int lane : Lanes{lanes}) {
      char* memory = reinterpret_cast<char*>(addresses[lane] + to_host + lane * stride);
      char* own = data + lane * bytes;
      std::memcpy(is_load ? own : memory, is_load ? memory : own, bytes);
    }
  };
  switch (request.bytes) {
    case 1: return move_each(std::integral_constant<u32, 1>{});
    case 2: return move_each(std::integral_constant<u32, 2>{});
    case 4: return move_each(std::integral_constant<u32, 4>{});
    case 8: return move_each(std::integral_constant<u32, 8>{});
    case 16: return move_each(std::integral_constant<u32, 16>{});
    default: return move_each(request.bytes);
  }
}

// A warp that keeps reading the same values from the same places waits for someone.
void note_poll(const Request& request, const Window& window, Mask lanes) {
  Warp& warp = *request.step.warp;
  u64 hash = site_of(request.event);
  for (int lane : Lanes{lanes}) {
    u64 value = 0;
    std::memcpy(&value, host_of(request, window, lane), std::min(request.bytes, 8u));
    hash = (hash ^ request.addresses[lane] ^ std::rotl(value, 20)) * 0x9e3779b97f4a7c15;
  }
  warp.has_polled = true;
  machine->has_polled_global |= !window.owner;
  if (std::ranges::count(warp.recent_polls, hash)) {
    if (++warp.repeated_polls >= POLLS_BEFORE_SPINNING) spin(warp);
    return;
  }
  warp.repeated_polls = 0;
  warp.recent_polls[warp.poll_count++ % std::size(warp.recent_polls)] = hash;
}

Flags& flags_of(const Window& window) {
  return window.owner ? window.owner->flags : machine->flags;
}

void acquire_flag(const Request& request, const Window& window, int lane, Mask lanes) {
  Flags& flags = flags_of(window);
  if (flags.empty()) return;
  auto flag = flags.find(host_of(request, window, lane));
  if (flag != flags.end())
    acquire_through(flag->second, *request.step.warp, lanes, request.semantics);
}

void release_flag(const Request& request, const Window& window, int lane, const Flag& released) {
  if (std::ranges::count(released.by_reach, nullptr) == REACHES) return;
  Flag& flag = flags_of(window)[host_of(request, window, lane)];
  release_through(flag, released, *request.step.warp->block);
}

void note_writes(const Request& request, const Window& window, Mask lanes) {
  Warp& warp = *request.step.warp;
  u32 site = site_of(request.event);
  machine->changes += !request.semantics.is_strong;
  auto& recent = warp.recent_stores[site % std::size(warp.recent_stores)];
  recent = {site, recent.site == site ? recent.lanes | lanes : lanes};
  if (machine->module.syntax.is_debug)
    for (int lane : Lanes{lanes}) warp.last_write_sites[request.actual(lane)] = site;
  if (!machine->launch.is_rehearsal || window.owner) return;
  for (int lane : Lanes{lanes}) {
    char* host = host_of(request, window, lane);
    std::memcpy(machine->undo.emplace_back(Machine::Undo{host, request.bytes}).old, host,
                request.bytes);
  }
}

}  // namespace

Request::Request(Step& step, Operation operation, const u64* addresses, Mask lanes, u32 bytes,
                 Semantics semantics)
    : step(step),
      operation(operation),
      addresses(addresses),
      lanes(lanes),
      bytes(bytes),
      event(event_at(machine->clock, site_of(step), step.warp->index * WARP_SIZE)),
      semantics(semantics) {
  if (!semantics.is_strong) return;
  event |= STRONG | (semantics.is_volatile ? 0 : ATOMIC) |
           (semantics.reach == Reach::BLOCK ? BLOCK_SCOPED : 0);
}

void load(const Request& request, void* data, Unset* unset, int count) {
  std::fill_n(unset, count, Unset{});
  for_each_window(request, [&](const Window& window, Mask lanes) {
    move<true>(request, window, lanes, static_cast<char*>(data));
    if (window.space == Space::LOCAL) return find_unset_local(request, window, lanes, unset, count);
    Mask doubtful = window.pages ? track(request, window, lanes, nullptr) : 0;
    if (window.owner && !window.owner->origins.empty()) doubtful = lanes;
    if (doubtful) find_unset_shared(request, window, doubtful, unset, count);
    if (!request.semantics.is_strong) return;
    note_poll(request, window, lanes);
    for (Mask rest = lanes, same; rest; rest &= ~same) {
      same = 0;
      for (int lane : Lanes{rest})
        same |= Mask(request.addresses[lane] == request.addresses[first_lane(rest)]) << lane;
      acquire_flag(request, window, first_lane(rest), same);
    }
  });
}

void store(const Request& request, const void* data, const Unset* unset, int count) {
  char* bytes = static_cast<char*>(const_cast<void*>(data));
  Mask any_unset = 0;
  for (int element = 0; element < count; ++element)
    any_unset |= unset[element].lanes & request.lanes;
  if (any_unset) {
    u64 address = request.addresses[first_lane(any_unset)];
    if (!is_shared(address) && !is_local(address))
      check_stored_values(request, any_unset, unset, count);
  }
  for_each_window(request, [&](const Window& window, Mask lanes) {
    if (window.space == Space::LOCAL) {
      keep_unset_local(request, window, lanes, unset, count);
      return move<false>(request, window, lanes, bytes);
    }
    if (window.owner && (any_unset || !window.owner->origins.empty()))
      keep_unset_shared(request, window, lanes, unset, count);
    note_writes(request, window, lanes);
    if (!request.semantics.is_strong) return void(track(request, window, lanes, bytes));
    for (int lane : Lanes{lanes})
      machine->has_signalled |= std::memcmp(host_of(request, window, lane),
                                            bytes + lane * request.bytes, request.bytes) != 0;
    track(request, window, lanes, bytes);
    Flag released = released_by(*request.step.warp, lanes, request.semantics);
    for (int lane : Lanes{lanes}) release_flag(request, window, lane, released);
  });
}

Unset update(const Request& request, Change change) {
  Unset found;
  for_each_window(request, [&](const Window& window, Mask lanes) {
    if (window.space == Space::LOCAL) stop(request, first_lane(lanes), "fault", "local memory");
    if (window.owner) {
      Mask doubtful = window.owner->origins.empty() ? 0 : lanes;
      for (int lane : Lanes{lanes})
        doubtful |=
            Mask(!is_written(*window.owner, request.addresses[lane] - window.start + window.offset))
            << lane;
      if (doubtful) find_unset_shared(request, window, doubtful, &found, 1);
    }
    note_writes(request, window, lanes);
    note_poll(request, window, lanes);
    track(request, window, lanes, nullptr);
    Flag released = released_by(*request.step.warp, lanes, request.semantics);
    for (int lane : Lanes{lanes}) {
      char *host = host_of(request, window, lane), old[32];
      std::memcpy(old, host, request.bytes);
      change(request.step, lane, host);
      machine->has_signalled |= std::memcmp(old, host, request.bytes) != 0;
      if (!request.semantics.is_blind) acquire_flag(request, window, lane, lane_bit(lane));
      release_flag(request, window, lane, released);
    }
  });
  return found;
}

Unset Step::load(const u64* addresses, Mask lanes, u32 bytes, void* data) {
  Unset unset;
  ptx::load({*this, Operation::READ, addresses, lanes, bytes}, data, &unset, 1);
  return unset;
}

void Step::store(const u64* addresses, Mask lanes, u32 bytes, const void* data, Unset unset) {
  ptx::store({*this, Operation::WRITE, addresses, lanes, bytes}, data, &unset, 1);
}

}  // namespace ptx
