// Runs one warp. Lanes that diverge become strands, and the one that is furthest behind goes first.
#include <algorithm>

#include "machine.h"

namespace ptx {

namespace {

constexpr u64 TURN_INSTRUCTIONS = 1 << 15;
constexpr int MAX_DESTINATIONS = 256;

Row staging[2 * MAX_DESTINATIONS];
Unset results[MAX_DESTINATIONS];

template <class T> void merge(void* frame, const void* staged, Mask lanes) {
  T* __restrict kept = static_cast<T*>(frame);
  const T* __restrict fresh = static_cast<const T*>(staged);
  for (T lane = 0; lane < WARP_SIZE; ++lane) {
    T chosen = -(T(lanes) >> lane & 1);
    kept[lane] = (fresh[lane] & chosen) | (kept[lane] & ~chosen);
  }
}

// The lanes in which `&` or `|` passes on its source `n`, where only that one is unset.
Mask passed_by_logic(const Step& step, int n) {
  const Unset unset = step.unset(n);
  const bool is_or = step.instruction->flow == Flow::OR;
  if (is_or && unset.origin & SHIFTED) return 0;
  Mask passed = 0;
  for (int lane : Lanes{unset.lanes}) {
    s64 other = step.instruction->sources[1 - n].wide ? step.source<s64>(1 - n)[lane]
                                                      : step.source<s32>(1 - n)[lane];
    bool is_true = other == 1 || other == -1;
    passed |= Mask(is_or ? !is_true : is_true || other == 255) << lane;
  }
  return passed;
}

// What the sources that are unset make of the destinations.
[[gnu::noinline]] Unset flow_unset(const Step& step) {
  const Instruction& instruction = *step.instruction;
  const Unset doubt = doubt_of(step);
  if (instruction.address)
    if (Unset address = step.unset(instruction.address - 1).only(~doubt.lanes); address.lanes)
      report_use(step, address, "makes an address of the result");
  if (instruction.flow == Flow::CUSTOM) return doubt;
  Unset result;
  Mask in_all = ALL_LANES;
  for (int n = 0; n < instruction.source_count; ++n) {
    Unset source = step.unset(n);
    result = result | source;
    in_all &= source.lanes;
  }
  if (instruction.flow == Flow::ALL) result.lanes &= in_all;
  if (instruction.flow == Flow::AND || instruction.flow == Flow::OR)
    result.lanes &= in_all | passed_by_logic(step, 0) | passed_by_logic(step, 1);
  // Integers cancel: CUB's exclusive sum is its inclusive sum less the thread's own input.
  const StatementSyntax& syntax = *machine->module.statements[instruction.statement].syntax;
  if (syntax.opcode == "sub" && Type::named(syntax.modifiers.back()).is_integer())
    result.lanes &= ~in_all;
  if (result.lanes && (syntax.opcode == "shl" || syntax.opcode == "shr")) result.origin |= SHIFTED;
  return (result.lanes && instruction.computes ? computed_from(step, result) : result) | doubt;
}

[[gnu::always_inline]] inline void execute(Step& step, Mask frame_lanes) {
  const Instruction& instruction = *step.instruction;
  const Mask active = step.active;
  const int count = instruction.destination_count;
  Mask doubtful = step.warp->doubt.guard.lanes;
  for (int n = 0; n < instruction.source_count; ++n)
    doubtful |= step.states[instruction.sources[n].state].lanes;
  const Unset flowed = doubtful & active ? flow_unset(step) : Unset{};
  const bool is_staged = instruction.overlaps || active != frame_lanes;
  const bool is_custom = instruction.flow == Flow::CUSTOM;
  step.staging = is_staged ? reinterpret_cast<char*>(staging) : nullptr;
  if (is_custom)
    for (int n = 0; n < count; ++n) results[n].lanes = 0;
  instruction.handler(step);
  for (int n = 0; n < count; ++n) {
    Operand destination = instruction.destinations[n];
    if (is_staged) {
      char* row = step.banks[Operand::FRAME] + destination.row * ROW_BYTES;
      destination.wide ? merge<u64>(row, staging + 2 * n, active)
                       : merge<u32>(row, staging + 2 * n, active);
    }
    Unset unset = flowed;
    if (is_custom) {
      unset = results[n].only(active) | flowed;
      if (unset.lanes && instruction.computes) unset = computed_from(step, unset);
    }
    step.states[destination.state].assign(active, unset);
  }
}

// Runs until the lanes part, wait or reach `join`. Returns false if the warp's turn is over.
bool run_strand(Warp& warp, Strand& strand, const Instruction* join, u64& turn_end) {
  Frame& frame = *strand.frame;
  const Instruction* const code = frame.function->code.data();
  const Mask lanes = strand.lanes;
  u64& executed = machine->instructions;
  warp.running = &strand;
  Step step = step_in(warp, frame);
  const Instruction* next = strand.next;
  for (; next < join; ++executed) {
    const Instruction& instruction = *next++;
    step.instruction = &instruction;
    step.active = lanes;
    if (instruction.guarded) {
      if (Unset guard = step.unset_of(instruction.guard); guard.lanes) report_branch(step, guard);
      Mask holds = true_lanes({static_cast<const u32*>(step.slots(instruction.guard))});
      if (!(step.active &= instruction.guard_negated ? ~holds : holds)) continue;
    }
    if (instruction.control == Control::NONE) {
      if (instruction.meeting != Meeting::NONE && !have_met(step)) return true;
      execute(step, frame.lanes);
      continue;
    }
    if (instruction.control == Control::OTHER) {
      instruction.handler(step);
      return ++executed < turn_end + TURN_INSTRUCTIONS;
    }
    const Instruction* target = code + instruction.target;
    bool must_pause = target < next && (warp.is_spinning || executed >= turn_end);
    if (step.active == lanes && !must_pause) {
      next = target;
      continue;
    }
    Strand& taken = take_active(step);
    taken.next = target;
    if (!must_pause) return true;
    machine->has_worked |= !warp.is_spinning;
    // Other lanes may run ahead only of those that could be waiting for them.
    if (!std::exchange(warp.is_spinning, false) && !warp.has_polled) return false;
    taken.state = Strand::YIELDED;
    turn_end = executed + TURN_INSTRUCTIONS;
    return true;
  }
  strand.next = next;
  return true;
}

// Joins strands that have come together, and returns the one that is furthest behind.
Strand* choose_strand(Warp& warp, const Instruction*& join) {
  Strand* const strands = warp.strands;
  for (int n = warp.strand_count; n--;) {
    Strand& strand = strands[n];
    for (int other = 0; other < n && strand.state == Strand::READY; ++other) {
      if (strands[other].state != Strand::READY || strands[other].next != strand.next) continue;
      if (strands[other].frame == strand.frame)
        strands[other].lanes |= std::exchange(strand.lanes, 0);
    }
    if (!strand.lanes) strand = strands[--warp.strand_count];
  }
  Strand* best = nullptr;
  for (Strand* strand = strands; strand < strands + warp.strand_count; ++strand) {
    if (strand->state != Strand::READY) continue;
    if (!best || strand->frame->depth > best->frame->depth ||
        (strand->frame == best->frame && strand->next < best->next))
      best = strand;
  }
  if (!best) return nullptr;
  join = best->frame->function->code.data() + best->frame->function->code.size();
  for (Strand* strand = strands; strand < strands + warp.strand_count; ++strand)
    if (strand != best && strand->state == Strand::READY && strand->frame == best->frame)
      join = std::min(join, strand->next);
  return best;
}

}  // namespace

Step step_in(Warp& warp, Frame& frame) {
  Step step;
  step.warp = &warp;
  step.banks[Operand::FRAME] = reinterpret_cast<char*>(frame.rows.data());
  step.banks[Operand::CONSTANTS] = reinterpret_cast<char*>(machine->module.constants.data());
  step.states = frame.states.data();
  step.results = results;
  step.staging = nullptr;
  return step;
}

void run_instruction(Step& step, const Frame& frame) { execute(step, frame.lanes); }

Strand& split_off(Warp& warp, Strand& strand, Mask lanes) {
  if (lanes == strand.lanes) return strand;
  strand.lanes &= ~lanes;
  return warp.strands[warp.strand_count++] = {lanes, strand.state, strand.frame, strand.next};
}

Strand& take_active(Step& step) {
  Strand& running = *step.warp->running;
  running.next = step.instruction + 1;
  Strand& taken = split_off(*step.warp, running, step.active);
  taken.next = step.instruction;
  return taken;
}

void exit_lanes(Warp& warp, Strand& strand) {
  Mask lanes = std::exchange(strand.lanes, 0);
  for (Frame* frame = strand.frame; frame; frame = frame->caller)
    if (!(frame->lanes &= ~lanes)) machine->close_frame(frame);
  warp.alive &= ~lanes;
  machine->has_signalled = true;
  if (warp.alive) return;
  Block& block = *warp.block;
  block.live_warps &= ~lane_bit(warp.index);
  --block.cluster->live_warps;
  block.cluster->arrived_warps -= warp.cluster_phase > block.cluster->phase;
  settle_barriers(block);
  settle_barrier(*block.cluster);
}

void spin(Warp& warp) { warp.is_spinning = true; }

bool run_warp(Warp& warp) {
  if (warp.has_arrived) return false;
  if (!warp.strand_count) {
    const Function& kernel = machine->module.kernel();
    warp.strands[warp.strand_count++] = {warp.alive, Strand::READY,
                                         machine->open_frame(kernel, warp, warp.alive, nullptr),
                                         kernel.code.data()};
  }
  for (int n = 0; n < warp.strand_count; ++n)
    if (warp.strands[n].state == Strand::YIELDED) warp.strands[n].state = Strand::READY;
  warp.has_polled = false;
  warp.failed_wait = {};
  u64 turn_end = machine->instructions + TURN_INSTRUCTIONS;
  for (bool has_run = false;; has_run = true) {
    const Instruction* join;
    settle_meetings(warp);
    Strand* strand = choose_strand(warp, join);
    if (!strand) {
      if (warp.alive) settle_barriers(warp);
      return has_run;
    }
    if (!run_strand(warp, *strand, join, turn_end)) return true;
  }
}

u32 Step::warp_index() const { return warp->index; }

void Step::fault(int lane, const char* deed) const {
  throw Finding{"fault", {actor(*this, lane, deed)}};
}

void Step::divided_by_zero(int lane) const {
  throw Finding{"division by zero",
                {actor(*this, lane, "divides an integer by zero")},
                "A GPU carries on with a meaningless result."};
}

void Step::refuse(const char* feature) const {
  throw Finding{"unsupported", {actor(*this, first_lane(active), feature)}};
}

void refuse_statement(Step& step) {
  step.refuse(("`" + machine->module.statements[step.instruction->statement].name() + "`").c_str());
}

}  // namespace ptx
