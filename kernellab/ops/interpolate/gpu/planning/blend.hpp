// Plans blend.cu: of a few dozen tiles, it takes the one that should be quickest.
#pragma once
#include "blend_cost.hpp"

constexpr Size kMaxRowWeights = 2048, kMaxPasses = 64, kMaxSharedBytes = 110 << 10;
constexpr Size kMaxGrid = (1LL << 31) - 1;

// Calls `use` with the lengths that cut `length` evenly into multiples of `unit`: the longest up to
// `most`, and then each about half the last, until one is `least` or less.
template <class Use> void for_each_cut(Size length, Size most, Size least, Size unit, Use use) {
  for (Size last = kNever; last > least;) {
    const Size part = evenly(length, min(most / unit * unit, last - last / 2));
    const Size rounded = min(round_up(part, unit), length);
    if (rounded >= last) return;
    use(last = rounded);
  }
}

class TileSearch {
 public:
  Choice best{{1, 1, 1, 1, 1}, 1, 0};
  double least_cycles = cost::kImpossible;

  TileSearch(const Problem& job, const Build& b) : job(job), b(b) {
    // A small job has no time for many.
    if (const Size block = job.config.get("block", job.is_small() ? 128 : 0)) try_columns(block);
    else for (const Size block : {64, 128, 256}) try_columns(block);
    // Many taps leave room for fewer columns.
    for (Size block = 32; block >= (b.stages ? 4 : 1) && !has_found(); block /= 2)
      try_columns(block);
    if (!has_found()) return;
    const Choice columns = best;
    if (job.is_small()) {
      for (const Size blocks : {2, 8, 16}) try_rows(columns, blocks);
      return;
    }
    const bool has_boxes = (b.stages || b.buffers) && !job.config.get("loads", 0);
    for (const Size blocks : {2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512}) {
      try_rows({columns.tile, 1, columns.box_bytes}, blocks);
      if (has_boxes) try_rows({columns.tile, 1, columns.box_bytes / 2}, blocks);
      if (has_boxes) try_rows({columns.tile, 1, columns.box_bytes * 2}, blocks);
    }
    for (const Size passes : {2, 4, 8}) try_rows({best.tile, passes, best.box_bytes}, best_blocks);
  }

  bool has_found() const { return least_cycles < cost::kImpossible; }

 private:
  const Problem& job;
  const Build& b;
  Size best_blocks = 1;

  // The ways to cut channels, pixels and slices. Planes fill what is left of the block.
  void try_columns(Size block) {
    const Size room = block * b.stores * b.store;
    const Size sector = max(kSectorBytes / job.itemsize, b.store);
    const Size box_bytes = job.config.get("loads", 6) * kWidestAccessBytes * block;
    const Size channel_unit = job.channels <= 4 ? 1 : job.channels % sector ? b.store : sector;
    for_each_cut(job.channels, max(room, 4), 4 * sector, channel_unit, [&](Size channels) {
      const Size fit = max(room / channels, 1);
      Size unit = sector / gcd(sector, channels);
      if (fit < 4 * unit || straddles_sectors(job)) unit = b.store / gcd(b.store, channels);
      for_each_cut(job.pixel.target_length, fit, max(64 / channels, 4), unit, [&](Size pixels) {
        const Size lines = max(room / (pixels * channels), 1);
        for_each_cut(job.depth.target_length, lines, 1, 1, [&](Size slices) {
          const Choice choice{
              {channels, pixels, 1, slices, evenly(job.planes, lines / slices)}, 1, box_bytes};
          try_rows(choice, 512 / block);
          if (!job.is_small()) try_rows(choice, 2048 / block);
        });
      });
    });
  }

  // Cuts the rows, or else makes more passes, until each multiprocessor gets `blocks` at most.
  void try_rows(Choice choice, Size blocks) {
    Axes<Size>& tile = choice.tile;
    const Axes<Size> lengths = job.target_lengths();
    const Size across = ceil_div(lengths.channel, tile.channel) *
                        ceil_div(lengths.pixel, tile.pixel) * ceil_div(lengths.depth, tile.depth) *
                        job.batch;
    const Size parts = max(blocks * job.multiprocessors / across, 1);
    const Size groups = ceil_div(lengths.plane, tile.plane);
    const Size passes = clamp(ceil_div(groups, parts), choice.passes, kMaxPasses);
    choice.passes = evenly(groups, job.config.get("tiles", passes));
    const Size strips = max(parts / ceil_div(groups, choice.passes), 1);
    const Size bands = job.config.get("bands", 0);
    tile.row = evenly(lengths.row, bands ? 4 * bands : ceil_div(lengths.row, strips));
    tile.row = evenly(lengths.row, min(tile.row, kMaxRowWeights / job.row.taps));
    const Arrangement arranged(job, b, choice);
    const bool fits = arranged.shared.bytes <= min(job.max_shared_bytes, kMaxSharedBytes);
    if (!fits || arranged.threads > kMaxBlock || arranged.blocks > kMaxGrid) return;
    const double cost = cost::cycles(job, b, arranged);
    if (cost < least_cycles) least_cycles = cost, best = choice, best_blocks = blocks;
  }
};

inline void set_macros(Macros& macros, const Problem& job, const Build& b) {
  macros.set("STAGES", b.stages).set("BUFFERS", b.buffers).set("ACCUMULATES", b.accumulates);
  macros.set("COPIES_ROWS", job.row.is_copied()).set("HAS_DEPTH", job.has_depth());
  macros.set("WINDOW", b.window).set("ROWS", b.rows).set("CHANNELS", b.channels);
  macros.set("DEPTH_TAPS", b.depth_taps).set("PIXEL_TAPS", b.pixel_taps);
  macros.set("STORE", b.store).set("STORES", b.stores).set("GATHER", b.gather);
  macros.set_text("LOAD_WITH", b.reads_once ? "__ldcs" : "__ldg").set("MIN_BLOCKS", b.min_blocks);
}

// False if it would take longer than `rival_cycles`.
inline bool plan_blend(const Problem& job, double rival_cycles, bool may_share = true) {
  const Build b = choose_build(job, may_share);
  const TileSearch search(job, b);
  // With no stage and no buffer it adds in the same order, and a tile of one target always fits.
  if (!search.has_found() && may_share) return plan_blend(job, rival_cycles, false);
  if (search.least_cycles > rival_cycles) return false;
  const Arrangement a(job, b, search.best);
  Launch launch("blend.cu");
  launch.grid_x = a.blocks, launch.block_x = a.threads, launch.shared = a.shared.bytes;
  set_macros(launch.macros, job, b);
  launch.fields.set_struct("t", a.parameters(job));
  job.add(launch);
  return true;
}
