// What the plans of the CUDA kernels share.
#pragma once
#include "axes.hpp"

// Times in these files are of float16 sums on an H100.
// 2^28 elements take 176 us with 64 KB in flight per multiprocessor, and 180 us with half that.
constexpr Size kThreadsPerMultiprocessor = 1024, kBytesInFlightPerThread = 64;
// Blocks that do not fit in one wave should make this many, or the last runs on an idle machine.
constexpr Size kEnoughWaves = 8;
constexpr Size kSmallBlock = 256, kLargeBlock = 1024, kMaxSplits = 65535;
// With fold.cuh's subtotals, no thread then adds more than 32 terms in a row.
constexpr Size kMaxRounds = 32 * 32;

// An entry of fold.cuh's Axes.
struct DividingAxis {
  Divisor length;
  Size stride, out_stride;
};

// For an Axes of at least `rank`: one more division is cheaper than another compilation.
inline std::vector<DividingAxis> dividing(const Axes& axes, unsigned rank) {
  std::vector<DividingAxis> packed;
  for (const Axis& axis : axes)
    packed.push_back({max(axis.length, 1), axis.stride, axis.out_stride});
  while (packed.size() < rank) packed.push_back({1, 0, 0});
  return packed;
}

struct GpuReduction : Reduction {
  using Reduction::Reduction;

  Size widest_pack = max(config.get("vector", kWidestAccessBytes) / x.itemsize, 1);
  Size full_threads = multiprocessors * kThreadsPerMultiprocessor;  // keep the memory system busy
  Size start = x.misalignment / x.itemsize + origin;                // from an aligned address

  // The widest pack that divides `along`, and is aligned wherever the other axes lead.
  Size aligned_pack(const Axis& along) const {
    if (along.stride != 1) return 1;
    Size pack = gcd(gcd(widest_pack, start), along.length);
    for (const Axes* axes : {&kept, &reduced})
      for (const Axis& axis : *axes)
        if (&axis != &along) pack = gcd(pack, axis.stride);
    return pack;
  }

  // `splits` as the config or accuracy has it. A lone block would go `rounds` rounds, of which
  // there could be `parts` shares.
  Size settled(Size splits, Size rounds, Size parts) const {
    splits = max(config.get("splits", splits), ceil_div(rounds, kMaxRounds));
    return max(min(min(splits, parts), kMaxSplits), 1);
  }

  // Each tile of `tile_outputs` outputs gets `splits` blocks.
  void finish_in_splits(Launch& launch, Size tiles, Size splits, Size tile_outputs) const {
    // A thread's counter may run past the end by a whole grid, so counts get headroom.
    const Size reach = max(max(x.span(), out.span()), max(x.size(), out.size()));
    launch.macros.set_text("INDEX", reach < 1 << 30 ? "int" : "long long");
    launch.grid_x = tiles, launch.grid_y = splits;
    finish(launch, splits > 1 ? tiles * splits * tile_outputs : 0, tiles);
  }
};
