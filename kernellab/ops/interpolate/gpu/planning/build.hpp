// Chooses what blend.cu is compiled for. The choices come from sweeps on an H100.
#pragma once
#include "problem.hpp"

constexpr Size kMaxWindow = 4;

// Sizes are in elements, and 0 stands for a run-time value. blend.cu explains each.
struct Build {
  bool stages, buffers, accumulates, reads_once = false;
  Size store, stores, gather, rows = 1;
  Size window, pixel_taps, depth_taps, channels, min_blocks;

  Size values() const { return stores * store; }
  Size columns() const { return values() / gather; }
};

inline bool straddles_sectors(const Problem& job) {
  const Strides& s = job.target;
  return ((s.batch | s.plane | s.depth | s.row) * job.itemsize | job.out.misalignment) %
         kSectorBytes;
}

inline bool can_stage(const Problem& job) {
  const bool has_wide_pixels =
      job.source.channel == 1 && job.channels * job.itemsize >= kSectorBytes;
  return (has_wide_pixels || job.has_dense_rows(job.source, job.pixel.source_length)) &&
         min(job.row.taps, job.row.readers) <= kMaxWindow;
}

// A stage loads every source once, and pays off if the targets read most of them, or some twice.
inline bool prefers_staging(const Problem& job) {
  const PlannedAxis &depth = job.depth, &row = job.row, &pixel = job.pixel;
  if (job.is_small()) {
    const bool is_plain = !job.backward && !job.method.antialias && job.filter != Filter::kArea;
    return job.filter < Filter::kArea ? row.taps * pixel.taps > 9 : !is_plain || row.grows();
  }
  const bool skips_pixels = job.channels * job.itemsize >= kSectorBytes;
  const auto share_read = [](const PlannedAxis& axis) { return least(axis.uses(), 1.0); };
  if (share_read(row) * share_read(depth) * (skips_pixels ? share_read(pixel) : 1) < 0.72)
    return false;
  const bool halves = row.taps == 2 && pixel.taps == 2 && depth.taps <= 2;
  return !halves || most(depth.uses(), most(row.uses(), pixel.uses())) > 1 ||
         straddles_sectors(job);
}

// Only a result that is a good part of the traffic repays its buffer, the sooner if rows are short.
inline bool prefers_buffering(const Problem& job) {
  return straddles_sectors(job) && !job.is_small() &&
         job.out.size() > least(job.row_elements() * job.itemsize / 256.0, 1.5) * job.x.size();
}

// More values share the work that a row takes, until their weights crowd out other blocks.
inline Size values_for(const Problem& job, const Build& b) {
  if (job.selects) return 4;
  const Size taps = job.pixel.taps;
  if (job.is_small()) return taps > diameter_of(job.filter) ? 1 : 2;
  if (!b.stages) return taps * job.row.taps * job.depth.taps > 8 ? 1 : 2;
  if (job.real_bytes() == 8 || taps > 12) return 2;
  return job.is_narrow() && job.pixel.grows() && taps > 1 ? 8 : 4;
}

// The neighbouring values of one store. If blended, many spread a warp's taps over too many banks.
inline Size neighbours_for(const Problem& job) {
  if (job.selects) return 4;
  if (job.is_small()) return 1;
  if (job.pixel.grows()) return job.is_fixed_point() ? 8 : job.pixel.taps == 1 ? 4 : 2;
  return job.is_narrow() && job.pixel.taps <= 2 ? 2 : 1;
}

inline void choose_columns(Build& b, const Problem& job) {
  const Size values = values_for(job, b);
  b.store = job.target_pack(job.widest("store_bytes"));
  b.gather = job.gather_for(b.store);
  const Size neighbours = power_below(min(neighbours_for(job), values));
  b.store = b.gather > 1 || job.channels > 4 ? b.gather : min(b.store, neighbours);
  b.stores = max(values / b.store, 1);
}

inline Build choose_build(const Problem& job, bool may_share) {
  const PlannedAxis &depth = job.depth, &row = job.row, &pixel = job.pixel;
  const auto known = [](Size count, Size most) { return count <= most ? count : 0; };
  Build b;
  b.stages = may_share && can_stage(job) && job.config.get("staged", prefers_staging(job));
  b.buffers = may_share && job.has_dense_rows(job.target, pixel.target_length) &&
              job.config.get("buffered", prefers_buffering(job));
  b.accumulates = b.stages && (row.taps > kMaxWindow || row.readers < row.taps);
  b.window = b.accumulates ? row.readers : known(row.taps, kMaxWindow);
  b.pixel_taps = known(pixel.taps, job.is_small() ? 2 * diameter_of(job.filter) : 24);
  b.depth_taps = job.has_depth() ? known(depth.taps, 2) : 0;
  b.channels = job.known_channels();
  choose_columns(b, job);
  if (!b.stages) {
    const Size loads = depth.taps * row.taps * pixel.taps * b.values();
    b.rows = job.config.get("rows", power_below(clamp((b.gather > 1 ? 16 : 32) / loads, 1, 4)));
    b.reads_once = job.reads_once();
  }
  const Size words = b.columns() * (job.selects ? 0 : b.pixel_taps) + b.values() * (b.window + 1);
  const Size registers = words * max(job.real_bytes() / 4, 1) + b.columns() + b.stores +
                         (b.stages ? 44 : 30 + b.rows * b.values());
  b.min_blocks = clamp(256 / registers, 2, 4);
  return b;
}
