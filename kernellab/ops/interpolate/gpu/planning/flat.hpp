// Plans flat.cu, for a dense result whose targets have few taps.
#pragma once
#include "cost.hpp"

namespace cost {

// Instructions of one warp: to start, and then for each pass. A load costs more for each line.
constexpr double kFlatStart = 40, kReach = 4.6, kBackwardReach = 52, kReachWeight = 28;
constexpr double kPass = 11, kBlendedTap = 1.4, kLoad = 4.5, kLoadedLine = 0.56;
// Traffic slows as blocks that make many passes drift apart, and as a warp's loads spread.
constexpr double kLeastSlowing = 0.95, kSlowingPerDoubledPasses = 0.09, kSlowingPerLine = 0.009;
// Memory idles while the first wave of blocks starts.
constexpr double kIdleShare = 0.5;

}  // namespace cost

// Axes, from the fastest on, that may run as one.
struct Run {
  Size length = 1, stride = 0;
  bool is_even = true;

  Run& join(Size count, Size step) {
    if (length == 1) stride = step;
    is_even &= count == 1 || step == length * stride;
    length *= count;
    return *this;
  }
};

// Of the widths of a store and the numbers of passes, it takes the pair that should be quickest.
class FlatSearch {
 public:
  double least_cycles = cost::kImpossible;  // 0 if the config insists on this kernel.

  explicit FlatSearch(const Problem& job) : job(job) {
    // A small job sticks to the few builds of blend.cu.
    const bool asks_for_blend = job.config.get("staged", 0) || job.config.get("buffered", 0);
    if (!job.config.get("flat", !job.is_small() && !asks_for_blend) || !is_possible()) return;
    const Size widest = gcd(job.widest("store_bytes"), job.out.misalignment / job.itemsize);
    const Size gather = job.gather_for(widest);
    const Size columns =
        min(widest / gather, power_below(job.selects ? 8 : min(kMaxThreadLoads / taps, 4)));
    // Stores of one or two bytes are too many, unless each has many taps.
    const Size fewest = job.config.get("store_bytes", 0) ? columns
                        : taps < 3 ? clamp(4 / (gather * job.itemsize), 1, columns)
                                   : 1;
    for (Size count = fewest; count <= columns; count *= 2)
      for (const Size waves : {1, 2, 3, 4, 6, 8, 12, 16, 32}) consider(count, gather, waves);
    if (job.config.get("flat", 0) && least_cycles < cost::kImpossible) least_cycles = 0;
  }

  void add() const {
    Striding s{job.resizing()};
    s.source.plane = planes.stride;
    s.channels = job.channels, s.row_elements = job.row_elements();
    s.rows = rows, s.slices = job.depth.target_length;
    s.source_step = best.step * planes.stride, s.target_step = best.step * plane_elements;
    s.whole_passes = planes.length / best.step;
    s.left_over = planes.length % best.step * plane_elements;

    Launch launch("flat.cu");
    launch.grid_x = best.blocks, launch.block_x = block;
    Macros& macros = launch.macros;
    macros.set("PIXEL_TAPS", job.pixel.taps).set("ROW_TAPS", row_taps);
    macros.set("DEPTH_TAPS", depth_taps).set("CHANNELS", job.known_channels());
    macros.set("STORE", best.store).set("GATHER", best.store / best.columns);
    macros.set("STRADDLES", best.straddles).set("UNROLL", best.unroll);
    macros.set_text("LOAD_WITH", job.reads_once() ? "__ldcs" : "__ldg");
    macros.set("MIN_BLOCKS", best.min_blocks);
    launch.fields.set_struct("s", s);
    job.add(launch);
  }

 private:
  static constexpr Size kMaxTaps = 64, kMaxAxisTaps = 12, kMaxThreadLoads = 16;
  static constexpr Size kWordsInFlight = 8, kMaxPassElements = 1 << 30;

  struct Shape {
    Size columns, store, unroll, min_blocks, blocks;
    Size step;  // Planes from one pass to the next.
    bool straddles;
  };

  const Problem& job;
  // A height that is copied counts as more planes.
  const bool has_rows = job.has_depth() || !job.row.is_copied();
  const Size rows = has_rows ? job.row.target_length : 1;
  const Run planes = Run()
                         .join(job.row.target_length / rows, job.source.row)
                         .join(job.planes, job.source.plane)
                         .join(job.batch, job.source.batch);
  const Size plane_elements = job.row_elements() * rows * job.depth.target_length;
  const Size row_taps = has_rows * job.row.taps, depth_taps = job.has_depth() * job.depth.taps;
  const Size taps = Size(job.pixel.taps) * job.row.taps * job.depth.taps;
  const Size block = job.config.get("block", kMaxBlock);
  Shape best;

  bool is_possible() const {
    const Strides& s = job.target;
    Run target;
    target.join(job.channels, s.channel).join(job.pixel.target_length, s.pixel);
    target.join(job.row.target_length, s.row).join(job.depth.target_length, s.depth);
    target.join(job.planes, s.plane).join(job.batch, s.batch);
    return planes.is_even && target.is_even && target.stride == 1 && !job.is_fixed_point() &&
           taps <= kMaxTaps && max(job.pixel.taps, max(row_taps, depth_taps)) <= kMaxAxisTaps;
  }

  void consider(Size columns, Size gather, Size waves) {
    Shape shape{columns, columns * gather};
    shape.straddles = job.row_elements() % shape.store;
    const Size words = taps * columns * max(gather * job.itemsize / 4, 1);
    shape.unroll = job.config.get("rows", power_below(min(kWordsInFlight / words, 4)));
    const Size weights =
        columns * job.pixel.taps + (shape.straddles ? columns : 1) * (row_taps + depth_taps);
    const Size registers = 18 + 2 * columns + min(shape.unroll * words, 32) +
                           (job.selects ? 0 : (weights + shape.store) * job.real_bytes() / 4);
    // Seven blocks would leave a thread no more registers than eight do.
    shape.min_blocks = registers <= 32 ? 8 : clamp(256 / registers, 2, 6);

    // A step of whole sectors keeps every pass as aligned as the first.
    const Size sector = kSectorBytes / job.itemsize, period = sector / gcd(sector, plane_elements);
    const Size threads = waves * job.multiprocessors * shape.min_blocks * kMaxBlock;
    const Size passes = job.config.get("tiles", 0);
    const Size step = passes ? planes.length / passes : threads * shape.store / plane_elements;
    shape.step = clamp(step / period * period, period, round_up(planes.length, period));
    const Size pass_elements = min(shape.step, planes.length) * plane_elements;
    if (pass_elements > kMaxPassElements) return;
    shape.blocks = ceil_div(pass_elements, shape.store * block);
    if (const double cycles = cycles_of(shape); cycles < least_cycles)
      least_cycles = cycles, best = shape;
  }

  double start_instructions(const Shape& shape) const {
    using namespace cost;
    const auto reach = [&](Size taps) {
      const double weights = job.filter < Filter::kArea ? 0 : taps * kReachWeight;
      return taps ? kReach + job.backward * kBackwardReach + weights : 0;
    };
    // A warp works a column's row out afresh if any of its lanes starts a new one there.
    const double new_rows =
        least(1.0 * kWarp * shape.store / job.row_elements(), 1.0 * shape.columns);
    const double lines = 1 + shape.straddles * new_rows * (shape.columns - 1) / shape.columns;
    return kFlatStart + shape.columns * reach(job.pixel.taps) +
           lines * (reach(row_taps) + reach(depth_taps));
  }

  double cycles_of(const Shape& shape) const {
    using namespace cost;
    // The cache lines that one load of a warp touches: along a row, and in the rows that follow.
    const double targets = kWarp * shape.store, pixel_bytes = job.channels * job.itemsize;
    const double along =
        targets * job.itemsize * (pixel_bytes < kLineBytes ? job.pixel.step : 1) / kLineBytes;
    const double down =
        targets / job.row_elements() *
        least(job.row.step * job.pixel.source_length * pixel_bytes / kLineBytes, 1.0);
    const double load = kLoad + kLoadedLine * least(along + down, 32.0);
    const double pass =
        kPass + taps * (shape.columns * load + !job.selects * shape.store * kBlendedTap);

    const double passes = most(1.0 * planes.length / shape.step, 1.0), warps = block / kWarp;
    const double slowing =
        kLeastSlowing + kSlowingPerDoubledPasses * __builtin_log2(passes) +
        (shape.columns * job.pixel.taps > 1) * kSlowingPerLine * least(along, 32.0);
    const double bytes = job.target_bytes() + gathered_bytes(job);
    const double start = warps * start_instructions(shape);
    const Work work{warps, start + warps * passes * pass,
                    bytes / shape.blocks / kByteRate * slowing,
                    __builtin_ceil(passes / shape.unroll) * kLoadLatency};
    const Size count = ceil_div(shape.blocks, job.multiprocessors);
    const Size wave = min(count, shape.min_blocks * kMaxBlock / block);
    return work.cycles(count, wave) + kIdleShare * wave * start / kInstructionRate;
  }
};
