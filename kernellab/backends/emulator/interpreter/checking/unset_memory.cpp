// Unset values on their way through local and shared memory, and into global memory.
#include "../running/memory.h"

namespace ptx {

namespace {

// Calls `visit` with each offset on the stack that the lanes touch, and the lanes that touch it.
template <class Visit>
void for_each_offset(const Request& request, const Window& window, Mask lanes, Visit visit) {
  for (Mask same; lanes; lanes &= ~same) {
    u64 address = request.addresses[first_lane(lanes)], equal = 0;
    for (u64 lane = 0; lane < WARP_SIZE; ++lane)
      equal |= u64(request.addresses[lane] == address) << lane;
    same = lanes & equal;
    visit(&request.step.warp->stack_states[address - window.start + window.offset], same);
  }
}

}  // namespace

// An element is unset only if all its bytes are, since padding may be copied along with a field.
void find_unset_local(const Request& request, const Window& window, Mask lanes, Unset* unset,
                      int count) {
  u32 width = request.bytes / count;
  for_each_offset(request, window, lanes, [&](const Unset* states, Mask same) {
    for (int element = 0; element < count; ++element, states += width) {
      Unset found = states[0].only(same);
      for (u32 n = 1; n < width; ++n) found.lanes &= states[n].lanes;
      if (found.lanes) unset[element] = unset[element] | request.step.trace_origin(found);
    }
  });
}

void keep_unset_local(const Request& request, const Window& window, Mask lanes, const Unset* unset,
                      int count) {
  for_each_offset(request, window, lanes, [&](Unset* states, Mask same) {
    for (int element = 0; element < count; ++element)
      for (u32 n = request.bytes / count; n--; ++states) states->assign(same, unset[element]);
  });
}

void find_unset_shared(const Request& request, const Window& window, Mask lanes, Unset* unset,
                       int count) {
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

void keep_unset_shared(const Request& request, const Window& window, Mask lanes, const Unset* unset,
                       int count) {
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
                         !is_written(owner, offset) &&
                         has_read(owner, offset, agent_of(request.event_of(lane)));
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
    bool may_be_padding = is_aggregate && !(value.origin & COMPUTED) &&
                          cause != Cause::ABSENT_LANE && cause != Cause::IN_FLIGHT &&
                          (cause != Cause::UNWRITTEN_SHARED || request.bytes < 8 || !wholly_unset);
    if (!may_be_padding) report_use(request.step, value, "stores the result in global memory");
  }
}

}  // namespace ptx
