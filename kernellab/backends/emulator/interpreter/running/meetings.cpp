// Warp operations: each waits until all the lanes that it names have come, or have exited.
#include <algorithm>

#include "machine.h"

namespace ptx {

namespace {

const StatementFacts& facts_of(const Strand& strand) {
  return machine->module.statements[strand.next->statement];
}

Mask lanes_with(const Mask* masks, Mask wanted) {
  Mask lanes = 0;
  for (int lane = 0; lane < WARP_SIZE; ++lane) lanes |= Mask(masks[lane] == wanted) << lane;
  return lanes;
}

void count(const Instruction& instruction) {
  machine->warp_operations += instruction.meeting == Meeting::MASKED;
  if (!instruction.tensor_flops || !machine->profile) return;
  Machine::TensorWork& work = machine->tensor_work[instruction.statement];
  ++work.instructions;
  work.flops += instruction.tensor_flops;
}

void copy_lanes(void* to, const void* from, Mask lanes, bool is_wide) {
  size_t bytes = is_wide ? sizeof(u64) : sizeof(u32);
  for (int lane : Lanes{lanes})
    std::memcpy(static_cast<char*>(to) + lane * bytes,
                static_cast<const char*>(from) + lane * bytes, bytes);
}

// Lanes may meet at different copies of an instruction. It then runs once, on their gathered
// operands.
void run_across(Warp& warp, const std::vector<Strand*>& strands, Mask group) {
  Instruction common = *strands[0]->next;
  for (Strand* strand : strands)
    common.destination_count = std::max(common.destination_count, strand->next->destination_count);
  u32 count = common.source_count + common.destination_count;
  Frame scratch{nullptr, std::vector<Row>(2 * count), std::vector<Unset>(1 + count)};
  scratch.lanes = group;
  std::vector<Operand> operands;
  for (u32 n = 0; n < count; ++n) operands.push_back({Operand::FRAME, 0, 2 * n, 1 + n});
  common.sources = operands.data();
  common.destinations = operands.data() + common.source_count;
  common.overlaps = false;
  for (Strand* strand : strands) {
    Step own = step_in(warp, *strand->frame);
    for (int n = 0; n < common.source_count; ++n) {
      Operand source = strand->next->sources[n];
      copy_lanes(&scratch.rows[2 * n], own.slots(source), strand->lanes, source.wide);
      scratch.states[1 + n].assign(strand->lanes, own.states[source.state]);
    }
  }
  Step step = step_in(warp, scratch);
  step.instruction = &common;
  step.active = group;
  warp.running = strands[0];
  run_instruction(step, scratch);
  for (Strand* strand : strands) {
    for (int n = 0; n < strand->next->destination_count; ++n) {
      Operand from = common.destinations[n], to = strand->next->destinations[n];
      copy_lanes(&strand->frame->rows[to.row], &scratch.rows[from.row], strand->lanes, to.wide);
      strand->frame->states[to.state].assign(strand->lanes, scratch.states[from.state]);
    }
    ++strand->next;
  }
}

void release(Warp& warp, Mask group) {
  std::vector<Strand*> strands;
  for (int n = 0, count = warp.strand_count; n < count; ++n)
    if (Mask lanes = warp.strands[n].lanes & group)
      strands.push_back(&split_off(warp, warp.strands[n], lanes));
  const Strand& first = *strands[0];
  bool is_one_place = true;
  for (Strand* strand : strands) {
    strand->state = Strand::READY;
    is_one_place &= strand->next == first.next && strand->frame == first.frame;
    std::string ours = facts_of(first).name(), theirs = facts_of(*strand).name();
    if (ours == theirs && (strand->next == first.next || first.next->meeting == Meeting::MASKED))
      continue;
    throw Finding{
        "mismatched warp operations",
        {actor(warp, first, group, "waits for the other lanes at `" + ours + "`"),
         actor(warp, *strand, group, "is one of them, but runs `" + theirs + "` elsewhere")},
        "All the lanes of a mask must run the same operation."};
  }
  if (is_one_place) return;
  count(*first.next);
  meet(warp, group);
  run_across(warp, strands, group);
}

}  // namespace

bool have_met(Step& step) {
  Warp& warp = *step.warp;
  const Instruction& instruction = *step.instruction;
  if (instruction.meeting == Meeting::WARP && instruction.source_count && warp.alive != ALL_LANES) {
    std::string name = machine->module.statements[instruction.statement].name();
    std::string deed = text("runs `%s` without lane %d, which has exited or was never in the block",
                            name.c_str(), first_lane(~warp.alive));
    throw Finding{
        "incomplete warp",
        {actor(step, first_lane(step.active), deed)},
        "All 32 lanes hold a part of each matrix. Keep them all, and mask their loads and stores."};
  }
  Mask everyone[WARP_SIZE];
  const Mask* masks = everyone;
  if (instruction.meeting == Meeting::WARP) std::fill_n(everyone, WARP_SIZE, ALL_LANES);
  else masks = step.source<u32>(instruction.source_count - 1).slots;

  Mask groups[WARP_SIZE];
  int group_count = 0;
  bool is_complete = true;
  for (Mask rest = step.active; rest; rest &= ~groups[group_count++]) {
    Mask mask = masks[first_lane(rest)],
         group = groups[group_count] = lanes_with(masks, mask) & rest;
    if (group & ~mask) {
      int lane = first_lane(group & ~mask);
      throw Finding{
          "wrong warp mask",
          {actor(step, lane, text("is lane %d, which its mask %#010x leaves out", lane, mask))}};
    }
    is_complete &= group == (mask & warp.alive);
  }
  if (is_complete) {
    for (int n = 0; n < group_count; ++n) meet(warp, groups[n]);
    count(instruction);
    return true;
  }
  for (int lane : Lanes{step.active}) warp.wanted[lane] = masks[lane];
  take_active(step).state = Strand::AT_MEETING;
  return false;
}

void settle_meetings(Warp& warp) {
  Mask waiting = 0;
  for (int n = 0; n < warp.strand_count; ++n)
    if (warp.strands[n].state == Strand::AT_MEETING) waiting |= warp.strands[n].lanes;
  for (Mask group; waiting; waiting &= ~group) {
    Mask mask = warp.wanted[first_lane(waiting)];
    group = lanes_with(warp.wanted, mask) & waiting;
    if (group == (mask & warp.alive)) release(warp, group);
  }
}

void check_no_lane_is_stuck(const Warp& warp) {
  const Strand *begin = warp.strands, *end = begin + warp.strand_count;
  const Strand* stuck = std::ranges::find(begin, end, Strand::AT_MEETING, &Strand::state);
  if (stuck == end) return;
  Mask mask = warp.wanted[first_lane(stuck->lanes)], absent = mask & warp.alive;
  for (const Strand* strand = begin; strand < end; ++strand)
    if (strand->state == Strand::AT_MEETING)
      absent &= ~(strand->lanes & lanes_with(warp.wanted, mask));
  const Strand& other =
      *std::find_if(begin, end, [&](auto& strand) { return strand.lanes & absent; });
  bool is_masked = stuck->next->meeting == Meeting::MASKED;
  throw Finding{"warp deadlock",
                {actor(warp, *stuck, ALL_LANES,
                       is_masked ? text("waits for the lanes of mask %#010x", mask)
                                 : "waits for all the lanes of its warp"),
                 actor(warp, other, absent, "is one of them, but waits elsewhere")},
                is_masked ? "Name in the mask only the lanes that take part."
                          : "Every lane of the warp must run this instruction."};
}

}  // namespace ptx
