// Plans quads.cu: uint8 images of a few channels.
#pragma once
#include "problem.hpp"

constexpr Size kMaxQuadChannels = 8, kMaxQuadSharedBytes = 48 << 10;
// Past this, a tile stages far more than its taps need.
constexpr Size kMaxStagedPerTap = 3;
// A word for each quarter of a tile's row.
constexpr Size kWidthStep = 16;

inline Rounding rounding_of(const Axis& axis) {
  return {(256 << axis.fraction_bits) - 1, 1 << (24 - axis.fraction_bits)};
}

// blend.cu is quicker unless the width shrinks steeply. Here one build serves every small image.
inline bool prefers_quads(const Problem& job) {
  const bool is_steep = job.method.antialias && job.pixel.step > 4;
  return job.is_fixed_point() && job.config.get("staged", true) && (is_steep || job.is_small());
}

// False if the rows have gaps, or a tile would be too large or mostly unused.
inline bool plan_quads(const Problem& job) {
  const PlannedAxis &row = job.row, &pixel = job.pixel;
  const Size channels = job.channels;
  QuadTiling t{job.resizing()};
  t.source_columns = pixel.source_length * channels, t.target_columns = job.row_elements();
  const bool is_sparse = most(row.step / row.taps, pixel.step / pixel.taps) > kMaxStagedPerTap;
  const bool is_dense = job.has_dense_rows(job.source, pixel.source_length) &&
                        job.has_dense_rows(job.target, pixel.target_length);
  if (is_sparse || !is_dense || t.source_columns < 4 || channels > kMaxQuadChannels) return false;

  // A small job is cut finer, so that every multiprocessor gets a few tiles.
  const bool is_small = job.x.size() + job.out.size() < job.multiprocessors << 16;
  const Size block = job.config.get("block", 256), bands = job.config.get("bands", 16);
  const Size tile_bytes = block * job.config.get("loads", is_small ? 2 : 6) * 16;

  const Size source_rows = round_up(max(4 * bands, row.taps * max(bands, 2) / 2), 8);
  const Size most_rows =
      clamp((source_rows - row.taps - 3) / most(row.step, 0.25) + 1, 1, 4 * source_rows);
  const Size strips = ceil_div(row.target_length, most_rows);
  t.strip_rows = ceil_div(row.target_length, strips);
  t.octets = ceil_div(row.sources_of(t.strip_rows), 8), t.row_quads = (row.taps + 6) / 4;

  t.tap_pairs = ceil_div(pixel.taps, 2);
  const Size room = tile_bytes / (8 * t.octets) - 2 * t.tap_pairs * channels;
  const Size cuts = ceil_div(t.target_columns, max(room / (pixel.step + 1), kWidthStep));
  const Size width = round_up(ceil_div(t.target_columns, cuts), kWidthStep);
  t.tile_pixels = min(ceil_div(width - 1, channels) + 1, pixel.target_length);
  // Taps of no weight are read too, up to a whole footprint past the end of the row.
  const Size source_pixels = min(pixel.sources_of(t.tile_pixels) + pixel.taps,
                                 Size((t.tile_pixels - 1) * pixel.step) + 3 + 2 * t.tap_pairs);
  const Size words = ceil_div((source_pixels + 1) * channels + 3, 4);

  SharedMemory shared;
  shared.take(8 * t.octets * 4 * words);
  t.blended_at = shared.take(8 * t.octets * width);
  t.pixel_heads_at = shared.take(8 * t.tile_pixels);
  t.pixel_weights_at = shared.take(4 * t.tap_pairs * t.tile_pixels);
  t.row_heads_at = shared.take(16 * t.strip_rows);
  t.row_weights_at = shared.take(8 * t.row_quads * t.strip_rows);
  if (shared.bytes > kMaxQuadSharedBytes) return false;

  t.tiles = ceil_div(t.target_columns, width), t.strips = ceil_div(row.target_length, t.strip_rows);
  t.sheets = job.sheets();
  t.planes = job.planes, t.channels = channels;
  t.source_words = words, t.width = width, t.quarter_words = width / kWidthStep;
  t.across = rounding_of(pixel), t.down = rounding_of(row);
  t.loads_words = job.source_pack(4) == 4, t.stores_words = job.target_pack(4) == 4;

  // A large job's blocks use their tables for several sheets.
  const Size waves = t.tiles.value * t.strips.value * t.sheets / (5 * job.multiprocessors);
  t.block_sheets = job.config.get("tiles", clamp(waves / 2, 1, 3));

  Launch launch("quads.cu");
  launch.grid_x = t.tiles.value * t.strips.value * ceil_div(t.sheets, t.block_sheets);
  launch.block_x = block, launch.shared = shared.bytes;
  launch.fields.set_struct("t", t);
  job.add(launch);
  return true;
}
