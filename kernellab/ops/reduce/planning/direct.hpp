// Plans rows.cu and columns.cu, whose threads load straight into registers.
#pragma once
#include "gpu.hpp"

// One block against many with a hand-over: 6.4 us to 6.6 for 2^16 elements, but 8.4 to 7.1 for
// 2^17.
constexpr Size kMinLoadsToSplit = 16;
// With twice the loads in flight, half a large block takes 0.3 us less at 2^16 and 2^24 elements.
constexpr Size kLargeRowBlock = 512;
constexpr Size kMaxAccumulatorBytes = 32;
// A shorter row spends too much on its two ragged ends.
constexpr Size kMinRaggedPacks = 32, kMinLinedUpBytes = 8192;
// With this many rows for each multiprocessor, smaller blocks that go more rounds were up to 15%
// faster.
constexpr Size kManyRows = 64, kManyRowsBlock = 128;

inline Size unroll_for(const GpuReduction& job, Size load_bytes) {
  return job.config.get("unroll", min(kBytesInFlightPerThread / load_bytes, 16));
}

// Blocks per tile of outputs, where each thread of a single one would make `loads`.
inline Size splits_for(const GpuReduction& job, Size tiles, Size block, Size loads, Size unroll) {
  Size splits = 1;
  if (loads > kMinLoadsToSplit && tiles * block <= job.full_threads) {
    const Size resident = block >= kLargeRowBlock ? 1 : kThreadsPerMultiprocessor / block;
    splits = min(job.multiprocessors * resident / tiles, ceil_div(loads, unroll));
    // Half the machine draws nearly all the bandwidth.
    if (splits == 2 && loads <= 4 * kMinLoadsToSplit) splits = 1;
  } else if (loads > kMinLoadsToSplit) {
    splits = min(kEnoughWaves * job.full_threads / (tiles * block), loads / (16 * unroll));
  }
  return job.settled(splits, ceil_div(loads, unroll), loads);
}

inline void plan_rows(const GpuReduction& job) {
  const Axis& run = job.reduced[0];
  const Axes starts = after_first(job.reduced);
  const Size itemsize = job.x.itemsize, outputs = job.outputs;
  Size pack = job.aligned_pack(run);
  const Size line_packs = kLineBytes / kWidestAccessBytes, run_bytes = run.length * itemsize;
  Size any_stride = 0;
  for (const Axes* axes : {&starts, &job.kept})
    for (const Axis& axis : *axes) any_stride |= axis.stride;
  const bool straddles_lines = run.stride == 1 && run_bytes >= kMinLinedUpBytes &&
                               job.widest_pack * itemsize == kWidestAccessBytes &&
                               (pack < job.widest_pack || any_stride * itemsize % kLineBytes);
  const bool is_ragged = straddles_lines || (run.stride == 1 && pack < job.widest_pack &&
                                             run.length >= kMinRaggedPacks * job.widest_pack);
  if (is_ragged) pack = job.widest_pack;
  Size packs = run.length / pack;
  if (straddles_lines) packs = ceil_div(packs + line_packs - 1, line_packs) * line_packs;
  const Size loads = packs * count(starts);
  Size unroll = unroll_for(job, pack * itemsize);

  // A thread per round of loads, but few outputs get large blocks so long as they fit one wave.
  Size max_lanes = outputs * kLargeRowBlock <= job.full_threads ? kLargeRowBlock : kSmallBlock;
  if (loads > kMinLoadsToSplit * max_lanes && outputs * loads < job.full_threads * unroll)
    max_lanes = kSmallBlock;  // Large ones would leave multiprocessors without any.
  Size lanes = min(power_above(ceil_div(loads, unroll)), job.config.get("block", max_lanes));
  const bool has_many_rows = outputs >= kManyRows * job.multiprocessors;
  if (has_many_rows && lanes > kWarp)
    lanes = min(min(power_below(loads / unroll), lanes), kManyRowsBlock);
  // The next run is far away, and the next output's may well be near.
  if (!starts.empty() && run.length * itemsize < kLineBytes)
    lanes = min(lanes, max(power_above(packs), kSmallBlock / power_above(outputs)));
  lanes = job.config.get("lanes", lanes);
  const Size block =
      job.config.get("block", max(lanes, has_many_rows ? kManyRowsBlock : kSmallBlock));
  lanes = min(lanes, block);
  if (block == kLargeRowBlock && itemsize > 1)  // So many single bytes would spill.
    unroll = unroll_for(job, pack * itemsize / 2);
  const Size tile_outputs = block / lanes, tiles = ceil_div(outputs, tile_outputs);

  Launch launch("rows.cu");
  launch.block_x = block;
  launch.macros.set("PACK", pack).set("UNROLL", unroll).set("RAGGED", is_ragged);
  launch.macros.set("KEPT_RANK", max(job.kept.size(), 2)).set("RUN_RANK", starts.size());
  launch.fields.set("outputs", outputs).set("lane_bits", bit_length(lanes) - 1);
  launch.fields.set_array("kept", dividing(job.kept, 2)).set_array("starts", dividing(starts, 1));
  launch.fields.set("runs", packs ? count(starts) : 0).set("run_length", run.length);
  launch.fields.set_struct("run_packs", Divisor(max(packs, 1))).set("pack_stride", run.stride);
  launch.fields.set("line_mask", straddles_lines ? line_packs - 1 : 0);
  const Size splits = splits_for(job, tiles, block, ceil_div(loads, lanes), unroll);
  job.finish_in_splits(launch, tiles, splits, tile_outputs);
}

inline void plan_columns(const GpuReduction& job) {
  const Axis& across = job.kept[0];
  const Size itemsize = job.x.itemsize, rows = job.terms;
  const Size max_width = kMaxAccumulatorBytes / job.accumulator_bytes;
  const Size pack = min(job.aligned_pack(across), max_width), packs = job.outputs / pack;
  // A thread that cannot have one wide pack takes several narrow ones, a warp apart.
  const Size width = packs >= 8 * kWarp ? min(min(job.widest_pack, max_width), 4 * pack) : pack;
  const Size per_thread = width / pack, columns = ceil_div(packs, per_thread);
  const Size unroll = unroll_for(job, max(width * itemsize, 4 * per_thread));
  const Size rounds = ceil_div(rows, unroll);

  // A tile is at least a cache line wide, and more if its rows start in the middle of one.
  const bool is_lined_up = job.reduced[0].stride * itemsize % kLineBytes == 0;
  Size min_lanes = is_lined_up ? min(kLineBytes / (pack * itemsize), kWarp) : kWarp;
  // Cutting so narrow a row would leave the last tile nearly empty.
  if (columns <= 4 * min_lanes) min_lanes = columns;
  // Best is one large block per multiprocessor, with no hand-over: 175 us against 182 us for
  // (16384, 16384). If that leaves the blocks too wide or too little to do, many small ones.
  Size lanes = min_lanes * ceil_div(columns, min_lanes * job.multiprocessors);
  Size block = job.config.get("block", kLargeBlock);
  if (4 * lanes > block || 2 * lanes * rounds < block) {
    block = job.config.get("block", rounds <= 8 ? kManyRowsBlock : kSmallBlock);
    lanes = max(min_lanes, block / power_below(rounds / 2));
  }
  lanes = min(min(job.config.get("lanes", lanes), block), columns);
  const Size depth = min(block / lanes, rounds), tiles = ceil_div(columns, lanes);

  const Size store_pack = min(pack, kWidestAccessBytes / job.out.itemsize);
  Size out_pack = gcd(store_pack, job.out.misalignment / job.out.itemsize + job.out_origin);
  for (const Axis& axis : after_first(job.kept)) out_pack = gcd(out_pack, axis.out_stride);
  Axes kept = job.kept;
  kept[0] = across.in_steps_of(pack);

  Launch launch("columns.cu");
  launch.block_x = lanes, launch.block_y = depth;
  launch.shared = depth > 1 ? lanes * depth * width * job.accumulator_bytes : 0;
  launch.macros.set("PACK", pack).set("PACKS", per_thread).set("UNROLL", unroll);
  launch.macros.set("PACKED_OUT", across.out_stride == 1 && out_pack == store_pack && pack > 1);
  launch.macros.set("KEPT_RANK", max(kept.size(), 2)).set("REDUCED_RANK", job.reduced.size());
  launch.fields.set("packs", packs).set("rows", rows).set("out_stride", across.out_stride);
  launch.fields.set_array("kept", dividing(kept, 2)).set_array("reduced", dividing(job.reduced, 1));
  const Size splits = splits_for(job, tiles, lanes * depth, ceil_div(rows, depth), unroll);
  job.finish_in_splits(launch, tiles, splits, lanes * width);
}
