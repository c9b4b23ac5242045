// Chooses what blend.cu is compiled for. The choices come from sweeps on an H100.
#pragma once
#include "problem.hpp"

// With more, a tile may take only some of them.
constexpr Size kManyChannels = 16;

// Sizes are in elements. blend.cu explains each.
struct Build {
  bool slides, stages, buffers, has_wide_pixels, is_ragged = false, reads_once = false;
  Size load = 1, loads = 1, load_rows = 1;
  Size store, stores, gather, rows = 1;

  Size aligned_load() const { return is_ragged ? 1 : load; }
  bool has_bands() const { return stages && !slides; }
};

inline bool straddles_sectors(const Problem& job) {
  const Strides& s = job.target;
  return ((s.batch | s.plane | s.depth | s.row) * job.itemsize | job.out.misalignment) %
         kSectorBytes;
}

// Width first costs less if the height grows, and a target has few taps across.
// This decides the order of a sum, so it must not look at the layout.
inline bool blends_width_first(const Problem& job) {
  return job.row.grows() && (job.is_fixed_point() || job.pixel.taps <= 4);
}

// Only a result that is a good part of the traffic repays its buffer.
inline bool prefers_buffering(const Problem& job, bool has_bands) {
  const double least_growth = has_bands ? 2 : job.selects && job.is_narrow() ? 0.3 : 0.75;
  return straddles_sectors(job) && !job.is_small() && job.out.size() > least_growth * job.x.size();
}

inline bool prefers_staging(const Problem& job, const Build& b) {
  const PlannedAxis &row = job.row, &pixel = job.pixel;
  const Size taps = max(row.taps, pixel.taps);
  if (b.slides) {
    if (job.depth.taps > 2) return true;
    if (job.is_narrow() && (b.has_wide_pixels || job.channels > kManyChannels)) return false;
    // A large stage beside a buffer crowds out other blocks.
    const bool is_worth_room =
        row.step * pixel.step < (job.is_cubic() && !job.is_narrow() ? 0.4 : 0.2);
    return is_worth_room || !prefers_buffering(job, false);
  }
  if (pixel.taps > 8 || job.depth.taps > 4) return true;
  if (row.is_copied() && !job.has_depth()) return false;
  if (job.filter < Filter::kArea) return taps > 4;
  if (b.has_wide_pixels && job.is_narrow() && !job.has_depth() && taps <= 4) return false;
  // Plain interpolation, as it shrinks, needs few sources twice and may skip many.
  const bool is_plain = !job.backward && job.filter != Filter::kArea && !job.method.antialias;
  if (!is_plain || (pixel.grows() && !b.has_wide_pixels)) return true;
  return job.is_cubic() && !b.has_wide_pixels && row.step * pixel.step < 64;
}

// Elements in the widest access that the config's `key` allows.
inline Size widest(const Problem& job, const char* key) {
  return clamp(job.config.get(key, kWidestAccessBytes) / job.itemsize, 1, 8);
}

inline void choose_loads(Build& b, const Problem& job) {
  b.load = job.source_pack(min(widest(job, "load_bytes"), 4));
  // A tile may take only some of the channels.
  if (job.channels > kManyChannels) b.load = gcd(b.load, job.channels);
  if (job.is_small() && !b.has_wide_pixels && !job.config.get("load_bytes", 0)) b.load = 1;
  const Size ragged = job.is_narrow() ? 2 : 4, pixels = job.pixel.source_length;
  const bool is_dense = job.has_dense_rows(job.source, pixels) && pixels * job.channels >= ragged;
  if (b.has_bands() && b.load == 1 && is_dense) b.is_ragged = true, b.load = ragged;
  b.loads = 4 / b.load;
  b.load_rows = max(job.config.get("rows", job.has_depth() ? 2 : 4), 2);
}

// The columns that a thread owns, unless one pixel's channels make more.
inline Size columns_for(const Problem& job, const Build& b) {
  if (b.has_bands()) return job.is_narrow() && !straddles_sectors(job) ? 2 : 1;
  const bool writes_wide = b.slides || (job.out.size() > job.x.size() && !b.buffers);
  if (job.selects && writes_wide) return min(kWidestAccessBytes / job.itemsize, 8);
  if (b.slides) return b.stages && job.is_cubic() && !job.is_narrow() ? 2 : 4;
  if (job.is_fixed_point() || (job.pixel.grows() && b.buffers)) return 4;
  return job.is_narrow() || b.buffers || (job.backward && !job.row.is_copied()) ? 2 : 1;
}

inline void choose_stores(Build& b, const Problem& job) {
  b.store = job.target_pack(min(widest(job, "store_bytes"), b.stages ? 4 : 8));
  b.gather = gcd(b.store, job.channels);
  if (!b.stages) b.gather = gcd(b.gather, job.source_pack(widest(job, "load_bytes")));
  // More than two neighbours that are blended would spread a warp's taps over too many banks.
  const Size columns = columns_for(job, b);
  const Size neighbours = job.selects || job.is_fixed_point() ? columns : min(columns, 2);
  b.store = b.gather > 1 || job.channels > 4 ? b.gather : min(b.store, neighbours);
  b.stores = max(columns / b.store, 1);
}

inline Build choose_build(const Problem& job, bool may_stage) {
  const PlannedAxis &depth = job.depth, &row = job.row, &pixel = job.pixel;
  const Size pack = min(kWidestAccessBytes / job.itemsize, 8);
  Build b;
  b.has_wide_pixels = gcd(job.channels, min(job.source_pack(pack), job.target_pack(pack))) == pack;
  b.slides = blends_width_first(job);
  b.stages = may_stage && !job.selects && !job.is_fixed_point() &&
             job.config.get("staged", prefers_staging(job, b));
  b.buffers = job.has_dense_rows(job.target, pixel.target_length) &&
              job.config.get("buffered", prefers_buffering(job, b.has_bands()));
  choose_stores(b, job);
  if (b.stages) choose_loads(b, job);
  if (b.stages || b.slides) return b;

  const Size values = depth.taps * row.taps * pixel.taps * b.stores * b.store;
  const Size rows = (b.gather > 1 ? 16 : 32) / values;
  b.rows = job.config.get("rows", power_below(clamp(rows, 1, b.stores * b.store > 2 ? 2 : 4)));
  // Lines that no other warp needs are evicted first, which leaves L2 to the result.
  const bool shares_few = most(row.taps / row.step, pixel.taps / pixel.step) < 1.6;
  b.reads_once = shares_few && !depth.grows() && !row.grows() && !pixel.grows();
  return b;
}

inline Size block_for(const Problem& job, const Build& b) {
  bool is_large =
      !job.selects && !b.buffers && !b.has_wide_pixels && !job.has_depth() && job.backward;
  if (b.has_bands()) is_large = job.channels > kManyChannels || job.has_depth();
  else if (b.slides && job.is_cubic()) is_large = b.has_wide_pixels && b.stages;
  else if (b.slides)
    is_large = b.buffers ? job.is_narrow() && job.row.target_length > 64 : !job.selects;
  return job.config.get("block", is_large ? 256 : 128);
}
