// Turns a Problem into the Plan that resize.cpp follows. One build serves every dtype and mode.
// A fused multiply-add would round coordinates differently from the reference.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("O2", "fp-contract=off")
#endif
#include "blocks.hpp"

// A band of a volume's plane should stay in L2 beside the others in its ring.
constexpr Count kBandBytes = 64 << 10;
// Blocks do best on whole rows. Wide pixels want their ring in L1: on Sapphire Rapids, 128 channels
// of float32 ran 1.1 to 1.5 times as fast in tiles of 4 KB as of 16.
constexpr Count kTileBytes = 16 << 10, kWideTileBytes = 4 << 10;

struct OwnedPlan : Plan {
  Arena arena;
};

// For plan.py, which calls release(plan) when it is done.
struct Handle {
  Plan* plan;
  void (*release)(Plan*);
  Count bytes;
};

// The rows after a plane's last are likely to be the next plane's first.
static void look_past_the_end(Ring& ring, Count turns, const Axis& axis) {
  for (int row = 0; row < kRows; ++row)
    ring.source_offsets[turns + row] =
        axis.source_length() * axis.source_stride + (turns ? ring.source_offsets[row] : 0);
}

// For an axis that only selects: each target is a turn, and nothing waits.
static Ring pass_through(const Weights& weights, const Axis& axis, Arena& arena) {
  Ring ring{arena.make<Count>(weights.targets + kRows)};
  for (Count target = 0; target < weights.targets; ++target)
    ring.source_offsets[target] = weights.sources[target] * axis.source_stride;
  look_past_the_end(ring, weights.targets, axis);
  return ring;
}

// Replaces each source in `weights` by its slot.
static Ring make_ring(const Weights& weights, const Axis& axis, Count pitch, int filled_together,
                      Arena& arena) {
  const Count sources = axis.source_length();
  Arena temporary;
  Count* turn_of = temporary.make<Count>(sources);
  __builtin_memset(turn_of, 0, sources * sizeof(Count));
  for (Count entry = 0; entry < weights.entries(); ++entry) turn_of[weights.sources[entry]] = 1;
  Ring ring{arena.make<Count>(least(sources, weights.entries()) + kRows),
            arena.make<Count>(weights.targets),
            arena.make<Count>(weights.targets),
            1,
            pitch,
            filled_together};
  Count turns = 0;
  for (Count source = 0; source < sources; ++source) {
    if (!turn_of[source]) continue;
    turn_of[source] = turns;
    ring.source_offsets[turns++] = source * axis.source_stride;
  }
  look_past_the_end(ring, turns, axis);
  for (Count target = 0, end = 0; target < weights.targets; ++target) {
    if (weights.begin[target] < weights.begin[target + 1])
      end = most(end, turn_of[weights.sources[weights.begin[target + 1] - 1]] + 1);
    ring.end[target] = end;
  }
  for (Count target = weights.targets, first = turns; target--;) {
    if (weights.begin[target] < weights.begin[target + 1])
      first = least(first, turn_of[weights.sources[weights.begin[target]]]);
    ring.first[target] = first;
    ring.slots = most(ring.slots, ring.end[target] - first);
  }
  ring.slots += filled_together - 1;
  Count* slot_of = temporary.make<Count>(turns);
  for (Count turn = 0; turn < turns; ++turn)
    slot_of[turn] = turn < ring.slots ? turn : slot_of[turn - ring.slots];
  for (Count entry = 0; entry < weights.entries(); ++entry)
    weights.sources[entry] = slot_of[turn_of[weights.sources[entry]]];
  return ring;
}

template <class Weight> Taps make_taps(const Weights& weights, Count stride, Arena& arena) {
  constexpr bool kInPairs = sizeof(Weight) == 2;
  const Count max_entries = weights.entries() + (kInPairs ? weights.targets : 0);
  Weight* values = arena.make<Weight>(max_entries);
  const Taps taps{arena.make<Count>(weights.targets + 1), arena.make<Count>(max_entries), values};
  Count count = 0;
  for (Count target = 0; target < weights.targets; ++target) {
    taps.begin[target] = count;
    for (Count entry = weights.begin[target]; entry < weights.begin[target + 1]; ++entry) {
      taps.offsets[count] = weights.sources[entry] * stride;
      values[count++] = Weight(weights.values[entry]);
    }
    if (kInPairs && count % 2) taps.offsets[count] = taps.offsets[count - 1], values[count++] = 0;
  }
  taps.begin[weights.targets] = count;
  return taps;
}

static void fill_in(Plan& plan, Arena& arena) {
  const Arithmetic arithmetic = plan.arithmetic;
  const bool is_fixed = arithmetic == Arithmetic::kFixedPoint;
  const auto taps_of = is_fixed                            ? make_taps<short>
                       : arithmetic == Arithmetic::kDouble ? make_taps<double>
                                                           : make_taps<float>;
  const Count cached_bytes = arithmetic == Arithmetic::kDouble  ? 8
                             : arithmetic == Arithmetic::kFloat ? 4
                                                                : plan.element_bytes;
  Arena temporary;
  const Weights depth = weights_of(plan.depth, temporary);
  const Weights height = weights_of(plan.height, temporary);
  const Weights width = weights_of(plan.width, temporary);
  const int height_bits = is_fixed ? round_to_fixed_point(height) : 0;
  const int width_bits = is_fixed ? round_to_fixed_point(width) : 0;

  const Count pixel_bytes = plan.channels.length * cached_bytes;
  plan.has_wide_pixels =
      plan.channels.source_stride == 1 && pixel_bytes >= kl::kVectorBytes / (is_fixed ? 4 : 1);
  plan.has_narrow_pixels =
      !is_fixed && plan.channels.source_stride == 1 && plan.channels.length <= kNarrowLanes;
  if (!plan.tile_bytes) plan.tile_bytes = plan.has_wide_pixels ? kWideTileBytes : kTileBytes;
  // Tiles are equally wide, and start on a cache line if the row does.
  const Count tiles = divide_up(width.targets * pixel_bytes, plan.tile_bytes);
  const Count line_pixels = 64 >> least(__builtin_ctzll(pixel_bytes), 6);
  plan.tile_pixels =
      least(divide_up(divide_up(width.targets, tiles), line_pixels) * line_pixels, width.targets);
  // An odd number of lines keeps the slots from competing for the same cache sets.
  const Count pitch = (divide_up(plan.tile_pixels * pixel_bytes, 64) | 1) * 64 / cached_bytes;
  plan.band_rows = least(most(kBandBytes / (pitch * cached_bytes), 8LL), height.targets);

  plan.width_taps = taps_of(width, plan.width.source_stride, arena);
  plan.width_taps.fraction_bits = width_bits;
  if (!plan.has_wide_pixels) plan.blocks = make_blocks(plan, width, arena);

  // A row goes straight to the output unless copying it from the ring would save work.
  const bool is_cheap_to_repeat = plan.has_wide_pixels && arithmetic == Arithmetic::kSelect;
  const bool rows_pass_through =
      plan.height.only_selects() && cached_bytes == plan.element_bytes &&
      (height.targets <= plan.height.source_length() || is_cheap_to_repeat);
  plan.height_ring = rows_pass_through ? pass_through(height, plan.height, arena)
                                       : make_ring(height, plan.height, pitch,
                                                   plan.has_wide_pixels ? 1 : kRows, arena);
  plan.height_taps = taps_of(height, pitch, arena);
  plan.height_taps.fraction_bits = height_bits;

  const Count band = plan.band_rows * pitch;
  plan.depth_ring = plan.depth.only_selects() ? pass_through(depth, plan.depth, arena)
                                              : make_ring(depth, plan.depth, band, 1, arena);
  plan.depth_taps = taps_of(depth, band, arena);
}

void prepare(Handle* handle, Problem problem) {
  const auto release = [](Plan* plan) { delete static_cast<OwnedPlan*>(plan); };
  OwnedPlan* plan = new OwnedPlan{{problem}};
  try {
    fill_in(*plan, plan->arena);
  } catch (...) {
    release(plan);
    throw;
  }
  *handle = {plan, release, plan->arena.bytes()};
}
