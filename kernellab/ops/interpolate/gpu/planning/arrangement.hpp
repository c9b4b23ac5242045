// Lays a tile of blend.cu out over a block's threads and shared memory.
#pragma once
#include "build.hpp"

constexpr Size kBandRows = 4, kMaxBlock = 256;

// In targets. `run` is the rows that one thread takes. A block does `tiles` of them in turn.
struct TileShape {
  Size channels, pixels, rows, sheets, run, tiles = 1;
};

// The length of each part, if `length` is cut into the fewest even parts of at most `most`.
inline Size evenly(Size length, Size most) {
  return ceil_div(length, ceil_div(length, max(most, 1)));
}

// A tile's parameters, with its threads and its shared memory.
struct Arrangement {
  Tiling t;
  Size blocks, threads;
  SharedMemory shared;
  bool buffers;

  Arrangement(const Problem& job, const Build& b, TileShape tile) : t{job.resizing()} {
    const PlannedAxis &row = job.row, &pixel = job.pixel;
    // A tile starts and ends where an access does.
    tile.pixels =
        min(round_up(tile.pixels, b.store / gcd(b.store, job.channels)), pixel.target_length);
    t.pixel_alignment = b.aligned_load() / gcd(b.aligned_load(), job.channels);
    t.channels = job.channels, t.sheets = job.sheets();
    t.slices = job.depth.target_length, t.planes = job.planes;
    t.chunk_channels = tile.channels, t.tile_pixels = tile.pixels;
    t.tile_rows = tile.rows, t.tile_sheets = tile.sheets;
    t.block_sheets = tile.sheets * evenly(ceil_div(t.sheets, tile.sheets), tile.tiles);
    t.chunks = ceil_div(job.channels, tile.channels);
    t.tiles = ceil_div(pixel.target_length, tile.pixels);
    t.strips = ceil_div(row.target_length, tile.rows);
    blocks = t.chunks.value * t.tiles.value * t.strips.value * ceil_div(t.sheets, t.block_sheets);

    const Size source_rows = row.sources_of(tile.rows);
    const Size source_pixels =
        min(round_up(pixel.sources_of(tile.pixels) + t.pixel_alignment - 1, t.pixel_alignment),
            pixel.source_length);
    const auto walk = [&](Size pixels, Size width, Size count, Size run, Size rows) {
      const Size accesses = ceil_div(pixels * tile.channels, width);
      Size lanes = ceil_div(accesses * tile.sheets, count);
      if (lanes >= 2 * kWarp) lanes = round_up(lanes, 16);  // Each access then starts a sector.
      return Walk{lanes, accesses, int(run), int(lanes * ceil_div(rows, run))};
    };
    const Size real = job.real_bytes(), bands = ceil_div(tile.rows, kBandRows);
    if (b.has_bands()) {
      t.loads = walk(source_pixels, b.load, b.loads, tile.run, tile.rows);
      threads = max(round_up(evenly(t.loads.threads, block_for(job, b) * 5 / 4), kWarp), 2 * kWarp);
      threads = min(threads, kMaxBlock);
      const Size teams = max(threads / walk(tile.pixels, b.store, b.stores, 1, 1).lanes.value, 1);
      t.stores =
          walk(tile.pixels, b.store, b.stores, ceil_div(bands, teams) * kBandRows, tile.rows);
      t.band_rows = row.sources_of(kBandRows) + 1;
      t.staged_pitch = (t.loads.lanes.value * b.loads * b.load * 9 / 8 + 1) * kBandRows * real;
    } else {
      t.loads = walk(source_pixels, b.load, b.loads, b.load_rows, source_rows);
      t.stores = walk(tile.pixels, b.store, b.stores, tile.run, tile.rows);
      threads = max(round_up(evenly(t.stores.threads, kMaxBlock), kWarp), 2 * kWarp);
      t.staged_pitch = b.stages ? t.loads.lanes.value * b.loads * b.load * real : 0;
    }

    const Size row_weights = b.has_bands() ? bands * t.band_rows * kBandRows
                                           : tile.rows * (row.taps == 3 ? 4 : row.taps);
    t.sheets_at = shared.take(t.block_sheets * 2 * sizeof(Size));
    t.depth_weights_at = shared.take(t.block_sheets * job.depth.taps * real);
    t.row_starts_at = shared.take((tile.rows + 1) * sizeof(int));
    t.row_weights_at = shared.take(row_weights * real);
    t.pixel_starts_at = shared.take(tile.pixels * sizeof(int));
    t.pixel_weights_at = shared.take(tile.pixels * pixel.taps * real);
    t.staged_at = shared.take(Size(t.staged_pitch) * (b.has_bands() ? bands : source_rows));
    buffers = b.buffers && tile.channels == job.channels;
    if (buffers) add_buffer(job, tile);
  }

 private:
  void add_buffer(const Problem& job, const TileShape& tile) {
    const Strides& s = job.target;
    const Size row_bytes = tile.pixels * job.channels * job.itemsize, rows = job.row.target_length;
    const Size sheet = rows * job.pixel.target_length * job.channels;
    const Size plane = sheet * t.slices.value;
    t.joins_rows = t.tiles.value == 1 && (rows == 1 || s.row * job.itemsize == row_bytes);
    t.joins_sheets = t.joins_rows && t.strips.value == 1 && (!s.depth || s.depth == sheet) &&
                     (!s.plane || s.plane == plane) && (!s.batch || s.batch == plane * job.planes);
    // Each row lies as far past a 16-byte boundary as it does in the target.
    t.result_row_pitch = row_bytes + (t.joins_rows ? 0 : (s.row * job.itemsize - row_bytes) & 15);
    t.result_sheet_pitch = t.result_row_pitch * tile.rows + (t.joins_sheets ? 0 : 32);
    t.results_at = shared.take(Size(t.result_sheet_pitch) * tile.sheets + 16);
    t.piece_rows = t.joins_rows ? 1 : tile.rows;
    t.piece_warps =
        max(threads / kWarp / (t.joins_sheets ? 1 : tile.sheets * t.piece_rows.value), 1);
  }
};
