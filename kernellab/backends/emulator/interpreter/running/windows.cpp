// Finds the array, variable or local object that an address belongs to.
#include "memory.h"

namespace ptx {

namespace {

bool holds(u64 start, u64 size, u64 address, u32 bytes) {
  return address - start < size && bytes <= size - (address - start);
}

Window find_global(const Request& request, int lane) {
  u64 address = request.addresses[lane];
  auto window = [](const GlobalMemory& found, u64 start) {
    char* host = reinterpret_cast<char*>(start & HOST_BITS);
    return Window{start,
                  found.bytes,
                  host,
                  found.space,
                  found.is_writeable,
                  found.pages.get(),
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
  if (size_t size = owner->cluster->blocks.size(); rank > size)
    stop(request, lane, "out of bounds",
         text("{} in block %d of its cluster, which has only %zu", int(rank - 1), size),
         "Launch with cluster=, and count ranks within the cluster. If no other block is meant, "
         "the index is far too large.");
  if (rank && owner->cluster->blocks[rank - 1] != owner) {
    owner = owner->cluster->blocks[rank - 1];
    owner->is_visited = true;
    if (!owner->live_warps)
      stop(request, lane, "exited block",
           text("{} in block %d of its cluster, which has exited", int(rank - 1)),
           "End the kernel with cluster.sync(), so that each block's shared memory outlives its "
           "use.");
  }
  u64 start = module.dynamic_shared_start, bytes = machine->launch.dynamic_shared_bytes;
  u32 tag = (address & BELOW_RANK) >> SHARED_TAG_SHIFT;
  for (size_t n = tag - 1; tag && n < module.shared_variables.size(); n += SHARED_TAGS - 1) {
    const PlacedVariable& variable = module.shared_variables[n];
    if (holds(variable.address, variable.bytes, address & BELOW_RANK, 1))
      start = variable.address, bytes = variable.bytes;
  }
  if (module.uses_reserved_shared &&
      address - RESERVED_SCRATCH_START < RESERVED_SHARED_BYTES - RESERVED_SCRATCH_START)
    start = RESERVED_SCRATCH_START, bytes = RESERVED_SHARED_BYTES - RESERVED_SCRATCH_START;
  if (!holds(start, bytes, address & BELOW_RANK, request.bytes))
    stop(request, lane, "out of bounds", "{}{extent}");
  u64 offset = start & SHARED_OFFSET_BITS;
  return {SHARED_WINDOW + (rank << RANK_SHIFT) + start,
          bytes,
          owner->shared.data() + offset,
          Space::SHARED,
          true,
          owner->pages.data(),
          offset,
          owner};
}

Window find_local(const Request& request, int lane) {
  LocalAddress address = LocalAddress::decode(request.addresses[lane]);
  const auto& objects = machine->module.local_objects;
  LocalObject object = objects[address.object < objects.size() ? address.object : 0];
  u64 offset = address.frame_start + object.start;
  if (offset + object.bytes > request.step.warp->stack_states.size()) object = {};
  if (!holds(object.start, object.bytes, address.offset, request.bytes)) {
    std::string name = object.name ? text("the local `%s`", object.name) : "its local memory";
    std::string deed = text("%u bytes at byte %d of %s, which has %u bytes", request.bytes,
                            address.offset - s32(object.start), name.c_str(), object.bytes);
    if (!object.bytes) deed = text("%u bytes far outside its local arrays", request.bytes);
    stop(request, lane, "local array overrun", deed,
         "On a GPU this changes the thread's other variables, or faults.");
  }
  address.offset = object.start;
  return {address.encode(), object.bytes, nullptr, Space::LOCAL, true, nullptr, offset};
}

}  // namespace

void stop(const Request& request, int lane, const char* kind, std::string deed,
          const char* advice) {
  Actor who = actor(request.step, request.actual(lane), verb_for(request.operation) + (" " + deed));
  throw Finding{kind, {who}, advice, request.addresses[lane], request.bytes};
}

Window find_window(const Request& request, int lane) {
  u64 address = request.addresses[lane];
  return is_shared(address)  ? find_shared(request, lane)
         : is_local(address) ? find_local(request, lane)
                             : find_global(request, lane);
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
