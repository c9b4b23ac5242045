// Plans blend.cu: how large a tile is. The choices come from sweeps on an H100.
#pragma once
#include "arrangement.hpp"

constexpr Size kMaxSharedBytes = 48 << 10;

// Long runs spread a thread's set-up, but short ones keep the GPU's accesses close together.
inline Size run_for(const Problem& job, const Build& b) {
  if (b.has_wide_pixels && !b.stages) {
    if (b.slides && !job.selects) return job.is_cubic() ? 16 : 8;
    return job.row.taps > 2 && job.is_narrow() ? 16 : 4;
  }
  if (job.row.is_copied() && !job.has_depth()) return job.selects && !b.buffers ? 8 : 20;
  if (!b.slides && b.buffers) return job.selects ? 8 : 16;
  if (!b.slides) return job.selects || job.has_depth() ? 4 : 8;
  // A result that mostly stays in L2 can be written faster than short runs would allow.
  if (job.selects)
    return (job.is_narrow() || b.buffers ? 8 : 4) * (job.bytes() < 128 << 20 ? 2 : 1);
  if (b.buffers && !b.stages && !job.is_narrow() && !job.is_cubic()) return 8;
  return job.is_cubic() && !b.has_wide_pixels && (job.is_narrow() || !b.buffers) ? 32 : 16;
}

// The traffic over which a block should spread the cost of its tables.
inline Size block_bytes_for(const Problem& job, const Build& b) {
  const bool has_costly_weights = job.is_cubic() || job.method.antialias || job.backward;
  if (b.has_bands()) return job.has_depth() ? 64 << 10 : has_costly_weights ? 192 << 10 : 128 << 10;
  return b.stages ? 96 << 10 : job.selects || b.has_wide_pixels ? 0 : 40 << 10;
}

inline TileShape choose_tile(const Problem& job, const Build& b) {
  const PlannedAxis &row = job.row, &pixel = job.pixel;
  const Size channels = job.channels, unit = max(b.load, b.store);
  // The columns that a block's threads cover, on whichever side has more to do.
  Size capacity = block_for(job, b) * b.stores * b.store, columns = capacity;
  Size side = pixel.target_length;
  // A staged tile must be several footprints wide, or its halo would be most of it.
  Size least_pixels = b.stages ? max(2 * pixel.taps / most(pixel.step, 0.01), 4) : 1;
  if (b.has_bands()) {
    const Size bands = job.config.get("bands", job.has_depth() ? 1 : 2);
    capacity =
        block_for(job, b) * b.load * b.loads * job.config.get("loads", job.is_small() ? 1 : 2);
    side = pixel.source_length, least_pixels = 4 * pixel.taps;
    columns = clamp(least_pixels * channels, capacity / bands, capacity);
  }

  TileShape tile{channels, pixel.target_length};
  if (channels > kManyChannels && channels % max(b.aligned_load(), b.store) == 0 &&
      channels * min(least_pixels, side) > columns) {
    const Size chunks = ceil_div(channels, max(columns / least_pixels, 64 / job.itemsize));
    const Size step =
        channels * job.itemsize % kSectorBytes ? unit : max(unit, kSectorBytes / job.itemsize);
    tile.channels = min(round_up(ceil_div(channels, chunks), step), channels);
  }
  const double pixels = double(columns) / tile.channels;
  if (const Size tiles = min(side / pixels + 0.7, pixel.target_length); tiles > 1) {
    const Size sector_pixels = kSectorBytes / gcd(kSectorBytes, channels * job.itemsize);
    tile.pixels = ceil_div(pixel.target_length, tiles);
    if (tile.pixels >= 3 * sector_pixels) tile.pixels = round_up(tile.pixels, sector_pixels);
  }
  const Size width = (b.has_bands() ? pixel.sources_of(tile.pixels) : tile.pixels) * tile.channels;
  const Size room = max(double(capacity) / width + 0.3, 1);
  if (b.has_bands()) {
    tile.rows = min(kBandRows * evenly(ceil_div(row.target_length, kBandRows), min(room, 8)),
                    row.target_length);
    tile.sheets = clamp(room / ceil_div(tile.rows, kBandRows), 1, job.sheets());
    tile.run = kBandRows;
  } else {
    tile.run = job.config.get("bands", run_for(job, b) / kBandRows) * kBandRows;
    tile.sheets = min(room, job.sheets());
    tile.rows = evenly(row.target_length, tile.run * (room / tile.sheets));
    tile.run = evenly(tile.rows, tile.run);
  }
  return tile;
}

// Halves the side of the tile whose halo it least enlarges. False if the tile is one target.
inline bool halve(TileShape& tile, const Problem& job, const Build& b) {
  const Size unit = max(b.load, b.store), least_rows = b.stages ? 8 : 4;
  if (tile.rows > least_rows)
    tile.rows = b.has_bands() ? round_up(tile.rows / 2, kBandRows)
                              : evenly(job.row.target_length, tile.rows * 3 / 4);
  else if (tile.sheets > 1) tile.sheets = ceil_div(tile.sheets, 2);
  else if (tile.pixels > 1) tile.pixels = ceil_div(tile.pixels, 2);
  else if (tile.rows > 1) tile.rows = ceil_div(tile.rows, 2);
  else if (tile.channels > max(unit, 4) && job.channels % max(b.aligned_load(), b.store) == 0)
    tile.channels = round_up(tile.channels / 2, unit);
  else return false;
  return true;
}

// Of 256 threads. Fewer leave each thread more registers.
inline Size resident_blocks(const Problem& job, const Build& b) {
  if (job.real_bytes() == 8 && !job.selects) return 2;
  const bool has_many_taps = job.is_cubic() || job.depth.taps > 1;
  return has_many_taps && !b.has_bands() && b.stores * b.store > 2 ? 3 : 4;
}

inline void set_macros(Macros& macros, const Problem& job, const Build& b, bool buffers) {
  const auto known = [](Size count, Size most) { return count <= most ? count : 0; };
  const Size max_depth_taps = job.is_narrow() && (b.stages || !b.slides) ? 4 : 2;
  const Size max_pixel_taps = job.is_small() ? diameter_of(job.filter) : b.slides ? 4 : 8;
  const bool has_dense_pixels = b.stages || job.source.pixel == job.channels;
  macros.set("SLIDES", b.slides).set("STAGES", b.stages).set("BANDS", b.has_bands());
  macros.set("COPIES_ROWS", job.row.is_copied() && !b.stages && !job.is_fixed_point());
  macros.set("BUFFERS", buffers).set("HAS_DEPTH", job.has_depth());
  macros.set("DEPTH_TAPS", known(job.depth.taps, max_depth_taps));
  macros.set("ROW_TAPS", b.has_bands() ? 0 : known(job.row.taps, 4));
  macros.set("PIXEL_TAPS", known(job.pixel.taps, max_pixel_taps));
  macros.set("CHANNELS", has_dense_pixels ? known(job.channels, 4) : 0);
  macros.set("LOAD", b.load).set("LOADS", b.loads).set("LOAD_ROWS", b.load_rows);
  macros.set("RAGGED", b.is_ragged).set_text("LOAD_WITH", b.reads_once ? "__ldcs" : "__ldg");
  macros.set("STORE", b.store).set("STORES", b.stores).set("GATHER", b.gather);
  macros.set("ROWS", b.rows).set("MIN_BLOCKS", resident_blocks(job, b));
}

// Without a stage it adds in the same order, more slowly, and any tile of one target fits.
inline void plan_blend(const Problem& job, bool may_stage = true) {
  const Build b = choose_build(job, may_stage);
  TileShape tile = choose_tile(job, b);
  Arrangement chosen(job, b, tile);
  while (chosen.shared.bytes > kMaxSharedBytes && halve(tile, job, b))
    chosen = Arrangement(job, b, tile);
  if (b.stages && chosen.shared.bytes > job.max_shared_bytes) return plan_blend(job, false);
  // A small job's time is one thread's latency, so it is spread thinly.
  while (chosen.blocks * chosen.threads < job.multiprocessors * 768 && tile.rows > 4 &&
         !job.config.get("bands", 0)) {
    tile.rows = b.has_bands() ? round_up(tile.rows / 2, kBandRows) : ceil_div(tile.rows, 2);
    if (!b.has_bands()) tile.run = ceil_div(tile.run, 2);
    chosen = Arrangement(job, b, tile);
  }
  // A large one's blocks use their tables for several tiles, so long as waves of them remain.
  const Size waves = chosen.blocks * chosen.threads / (job.multiprocessors * 1024);
  const Size wanted = block_bytes_for(job, b) * chosen.blocks / double(job.bytes()) + 0.5;
  tile.tiles = job.config.get("tiles", clamp(min(wanted, waves * 2 / 3), 1, 8));
  while (tile.tiles > 1 && Arrangement(job, b, tile).shared.bytes > kMaxSharedBytes)
    tile.tiles /= 2;
  if (tile.tiles > 1) chosen = Arrangement(job, b, tile);

  Launch launch("blend.cu");
  launch.grid_x = chosen.blocks;
  launch.block_x = chosen.threads;
  launch.shared = chosen.shared.bytes;
  set_macros(launch.macros, job, b, chosen.buffers);
  launch.fields.set_struct("t", chosen.t);
  job.add(launch);
}
