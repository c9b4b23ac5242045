// Plans staged.cu: which box of the input a block copies to shared memory at a time.
#pragma once
#include "gpu.hpp"

constexpr unsigned kMaxStagedRank = 4, kMaxBoxKeptRank = 3, kMaxLineRank = 3;  // as in staged.cu
constexpr Size kStagedUnroll = 4;
// With more terms, a box that holds them all has too few outputs to keep the threads busy.
constexpr Size kMaxCompleteTerms = 64;
// Of one output's terms.
constexpr Size kMaxFewStepsBytes = 8192;
constexpr Size kMinLineBytes = 512, kMaxPartialsPerThread = 32;

// Up to here, the reciprocals of staged.cu's BoxAxes divide exactly.
constexpr Size kMaxBoxTerms = 1 << 15;

// An entry of BoxAxes.
struct BoxAxis {
  Size reciprocal, jump, tile_jump;
};

// The axes' `out_stride` is their stride in shared memory.
inline std::vector<BoxAxis> box_axes(const Axes& axes) {
  std::vector<BoxAxis> packed;
  Size items = 1;
  Axis before = {0, 0, 0};
  for (const Axis& axis : axes) {
    packed.push_back({ceil_div(1ll << 31, items), axis.stride - before.length * before.stride,
                      axis.out_stride - before.length * before.out_stride});
    items *= axis.length, before = axis;
  }
  return packed;
}

struct Side {
  Axis axis;
  bool is_reduced;
  Size extent = 1;       // the box's length along the axis
  Size tile_stride = 0;  // in shared memory
  bool is_in_line = false;

  bool is_whole() const { return extent == axis.length; }
};

// A box is made of lines: stretches of memory, each of which may cover several of the fastest axes.
class Box {
 public:
  std::vector<Side> sides;           // fastest first
  std::vector<Side*> kept, reduced;  // `kept` is in the order in which threads take outputs
  Size line_vectors, vectors, outputs, terms, tile_elements;
  Size lane_group;  // An output's lanes come in groups that cover all reduced sides but the last.

  // It is first made `line_elements` long in memory order, and then filled along the reduced axes.
  // With 0, it holds every term of its outputs.
  Box(const GpuReduction& job, Size block, Size unroll, Size line_elements)
      : job_(job), max_vectors_(block * unroll), max_threads_(line_elements ? block : kNever) {
    for (const Axes* axes : {&job.kept, &job.reduced})
      for (const Axis& axis : *axes) sides.push_back({axis, axes == &job.reduced});
    sort(sides, [](const Side& a, const Side& b) { return a.axis.pace() < b.axis.pace(); });
    std::vector<Side*> all;
    for (Side& side : sides) {
      all.push_back(&side);
      (side.is_reduced ? reduced : kept).push_back(&side);
    }
    const std::vector<Side*> kept_by_input = kept;
    const Size in_bytes = job.x.itemsize, out_bytes = job.out.itemsize;
    if (!line_elements) {
      // The outputs are many, so their stores must be coalesced too.
      sort(kept, [](Side* a, Side* b) {
        return magnitude(a->axis.out_stride) < magnitude(b->axis.out_stride);
      });
      for (Side* side : reduced) side->extent = side->axis.length;
      for (const Size bytes : {64, 256}) {
        grow(all, bytes / in_bytes);
        grow(kept, bytes / 2 / out_bytes);
      }
    } else {
      grow(all, line_elements, false);
      grow(reduced, kNever / 2);
    }
    grow(kept_by_input, kNever / 2);
  }

  // Lays the box out in shared memory, and says whether a block can take it.
  bool fits() {
    const Size vector = kWidestAccessBytes / job_.x.itemsize;
    Size line_span = 1, kept_rank = 0, line_rank = 0;
    bool is_line_open = true, is_aligned = job_.start % vector == 0;
    outputs = terms = lane_group = 1;
    for (Side& side : sides) {
      const Size stride = side.axis.stride, gap = stride - line_span;
      // Adjacent threads that are a multiple of 32 bytes apart would share a few banks.
      const bool conflicts = &side == kept[0] && stride * job_.x.itemsize % 32 == 0;
      side.is_in_line = is_line_open && gap >= 0 && gap <= vector + line_span / 8 && !conflicts;
      is_line_open = side.is_in_line && side.is_whole();
      if (side.is_in_line) line_span += (side.extent - 1) * stride, side.tile_stride = stride;
      if (!is_line_open) is_aligned &= stride * (side.is_in_line ? side.extent : 1) % vector == 0;
      if (side.is_reduced && side.extent > 1) lane_group = ceil_div(terms, pack_);
      (side.is_reduced ? terms : outputs) *= side.extent;
      kept_rank += !side.is_reduced && side.extent > 1;
    }
    vectors = line_vectors = ceil_div(line_span + (is_aligned ? 0 : vector - 1), vector);
    Size tile_vectors = line_vectors;
    for (Side& side : sides) {
      if (side.is_in_line || side.extent == 1) continue;
      // A line keeps its alignment, and an odd pitch spreads the lines over the banks.
      const Size shift = side.axis.stride % vector;
      side.tile_stride = (tile_vectors | 1) * vector + shift;
      tile_vectors += ceil_div((side.extent - 1) * side.tile_stride, vector);
      vectors *= side.extent, ++line_rank;
    }
    tile_elements = tile_vectors * vector;
    return vectors <= max_vectors_ && terms <= kMaxBoxTerms &&
           outputs * lane_group <= max_threads_ && kept_rank <= kMaxBoxKeptRank &&
           line_rank <= kMaxLineRank && tile_vectors <= 2 * max_vectors_ &&
           tile_elements * job_.x.itemsize < job_.max_shared_bytes - 1024;
  }

 private:
  const GpuReduction& job_;
  const Size max_vectors_, max_threads_, pack_ = job_.aligned_pack(job_.reduced[0]);

  // Lengthens the sides in turn, until together they cover `wanted` elements or the box is full.
  void grow(const std::vector<Side*>& order, Size wanted, bool rounds_up = true) {
    for (Side* side : order) {
      // A side that is nearly whole is better whole.
      lengthen(*side, rounds_up && 2 * wanted > side->axis.length ? side->axis.length : wanted);
      if (!side->is_whole()) return;
      wanted = rounds_up ? ceil_div(wanted, side->extent) : max(wanted / side->extent, 1);
    }
  }

  void lengthen(Side& side, Size wanted) {
    const Size length = side.axis.length, vector = kWidestAccessBytes / job_.x.itemsize;
    const Size unit = side.axis.stride == 1 ? vector : 1, before = side.extent;
    const auto try_units = [&](Size units) {
      side.extent = min(units * unit, length);
      return fits();
    };
    Size low = 0, high = ceil_div(min(wanted, max_vectors_ * vector), unit);
    if (try_units(high)) low = high;
    while (high - low > 1) (try_units((low + high) / 2) ? low : high) = (low + high) / 2;
    side.extent = before;
    if (min(low * unit, length) <= before) return;
    // Equal parts, so that the last box is not nearly empty.
    const Size parts = ceil_div(length, low * unit);
    if (!try_units(ceil_div(ceil_div(length, parts), unit)) || side.extent < before) try_units(low);
  }
};

inline bool is_complete(const GpuReduction& job) {
  return job.terms <=
         min(kMaxCompleteTerms, 2 * kStagedUnroll * kWidestAccessBytes / job.x.itemsize);
}

// Blocks that take few steps spend much of their time waiting, so more and smaller ones do better.
// With many splits, the last block to arrive is the sooner done the larger it is.
inline Size staged_block(const GpuReduction& job) {
  const Size run = job.is_along_rows() && job.reduced.size() > 1 ? job.reduced[0].length : 1;
  const Size least = power_above(run / job.aligned_pack(job.reduced[0]));
  const bool is_split = job.outputs < job.multiprocessors * kWarp && job.outputs > kWarp;
  if (is_complete(job)) return 128;
  const bool has_few_steps =
      job.outputs >= job.multiprocessors * kWarp && job.terms * job.x.itemsize <= kMaxFewStepsBytes;
  return min(max(has_few_steps ? 128 : is_split ? 512 : 256, least), kLargeBlock);
}

// Long lines, and so many outputs and steps, spread the cost of a block's start and end.
inline Size line_elements(const GpuReduction& job, Size block, Size unroll) {
  if (is_complete(job)) return 0;
  const Size run = job.is_along_rows() ? job.reduced[0].length : 1;
  const Size capacity = block * unroll * kWidestAccessBytes / job.x.itemsize;
  // But wide tiles are few, so each is split among many blocks, whose partials one block adds up.
  const Size affordable = kMaxPartialsPerThread * block * job.outputs / (job.full_threads / block);
  const Size outputs = min(min(__builtin_sqrt(affordable), job.outputs), block);
  const Size wanted = max(min(run * outputs, capacity), kMinLineBytes / job.x.itemsize);
  if (run == 1 || job.reduced.size() == 1 || 4 * wanted > 3 * capacity) return wanted;
  // The box needs a second reduced side to fill it, and so a lane for each pack of a run.
  return max(block / (run / job.aligned_pack(job.reduced[0])), 1) * run;
}

// False if the kernel cannot take the reduction.
inline bool plan_staged(const GpuReduction& job) {
  if (job.kept.size() > kMaxStagedRank || job.reduced.size() > kMaxStagedRank) return false;
  if (min(job.kept[0].pace(), job.reduced[0].pace()) != 1 || job.terms == 0) return false;
  const Size vector = kWidestAccessBytes / job.x.itemsize;
  if (job.x.span() < 2 * vector) return false;  // It may hold no whole vector.
  const Size unroll = job.config.get("unroll", kStagedUnroll);
  const Size block = job.config.get("block", staged_block(job));
  Box box(job, block, unroll, line_elements(job, block, unroll));
  if (!box.fits()) return false;

  const Size pack = job.aligned_pack(job.reduced[0]);
  Axes lines = {{box.line_vectors, vector, vector}}, tiles, outputs, steps, terms;
  std::vector<Size> lengths;
  for (const Side& side : box.sides)
    if (!side.is_in_line && side.extent > 1)
      lines.push_back({side.extent, side.axis.stride, side.tile_stride});
  Size reach = vector;
  for (const Axis& axis : lines) reach += (axis.length - 1) * axis.stride;
  for (const bool is_in_box : {true, false}) {
    for (const Side* side : box.kept) {
      if ((side->extent > 1) != is_in_box) continue;
      tiles.push_back(side->axis.in_steps_of(side->extent));
      if (!is_in_box) continue;
      outputs.push_back({side->extent, side->tile_stride, side->axis.out_stride});
      lengths.push_back(side->axis.length);
    }
  }
  if (outputs.empty()) lengths.push_back(tiles[0].length);
  Size last_terms = box.terms;
  for (const Side* side : box.reduced) {
    if (side->extent > 1) terms.push_back({side->extent, 0, side->tile_stride});
    if (side->is_whole()) continue;
    if (steps.empty())
      last_terms = box.terms / side->extent * ((side->axis.length - 1) % side->extent + 1);
    steps.push_back(side->axis.in_steps_of(side->extent));
  }
  if (pack > 1 && (terms.empty() || terms[0].out_stride != 1 || terms[0].length % pack))
    return false;
  if (pack > 1) terms[0] = terms[0].in_steps_of(pack);

  const Size tile_count = count(tiles), step_count = count(steps);
  const Size resident = job.full_threads / block;
  const Size wanted = tile_count <= resident
                          ? min(resident / tile_count, ceil_div(step_count, 2))
                          : min(kEnoughWaves * resident / tile_count, step_count / 16);
  Launch launch("staged.cu");
  launch.block_x = block;
  launch.shared = max(box.tile_elements * job.x.itemsize, block * job.accumulator_bytes);
  launch.macros.set("PACK", pack).set("UNROLL", unroll).set("COMPLETE", is_complete(job));
  launch.macros.set("KEPT_RANK", max(outputs.size(), 1)).set("REDUCED_RANK", max(terms.size(), 1));
  launch.fields.set("span", job.x.span()).set_array("tiles", dividing(tiles, kMaxStagedRank));
  launch.fields.set_array("kept_lengths", lengths).set_array("kept", dividing(outputs, 1));
  launch.fields.set_struct("outputs", Divisor(box.outputs)).set_array("reduced", box_axes(terms));
  launch.fields.set("terms", box.terms / pack).set("last_terms", last_terms / pack);
  launch.fields.set_array("steps", dividing(steps, kMaxStagedRank)).set("step_count", step_count);
  launch.fields.set_array("lines", box_axes(lines)).set("vectors", box.vectors).set("reach", reach);
  launch.fields.set("lanes", block / box.outputs / box.lane_group * box.lane_group);
  job.finish_in_splits(launch, tile_count, job.settled(wanted, step_count, step_count),
                       box.outputs);
  return true;
}
