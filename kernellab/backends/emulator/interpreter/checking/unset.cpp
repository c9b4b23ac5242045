#include "../running/machine.h"

namespace ptx {

namespace {

Finding describe(const Step& step, Unset unset, const char* use) {
  const Origin& origin = origin_of(unset);
  int user = first_lane(unset.lanes);
  int lane = origin.lanes & lane_bit(user) ? user : first_lane(origin.lanes);
  Finding finding{"unset value", {{origin.block, origin.warp * WARP_SIZE + lane, origin.site, ""}}};
  std::string& deed = finding.actors[0].deed;
  u64 detail = origin.details[lane];
  switch (origin.cause) {
    case Cause::NEVER_SET:
      deed = "uses a variable that was never set";
      finding.advice =
          "Give it a first value. On a GPU it holds whatever its register held before.";
      break;
    case Cause::NO_RESULT:
      deed = "returns a variable that was never set, or ends a function without returning";
      break;
    case Cause::UNWRITTEN_SHARED:
      finding.kind = "uninitialised shared memory";
      deed = "reads {}, which no thread of the block has written";
      finding.address = detail, finding.bytes = origin.bytes;
      break;
    case Cause::ABSENT_LANE:
      finding.kind = "shuffle from an absent lane";
      deed = text(
          "shuffles from lane %d, which %s", int(detail % WARP_SIZE),
          detail < WARP_SIZE ? "has exited, or was never in the block" : "is outside the mask");
      finding.advice = "Keep every lane in the shuffle, and give the idle ones a neutral value.";
      break;
    case Cause::IN_FLIGHT:
      finding.kind = "accumulator read before its wait";
      deed = "starts a wgmma, which may still be writing its accumulator";
      finding.advice = "Put wgmma.commit_group and wgmma.wait_group between them.";
      finding.actors.insert(finding.actors.begin(), actor(step, user, "reads the accumulator"));
      return finding;
  }
  finding.actors.push_back(actor(step, user, use));
  return finding;
}

bool has_effect(const Instruction& instruction) {
  const StatementFacts& facts = machine->module.statements[instruction.statement];
  const StatementSyntax& syntax = *facts.syntax;
  if (instruction.control == Control::BRANCH || facts.callee) return false;
  if (instruction.control == Control::OTHER || instruction.meeting != Meeting::NONE) return true;
  if (syntax.opcode == "call" || syntax.opcode == "trap") return true;
  if (!instruction.address || syntax.opcode == "ld") return false;
  return syntax.opcode != "st" || !(std::ranges::count(syntax.modifiers, "local") ||
                                    syntax.operands[0].terms[0].name == "%SP");
}

// Where the arms of a branch meet, if they only compute values, as those of `?:` and `tanhf` do.
const Instruction* join_of(const Step& step) {
  const Instruction *branch = step.instruction,
                    *code = step.warp->running->frame->function->code.data();
  if (branch->control != Control::BRANCH) return nullptr;
  const Instruction* join = branch + 1;
  for (const Instruction* next = branch; next < join; ++next) {
    if (has_effect(*next)) return nullptr;
    if (next->control != Control::BRANCH) continue;
    if (code + next->target <= branch) return nullptr;
    join = std::max(join, code + next->target);
  }
  return join;
}

}  // namespace

Unset doubt_of(const Step& step) {
  auto& doubt = step.warp->doubt;
  if (!(doubt.guard.lanes & step.active)) return {};
  u32 depth = step.warp->running->frame->depth;
  bool is_between = doubt.branch < step.instruction && step.instruction < doubt.join;
  if (depth < doubt.depth || (depth == doubt.depth && !is_between))
    doubt.guard.lanes &= ~step.active;
  return doubt.guard.only(step.active);
}

Unset originate(const Step& step, Cause cause, Mask lanes, const u64* details, u32 bytes) {
  const Warp& warp = *step.warp;
  u32 site = site_of(step);
  // Whether a wgmma has ended depends on its own block's waits, so those are kept apart.
  u64 owner = cause == Cause::IN_FLIGHT ? u64(&warp) : warp.index;
  u32& index = machine->origin_indices[owner << 19 ^ site << 3 ^ u32(cause)];
  if (!index) index = machine->origins.size(), machine->origins.emplace_back();
  Origin& origin = machine->origins[index];
  origin.cause = cause, origin.site = site, origin.warp = warp.index, origin.time = machine->clock;
  origin.bytes = bytes, origin.block = warp.block->index, origin.lanes = lanes;
  if (details) std::memcpy(origin.details, details, sizeof origin.details);
  return {lanes, index};
}

const Origin& origin_of(Unset unset) { return machine->origins[unset.origin % SHIFTED]; }

Unset Step::trace_origin(Unset state) const {
  if (!state.origin) return originate(*this, Cause::NEVER_SET, state.lanes);
  const Origin& origin = origin_of(state);
  if (origin.cause != Cause::IN_FLIGHT) return state;
  bool is_chained = machine->module.statements[instruction->statement].syntax->opcode == "wgmma";
  return is_chained || origin.time < warp->multiplied_before ? Unset{} : state;
}

Unset Step::in_flight() { return originate(*this, Cause::IN_FLIGHT, active); }

Unset computed_from(const Step& step, Unset unset) {
  if (unset.origin & COMPUTED) return unset;
  Cause cause = origin_of(unset).cause;
  if (cause == Cause::IN_FLIGHT) report_use(step, unset, "");
  // The line that first computes with a variable says more than one that merely moved it.
  if (cause == Cause::NEVER_SET) unset = originate(step, cause, unset.lanes);
  return {unset.lanes, unset.origin | COMPUTED};
}

void report_use(const Step& step, Unset unset, const char* use) {
  std::optional<Finding>& suspicion = step.warp->block->suspicion;
  if (origin_of(unset).cause != Cause::UNWRITTEN_SHARED) throw describe(step, unset, use);
  if (!suspicion) suspicion = describe(step, unset, use);
}

// A debug build branches for each `?:`, where a GPU selects. There, only a variable that the
// optimiser could have hidden counts, and only on the user's own lines.
void report_branch(const Step& step, Unset unset) {
  const Module& module = machine->module;
  if (module.syntax.is_debug) {
    u32 file = module.syntax.locations[module.syntax_at(site_of(step)).location].file;
    bool is_users = file < module.is_users_file.size() && module.is_users_file[file];
    if (!is_users || origin_of(unset).cause > Cause::NO_RESULT) return;
  }
  if (!(unset.lanes &= ~doubt_of(step).lanes)) return;
  if (const Instruction* join = join_of(step)) {
    // Inside another such branch, the lanes stay in doubt until that one ends.
    auto& doubt = step.warp->doubt;
    if (!doubt_of(step).lanes)
      doubt = {{}, step.instruction, join, step.warp->running->frame->depth};
    doubt.guard = doubt.guard | computed_from(step, unset);
    return;
  }
  report_use(step, unset, "branches on the result");
}

}  // namespace ptx
