// The barriers of a block, named ones included, and of a cluster.
#include <algorithm>

#include "calls.h"

namespace ptx {

namespace {

constexpr const char* SAME_BARRIER =
    "Every thread that has not returned must reach the same __syncthreads().";

constexpr const char* WHOLE_WARPS =
    " Today's GPUs do pair whole warps at different ones. If that is meant, say so with a named "
    "barrier: asm volatile(\"bar.sync 1;\" ::: \"memory\").";

enum class Tally : s8 { NONE = -1, COUNT, ALL, ANY };

struct BarrierForm {
  Tally tally;
  bool waits;
  bool is_syncthreads;  // All threads must then reach this very one.
};

// The statements on the way to a site, from the kernel inwards.
std::vector<const StatementSyntax*> path_to(u32 site) {
  std::vector<const StatementSyntax*> path;
  for (const Module& module = machine->module; site; site = module.sites[site].caller)
    path.insert(path.begin(), &module.syntax_at(site));
  return path;
}

// The optimiser makes copies of a barrier, so they are told apart by their place in the source.
bool is_same_place(u32 a, u32 b) {
  return a == b || std::ranges::equal(path_to(a), path_to(b), {}, &StatementSyntax::location,
                                      &StatementSyntax::location);
}

void check_same_barrier(const Warp& first_warp, const BarrierArrival& first, const Warp& warp,
                        const BarrierArrival& arrival) {
  bool must_be_one = first.is_syncthreads && arrival.is_syncthreads;
  if (first.barrier == arrival.barrier && (!must_be_one || is_same_place(first.site, arrival.site)))
    return;
  throw Finding{"divergent barrier",
                {actor(first_warp, first_lane(first.lanes), first.site, "waits at a barrier"),
                 actor(warp, first_lane(arrival.lanes), arrival.site, "waits at another")},
                SAME_BARRIER + std::string(&warp == &first_warp ? "" : WHOLE_WARPS)};
}

// A debug build lies in source order. A thread that wrote memory after a barrier which it never
// reached did not return early: it went round.
void check_none_went_round(Block& block, const Warp& waiting) {
  u32 site = waiting.arrival.site;
  auto barrier = path_to(site);
  u32 compared = 0;
  bool is_behind = true;
  for (Warp& warp : block.warps) {
    for (int lane = 0; lane < WARP_SIZE; ++lane) {
      u32 &furthest = warp.furthest_barrier_sites[lane], write = warp.last_write_sites[lane];
      if (furthest != compared) is_behind = path_to(compared = furthest) < barrier;
      if (!is_behind) continue;
      if (warp.alive & lane_bit(lane)) furthest = site;
      else if (write && path_to(write) > barrier)
        throw Finding{"divergent barrier",
                      {actor(waiting, first_lane(waiting.alive), site, "waits at a barrier"),
                       actor(warp, lane, write, "went round it and carried on")},
                      SAME_BARRIER};
    }
  }
}

void move_on(Warp& warp, const Barrier& barrier) {
  for (Strand* strand = warp.strands; strand < warp.strands + warp.strand_count; ++strand) {
    const Instruction& instruction = *strand->next++;
    strand->state = Strand::READY;
    if (!instruction.destination_count) continue;
    Tally tally = reinterpret_cast<const BarrierForm*>(instruction.closure)->tally;
    u32 result = tally == Tally::COUNT ? barrier.votes
                 : tally == Tally::ALL ? barrier.votes == barrier.voters
                                       : barrier.votes > 0;
    Operand destination = instruction.destinations[0];
    for (int lane : Lanes{strand->lanes}) strand->frame->rows[destination.row].slots[lane] = result;
    strand->frame->states[destination.state].assign(strand->lanes, {});
  }
  warp.arrival = {};
  warp.has_arrived = false;
}

void settle(Block& block, Barrier& barrier) {
  bool is_everyone = barrier.waiting == block.live_warps;
  bool is_for_all = !barrier.threads || barrier.threads == machine->warps_per_block * WARP_SIZE;
  if (!(is_for_all && is_everyone) &&
      (!barrier.threads || barrier.arrivals * WARP_SIZE < barrier.threads))
    return;
  if (is_everyone && block.suspicion) throw *block.suspicion;
  const Warp& first =
      block.warps[first_lane(barrier.waiting | 1u << (machine->warps_per_block - 1))];
  for (int index : Lanes{barrier.waiting})
    check_same_barrier(first, first.arrival, block.warps[index], block.warps[index].arrival);
  if (is_everyone) {
    if (first.arrival.is_syncthreads && machine->module.syntax.is_debug)
      check_none_went_round(block, first);
    meet(block);
    ++block.barriers_passed;
  } else {
    for (int index : Lanes{barrier.waiting})
      absorb(barrier.known, view_of(block.warps[index], block.warps[index].alive), block.index);
    for (int index : Lanes{barrier.waiting})
      acquire(block.warps[index], block.warps[index].alive, barrier.known);
  }
  for (int index : Lanes{barrier.waiting}) move_on(block.warps[index], barrier);
  barrier = {};
  ++machine->barriers;
  machine->has_worked = true;
}

void reach_barrier(Step& step) {
  const BarrierForm& form = closure_of<BarrierForm>(step);
  Warp& warp = *step.warp;
  int lane = first_lane(step.active);
  BarrierArrival arrival{step.source<u32>(0)[lane],
                         step.source<u32>(1)[lane],
                         form.waits,
                         form.is_syncthreads,
                         step.active,
                         0,
                         site_of(step)};
  if (arrival.barrier >= std::size(warp.block->barriers) || arrival.threads % WARP_SIZE)
    step.fault(
        lane,
        text("names barrier %u for %u threads, but barriers go up to 15 and count whole warps",
             arrival.barrier, arrival.threads)
            .c_str());
  if (form.tally != Tally::NONE) arrival.votes = true_lanes(step.source<bool>(2)) & step.active;
  if (warp.arrival.lanes) check_same_barrier(warp, warp.arrival, warp, arrival);
  arrival.lanes |= warp.arrival.lanes;
  arrival.votes |= warp.arrival.votes;
  warp.arrival = arrival;
  take_active(step).state = Strand::AT_BARRIER;
}

void decode_barrier(Statement& s) {
  enum { SYNC, ARRIVE, REDUCE };
  s.take("cta");
  bool is_aligned = s.take("aligned") || s.opcode() == "bar";
  int mode = s.take_one_of({"sync", "arrive", "red"});
  if (mode < 0) return;
  BarrierForm form{Tally(s.take_one_of({"popc", "and", "or"})), mode != ARRIVE};
  int id = mode == REDUCE;
  bool has_count = s.operand_count() > 2 * id + 1;
  if ((form.tally != Tally::NONE) != (mode == REDUCE)) return;
  if (mode == REDUCE) s.take_type(), s.write<u32>(0);
  s.read<u32>(id);
  has_count ? s.read<u32>(id + 1) : s.read_constant(0, Type::of<u32>());
  if (mode == REDUCE) s.read<bool>(s.operand_count() - 1);
  form.is_syncthreads = !has_count && s.is_immediate(id) && !s.immediate(id) &&
                        (is_aligned || s.decoding.module.syntax.is_debug);
  emit_control(s, [form](Step& step) { (void)form, reach_barrier(step); });
}

void arrive_in_cluster(Step& step, bool releases) {
  Warp& warp = *step.warp;
  Cluster& cluster = *warp.block->cluster;
  if (warp.cluster_phase > cluster.phase)
    step.fault(first_lane(step.active),
               "arrives at the cluster's barrier twice, with no wait between");
  warp.cluster_phase = cluster.phase + 1;
  Flag released = released_by(warp, step.active, {.releases = releases, .reach = Reach::CLUSTER});
  absorb(warp.block->cluster_arrivals, released.by_reach[int(Reach::CLUSTER)], warp.block->index);
  ++cluster.arrived_warps;
  settle_barrier(cluster);
}

void wait_in_cluster(Step& step) {
  Warp& warp = *step.warp;
  Strand& strand = take_active(step);
  if (warp.cluster_phase > warp.block->cluster->phase) {
    strand.state = Strand::AT_CLUSTER_BARRIER;
    return;
  }
  acquire(warp, strand.lanes, warp.block->cluster_known);
  ++strand.next;
}

void decode_cluster_barrier(Statement& s) {
  if (!s.take("cluster")) return;
  bool releases = !s.take("relaxed");
  s.take("aligned"), s.take_one_of({"release", "acquire"});
  if (s.take("arrive"))
    s.emit([=](Step& step) { arrive_in_cluster(step, releases); }, Flow::ANY, Meeting::WARP);
  else if (s.take("wait")) emit_control(s, [](Step& step) { wait_in_cluster(step); });
}

const Family barriers{
    {"bar", decode_barrier}, {"barrier", decode_barrier}, {"barrier", decode_cluster_barrier}};

}  // namespace

// A warp arrives once all its lanes have.
void settle_barriers(Warp& warp) {
  const BarrierArrival& arrival = warp.arrival;
  if (warp.has_arrived || arrival.lanes != warp.alive) return;
  Barrier& barrier = warp.block->barriers[arrival.barrier];
  barrier.threads = arrival.threads;
  ++barrier.arrivals;
  barrier.votes += std::popcount(arrival.votes);
  barrier.voters += std::popcount(arrival.lanes);
  if (arrival.waits) {
    warp.has_arrived = true;
    barrier.waiting |= lane_bit(warp.index);
  } else {
    absorb(barrier.known, view_of(warp, warp.alive), warp.block->index);
    move_on(warp, barrier);
  }
  settle(*warp.block, barrier);
}

void settle_barriers(Block& block) {
  for (Barrier& barrier : block.barriers)
    if (barrier.waiting) settle(block, barrier);
}

void settle_barrier(Cluster& cluster) {
  if (!cluster.arrived_warps || cluster.arrived_warps < cluster.live_warps) return;
  cluster.arrived_warps = 0;
  ++cluster.phase;
  machine->has_signalled = true;
  machine->barriers += cluster.blocks.size();
  for (Block* block : cluster.blocks) {
    block->cluster_known = nullptr;
    for (Block* other : cluster.blocks)
      absorb(block->cluster_known, other->cluster_arrivals, block->index);
    for (Warp& warp : block->warps)
      for (Strand* strand = warp.strands; strand < warp.strands + warp.strand_count; ++strand)
        if (strand->state == Strand::AT_CLUSTER_BARRIER) strand->state = Strand::READY;
  }
  for (Block* block : cluster.blocks) block->cluster_arrivals = nullptr;
}

void report_barrier_deadlock(const Cluster& cluster) {
  Finding finding{"barrier deadlock", {}, "Every thread that a barrier counts must arrive at it."};
  for (const Block* block : cluster.blocks) {
    for (int index : Lanes{block->live_warps}) {
      const Warp& warp = block->warps[index];
      check_no_lane_is_stuck(warp);
      for (const Strand* strand = warp.strands; strand < warp.strands + warp.strand_count;
           ++strand) {
        const Barrier& barrier = block->barriers[warp.arrival.barrier];
        u32 wanted = warp.arrival.threads ? warp.arrival.threads
                                          : std::popcount(block->live_warps) * WARP_SIZE;
        Actor waiter =
            actor(warp, *strand, ALL_LANES,
                  strand->state == Strand::AT_CLUSTER_BARRIER
                      ? "waits at the cluster's barrier"
                      : text("waits at barrier %u for %u threads, of which %u have come",
                             warp.arrival.barrier, wanted, barrier.arrivals * WARP_SIZE));
        if (!std::ranges::count(finding.actors, waiter.site, &Actor::site))
          finding.actors.push_back(waiter);
      }
    }
  }
  throw finding;
}

}  // namespace ptx
