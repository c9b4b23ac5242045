#include "memory.h"

#include <algorithm>

namespace ptx {

namespace {

constexpr u32 POLLS_BEFORE_SPINNING = 4;

[[noreturn]] void stop(const Request& request, int lane, const char* kind, std::string deed,
                       const char* advice = "") {
  Actor who = actor(request.step, request.actual(lane), verb_for(request.operation) + (" " + deed));
  throw Finding{kind, {who}, advice, request.addresses[lane], request.bytes};
}

bool holds(u64 start, u64 size, u64 address, u32 bytes) {
  return address - start < size && bytes <= size - (address - start);
}

Window find_global(const Request& request, int lane) {
  u64 address = request.addresses[lane];
  auto window = [](const GlobalMemory& found, u64 start) {
    char* host = reinterpret_cast<char*>(start & HOST_BITS);
    return Window{start, found.bytes, host, found.space, found.is_writeable, found.pages.get(),
                  start % PAGE_BYTES};
  };
  const auto& memory = machine->memory;
  auto after = std::ranges::upper_bound(memory, address, {}, &Span::start);
  if (after != memory.begin() && holds(after[-1].start, after[-1].bytes, address, request.bytes))
    return window(after[-1], after[-1].start);
  for (const GlobalMemory& span : memory)
    if (holds(span.start & HOST_BITS, span.bytes, address, request.bytes))
      return window(span, span.start & HOST_BITS);
  stop(request, lane, "out of bounds", "{}{extent}");
}

Window find_shared(const Request& request, int lane) {
  const Module& module = machine->module;
  u64 address = request.addresses[lane] - SHARED_WINDOW, rank = address >> RANK_SHIFT;
  Block* owner = request.step.warp->block;
  if (rank > owner->cluster->blocks.size()) stop(request, lane, "out of bounds", "{}{extent}");
  if (rank && owner->cluster->blocks[rank - 1] != owner) {
    owner = owner->cluster->blocks[rank - 1];
    owner->is_visited = true;
    if (!owner->live_warps)
      stop(request, lane, "exited block", text("{} in block %d of its cluster, which has exited", int(rank - 1)),
           "End the kernel with cluster.sync(), so that each block's shared memory outlives its use.");
  }
  u64 start = module.dynamic_shared_start, bytes = machine->launch.dynamic_shared_bytes;
  u32 tag = (address & BELOW_RANK) >> SHARED_TAG_SHIFT;
  for (size_t n = tag - 1; tag && n < module.shared_variables.size(); n += SHARED_TAGS - 1) {
    const PlacedVariable& variable = module.shared_variables[n];
    if (holds(variable.address, variable.bytes, address & BELOW_RANK, 1))
      start = variable.address, bytes = variable.bytes;
  }
  if (module.uses_reserved_shared && address - RESERVED_SCRATCH_START < RESERVED_SHARED_BYTES - RESERVED_SCRATCH_START)
    start = RESERVED_SCRATCH_START, bytes = RESERVED_SHARED_BYTES - RESERVED_SCRATCH_START;
  if (!holds(start, bytes, address & BELOW_RANK, request.bytes))
    stop(request, lane, "out of bounds", "{}{extent}");
  u64 offset = start & SHARED_OFFSET_BITS;
  return {SHARED_WINDOW + (rank << RANK_SHIFT) + start, bytes, owner->shared.data() + offset,
          Space::SHARED, true, owner->pages.data(), offset, owner};
}

Window find_local(const Request& request, int lane) {
  LocalAddress address = LocalAddress::decode(request.addresses[lane]);
  const auto& objects = machine->module.local_objects;
  LocalObject object = objects[address.object < objects.size() ? address.object : 0];
  u64 offset = address.frame_start + object.start;
  if (offset + object.bytes > request.step.warp->stack_states.size()) object = {};
  if (!holds(object.start, object.bytes, address.offset, request.bytes)) {
    std::string deed = text("%u bytes at byte %d of a local array of %u bytes", request.bytes,
                            address.offset - s32(object.start), object.bytes);
    if (!object.bytes) deed = text("%u bytes far outside its local arrays", request.bytes);
    stop(request, lane, "local array overrun", deed,
         "On a GPU this changes the thread's other variables, or faults.");
  }
  address.offset = object.start;
  return {address.encode(), object.bytes, nullptr, Space::LOCAL, true, nullptr, offset};
}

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

char* host_of(const Request& request, const Window& window, int lane) {
  char* start = window.host ? window.host : request.step.warp->stack(lane) + window.offset;
  return start + (request.addresses[lane] - window.start);
}

template <bool is_load> void move(const Request& request, const Window& window, Mask lanes, char* data) {
  auto move_each = [&](auto bytes) {
    for (int lane : Lanes{lanes}) {
      char *memory = host_of(request, window, lane), *own = data + lane * bytes;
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

// Calls `visit` with each offset on the stack that the lanes touch, and the lanes that touch it.
template <class Visit> void for_each_offset(const Request& request, const Window& window, Mask lanes, Visit visit) {
  for (Mask same; lanes; lanes &= ~same) {
    u64 address = request.addresses[first_lane(lanes)], equal = 0;
    for (u64 lane = 0; lane < WARP_SIZE; ++lane) equal |= u64(request.addresses[lane] == address) << lane;
    same = lanes & equal;
    visit(&request.step.warp->stack_states[address - window.start + window.offset], same);
  }
}

// An element is unset only if all its bytes are, since padding may be copied along with a field.
void find_unset_local(const Request& request, const Window& window, Mask lanes, Unset* unset, int count) {
  u32 width = request.bytes / count;
  for_each_offset(request, window, lanes, [&](const Unset* states, Mask same) {
    for (int element = 0; element < count; ++element, states += width) {
      Unset found = states[0].only(same);
      for (u32 n = 1; n < width; ++n) found.lanes &= states[n].lanes;
      if (found.lanes) unset[element] = unset[element] | request.step.trace_origin(found);
    }
  });
}

void find_unset_shared(const Request& request, const Window& window, Mask lanes, Unset* unset, int count) {
  const Block& owner = *window.owner;
  u32 width = request.bytes / count;
  for (int element = 0; element < count; ++element) {
    Mask unwritten = 0;
    for (int lane : Lanes{lanes}) {
      u64 first = request.addresses[lane] - window.start + window.offset + element * width;
      u32 origin = 0, n = 0;
      for (; n < width; ++n) {
        if (!is_written(owner, first + n)) continue;
        if (owner.origins.empty() || !(origin = owner.origins[first + n])) break;
      }
      if (n == width && origin) unset[element] = unset[element] | Unset{lane_bit(lane), origin};
      else if (n == width) unwritten |= lane_bit(lane);
    }
    if (!unwritten) continue;
    unset[element] = unset[element] | originate(request.step, Cause::UNWRITTEN_SHARED, unwritten,
                                                request.addresses, request.bytes);
  }
}

void keep_unset_shared(const Request& request, const Window& window, Mask lanes, const Unset* unset, int count) {
  Block& owner = *window.owner;
  owner.origins.resize(owner.shared.size());
  u32 width = request.bytes / count;
  for (int lane : Lanes{lanes}) {
    u64 offset = request.addresses[lane] - window.start + window.offset;
    for (int element = 0; element < count; ++element, offset += width) {
      Unset value = unset[element].only(lane_bit(lane));
      std::fill_n(&owner.origins[offset], width, value.lanes ? value.origin : 0);
      if (!value.lanes) continue;
      Cause cause = origin_of(value).cause;
      if (cause == Cause::IN_FLIGHT) report_use(request.step, value, "stores it");
      bool accumulates = cause == Cause::UNWRITTEN_SHARED && value.origin & COMPUTED &&
                         !is_written(owner, offset) && has_read(owner, offset, agent_of(request.event_of(lane)));
      if (accumulates) report_use(request.step, value, "updates it in place");
    }
  }
}

void check_stored_values(const Request& request, Mask lanes, const Unset* unset, int count) {
  Mask wholly_unset = lanes;
  for (int element = 0; element < count; ++element) wholly_unset &= unset[element].lanes;
  bool is_aggregate = machine->module.statements[request.step.instruction->statement].is_aggregate;
  for (int element = 0; element < count; ++element) {
    Unset value = unset[element].only(lanes);
    if (!value.lanes) continue;
    Cause cause = origin_of(value).cause;
    bool may_be_padding =
        is_aggregate && !(value.origin & COMPUTED) && cause != Cause::ABSENT_LANE &&
        cause != Cause::IN_FLIGHT &&
        (cause != Cause::UNWRITTEN_SHARED || request.bytes < 8 || !wholly_unset);
    if (!may_be_padding) report_use(request.step, value, "stores the result in global memory");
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

Flags& flags_of(const Window& window) { return window.owner ? window.owner->flags : machine->flags; }

void acquire_flag(const Request& request, const Window& window, int lane, Mask lanes) {
  Flags& flags = flags_of(window);
  if (flags.empty()) return;
  auto flag = flags.find(host_of(request, window, lane));
  if (flag != flags.end()) acquire_through(flag->second, *request.step.warp, lanes, request.semantics);
}

void release_flag(const Request& request, const Window& window, int lane, const Flag& released) {
  if (std::ranges::count(released.by_reach, nullptr) == REACHES) return;
  Flag& flag = flags_of(window)[host_of(request, window, lane)];
  release_through(flag, released, *request.step.warp->block);
}

void note_writes(const Request& request, const Window& window, Mask lanes) {
  Warp& warp = *request.step.warp;
  u32 site = site_of(request.event);
  auto& recent = warp.recent_stores[site % std::size(warp.recent_stores)];
  recent = {site, recent.site == site ? recent.lanes | lanes : lanes};
  if (machine->module.syntax.is_debug)
    for (int lane : Lanes{lanes}) warp.last_write_sites[request.actual(lane)] = site;
  if (!machine->launch.is_rehearsal || window.owner) return;
  for (int lane : Lanes{lanes}) {
    char* host = host_of(request, window, lane);
    std::memcpy(machine->undo.emplace_back(Machine::Undo{host, request.bytes}).old, host, request.bytes);
  }
}

}  // namespace

Request::Request(Step& step, Operation operation, const u64* addresses, Mask lanes, u32 bytes,
                 Semantics semantics)
    : step(step), operation(operation), addresses(addresses), lanes(lanes), bytes(bytes),
      event(event_at(machine->clock, site_of(step), step.warp->index * WARP_SIZE)),
      semantics(semantics) {
  if (!semantics.is_strong) return;
  event |= STRONG | (semantics.is_volatile ? 0 : ATOMIC) | (semantics.reach == Reach::BLOCK ? BLOCK_SCOPED : 0);
}

Window find_window(const Request& request, int lane) {
  u64 address = request.addresses[lane];
  return is_shared(address)  ? find_shared(request, lane)
         : is_local(address) ? find_local(request, lane)
                             : find_global(request, lane);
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
  for (int element = 0; element < count; ++element) any_unset |= unset[element].lanes & request.lanes;
  if (any_unset) {
    u64 address = request.addresses[first_lane(any_unset)];
    if (!is_shared(address) && !is_local(address)) check_stored_values(request, any_unset, unset, count);
  }
  for_each_window(request, [&](const Window& window, Mask lanes) {
    if (window.space == Space::LOCAL) {
      for_each_offset(request, window, lanes, [&](Unset* states, Mask same) {
        for (int element = 0; element < count; ++element)
          for (u32 n = request.bytes / count; n--; ++states) states->assign(same, unset[element]);
      });
      return move<false>(request, window, lanes, bytes);
    }
    if (window.owner && (any_unset || !window.owner->origins.empty()))
      keep_unset_shared(request, window, lanes, unset, count);
    note_writes(request, window, lanes);
    if (!request.semantics.is_strong) return void(track(request, window, lanes, bytes));
    for (int lane : Lanes{lanes})
      machine->has_signalled |= std::memcmp(host_of(request, window, lane), bytes + lane * request.bytes, request.bytes) != 0;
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
        doubtful |= Mask(!is_written(*window.owner, request.addresses[lane] - window.start + window.offset)) << lane;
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
      acquire_flag(request, window, lane, lane_bit(lane));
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

u64 Step::shared_address(u32 offset) const {
  for (const PlacedVariable& variable : machine->module.shared_variables) {
    u64 start = variable.address & SHARED_OFFSET_BITS;
    if (offset - start < variable.bytes) return SHARED_WINDOW + variable.address + offset - start;
  }
  return SHARED_WINDOW + offset;
}

u64 Step::in_block(u64 address, u32 rank) const {
  return SHARED_WINDOW + (u64(std::min(rank, 254u) + 1) << RANK_SHIFT | (address & BELOW_RANK));
}

}  // namespace ptx
