// Special registers, such as %tid.x. Each is worked out when it is read.
#include <ctime>

#include "../loading/decoding.h"
#include "../running/machine.h"

namespace ptx {

namespace {

struct Special {
  Name name;
  u64 (*value)(const Warp& warp, int axis);
  bool is_wide = false;
};

struct LaneSpecial {
  Name name;
  u32 (*value)(int lane);
};

u64 nanoseconds(const Warp&, int) {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * u64{1'000'000'000} + now.tv_nsec;
}

// Cooperative groups find grid.sync()'s counter through %envreg1 and %envreg2.
u64 grid_workspace() { return machine->launch.is_cooperative ? u64(machine->grid_workspace) : 0; }

#define SPECIAL(name, expression) \
  {name, [](const Warp& warp, int axis) -> u64 { return expression; }}
constexpr Special SPECIALS[] = {
    SPECIAL("%ntid", machine->launch.block[axis]),
    SPECIAL("%ctaid", warp.block->position[axis]),
    SPECIAL("%nctaid", machine->launch.grid[axis]),
    SPECIAL("%warpid", warp.index),
    SPECIAL("%nwarpid", 64),
    SPECIAL("%smid", warp.block->index % machine->launch.multiprocessors),
    SPECIAL("%nsmid", machine->launch.multiprocessors),
    SPECIAL("%gridid", 1),
    SPECIAL("%clusterid", warp.block->position[axis] / machine->launch.cluster[axis]),
    SPECIAL("%nclusterid", machine->launch.grid[axis] / machine->launch.cluster[axis]),
    SPECIAL("%cluster_ctaid", warp.block->position[axis] % machine->launch.cluster[axis]),
    SPECIAL("%cluster_nctaid", machine->launch.cluster[axis]),
    SPECIAL("%cluster_ctarank", warp.block->rank),
    SPECIAL("%cluster_nctarank", machine->launch.cluster.count()),
    SPECIAL("%is_explicit_cluster", machine->launch.cluster.count() > 1),
    SPECIAL("%dynamic_smem_size", machine->launch.dynamic_shared_bytes),
    SPECIAL("%total_smem_size", warp.block->shared.size() - RESERVED_SHARED_BYTES),
    SPECIAL("%reserved_smem_offset_1", RESERVED_SCRATCH_START),
    SPECIAL("%envreg1", grid_workspace() >> 32),
    SPECIAL("%envreg2", grid_workspace()),
    SPECIAL("%globaltimer_hi", nanoseconds(warp, axis) >> 32),
    {"%globaltimer_lo", nanoseconds},
    {"%clock", nanoseconds},
    {"%clock64", nanoseconds, true},
    {"%globaltimer", nanoseconds, true},
};
#undef SPECIAL

constexpr LaneSpecial LANE_SPECIALS[] = {
    {"%laneid", [](int lane) -> u32 { return lane; }},
    {"%lanemask_eq", [](int lane) { return lane_bit(lane); }},
    {"%lanemask_lt", [](int lane) { return lane_bit(lane) - 1; }},
    {"%lanemask_le", [](int lane) { return 2 * lane_bit(lane) - 1; }},
    {"%lanemask_gt", [](int lane) { return -(2 * lane_bit(lane)); }},
    {"%lanemask_ge", [](int lane) { return -lane_bit(lane); }},
};

struct Reading {
  const Special* special;
  int axis;
};

template <class T> void write_special(Step& step) {
  auto [special, axis] = closure_of<Reading>(step);
  std::fill_n(step.destination<T>(0).slots, WARP_SIZE, T(special->value(*step.warp, axis)));
}

void write_thread_position(Step& step) {
  const Row& row = machine->thread_positions[3 * step.warp->index + closure_of<int>(step)];
  std::memcpy(step.destination<u32>(0).slots, row.slots, sizeof row);
}

}  // namespace

bool read_special(Decoding& decoding, const Term& term, Operand& result) {
  int axis = term.suffix == "y" ? 1 : term.suffix == "z" ? 2 : 0;
  if (term.name == "%tid")
    return result = decoding.prepare(write_thread_position, false, {}, axis), true;
  for (const Special& special : SPECIALS) {
    if (special.name != term.name) continue;
    decoding.module.uses_reserved_shared |= term.name.starts_with("%reserved");
    Handler write = special.is_wide ? write_special<u64> : write_special<u32>;
    return result = decoding.prepare(write, special.is_wide, {}, Reading{&special, axis}), true;
  }
  for (const LaneSpecial& special : LANE_SPECIALS) {
    if (special.name != term.name) continue;
    std::vector<Row>& constants = decoding.module.constants;
    result = {Operand::CONSTANTS, false, u32(constants.size())};
    Row& row = constants.emplace_back();
    for (int lane = 0; lane < WARP_SIZE; ++lane) row.slots[lane] = special.value(lane);
    return true;
  }
  return false;
}

}  // namespace ptx
