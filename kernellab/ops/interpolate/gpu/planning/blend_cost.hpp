// How many cycles an arrangement of blend.cu should take.
#pragma once
#include "arrangement.hpp"
#include "cost.hpp"

namespace cost {

// Instructions of one warp.
constexpr double kStart = 12, kWeight = 39, kCubicOrSmoothWeight = 7.7;
constexpr double kSourceRow = 2.7, kSlice = 26, kTap = 2.6, kGlobalLoad = 0.91;
constexpr double kTargetRow = 21, kWindowValue = 0.46;
constexpr double kStagedBox = 29, kBufferedBox = 44, kPiece = 18, kAccess = 8.3, kBulkCopy = 12;
// Bytes that take as long as the ragged ends of a piece, of a row, and of one warp's store.
constexpr double kLoadedPiece = 26, kStoredPiece = 160, kStoredRow = 26, kStraddlingStore = 18;
// A halo comes from L2. Memory slows as the blocks that run together spread over more of it.
constexpr double kHaloShare = 0.12, kSlowingPerDoubling = 0.055, kCompactBytes = 32 << 10;
constexpr double kBoxLatency = 520;
// Rows that straddle sectors, or have few bytes, are slower than all this explains, in any tile.
constexpr double kStraddlingShare = 0.07, kShortRowBytes = 3.2;

struct Block {
  const Problem& job;
  const Build& b;
  const Arrangement& a;
  const double warps = a.threads / kWarp;
  // For one tile.
  const double staged_boxes = b.stages ? ceil_div(a.source.row, a.stage.rows) : 0;
  const double buffered_boxes = b.buffers ? ceil_div(a.tile.row, a.buffer.rows) : 0;

  double table_instructions(const PlannedAxis& axis, Size entries) const {
    const double weight = kWeight + kCubicOrSmoothWeight * (job.is_cubic() + job.method.antialias);
    return ceil_div(entries, kWarp) * kStart * (1 + job.backward) +
           (job.selects ? 0 : ceil_div(entries * axis.taps, kWarp) * weight);
  }

  double box_instructions(const PlannedBox& box, bool is_bulk) const {
    const Size pieces = volume(box.pieces), rounds = ceil_div(pieces * box.lanes, kWarp);
    return rounds * kPiece +
           (is_bulk ? pieces * kBulkCopy : rounds * ceil_div(box.accesses(), box.lanes) * kAccess);
  }

  double instructions() const {
    const double tables = table_instructions(job.pixel, a.tile.pixel) +
                          (job.row.is_copied() ? 0 : table_instructions(job.row, a.tile.row)) +
                          (job.has_depth() ? table_instructions(job.depth, a.tile.depth) : 0);
    const double rows = a.tile.row, reads = b.stages ? a.source.row : rows * job.row.taps;
    const double blended = job.selects ? 0 : b.values();
    const double tap = b.columns() * (b.stages ? 1 : 1 + kGlobalLoad) + blended * kTap;
    const double slice = job.pixel.taps * tap + (job.has_depth() && !job.selects ? kSlice : 0);
    const double blending = reads * (kSourceRow + job.depth.taps * slice) + rows * kTargetRow +
                            (reads + rows) * blended * b.window * kWindowValue;
    const double moving =
        staged_boxes * (warps * kStagedBox + box_instructions(a.stage, a.loads_in_bulk)) +
        buffered_boxes * (warps * kBufferedBox + box_instructions(a.buffer, false));
    return tables + a.passes * (warps * blending + moving);
  }

  // The block's share of the arrays, and its halo.
  double bytes() const {
    const double source = job.source_bytes();
    const double loaded = 1.0 * a.blocks * a.passes * volume(a.source) * job.itemsize;
    const double needed = b.stages ? least(source, loaded) : gathered_bytes(job);
    const double halo = most(loaded - source, 0.0);
    return (job.target_bytes() + needed + kHaloShare * halo) / a.blocks;
  }

  double ragged_bytes() const {
    const double pieces = staged_boxes * volume(a.stage.pieces) * kLoadedPiece +
                          buffered_boxes * volume(a.buffer.pieces) * kStoredPiece;
    if (b.buffers) return a.passes * pieces;
    const Size lines = a.tile.depth * a.tile.plane;
    const Size runs = a.cuts.channel > 1              ? lines * a.tile.pixel
                      : a.cuts.pixel > 1 || lines > 1 ? lines
                                                      : 0;
    const double stores = straddles_sectors(job) ? warps * b.stores : 0;
    return a.passes * (pieces + a.tile.row * (runs * kStoredRow + stores * kStraddlingStore));
  }

  double waiting_cycles() const {
    const double loads = b.stages ? 0 : ceil_div(a.tile.row, b.rows);
    return a.passes * ((staged_boxes + buffered_boxes) * kBoxLatency + loads * kLoadLatency);
  }
};

inline double cycles(const Problem& job, const Build& b, const Arrangement& a) {
  constexpr Size kReservedBytes = 1024, kMaxResident = 32;
  const Size count = ceil_div(a.blocks, job.multiprocessors);
  const Size by_shared =
      (job.max_shared_bytes + kReservedBytes) / (a.shared.bytes + kReservedBytes);
  const Size wave =
      min(min(by_shared, b.min_blocks * kMaxBlock / a.threads), min(count, kMaxResident));

  const Block block{job, b, a};
  const double bytes = block.bytes();
  const double spread = __builtin_log2(1 + wave * bytes / a.passes / kCompactBytes);
  const double traffic =
      (bytes + block.ragged_bytes()) / kByteRate * (1 + kSlowingPerDoubling * spread);
  const Work work{block.warps, block.instructions(), traffic, block.waiting_cycles()};
  return work.cycles(count, wave) * (1 + straddles_sectors(job) * kStraddlingShare +
                                     kShortRowBytes / (job.row_elements() * job.itemsize + 8));
}

}  // namespace cost
