// How many cycles a launch should take. It only has to rank the ways to do one job.
// The constants here and in the kernels' own models were fitted to random jobs on an H100.
#pragma once
#include "problem.hpp"

namespace cost {

constexpr double kImpossible = 1e300;
// A multiprocessor's rates, for each cycle.
constexpr double kInstructionRate = 3, kByteRate = 17;
// Cycles of a block that has a multiprocessor to itself.
constexpr double kBlockLatency = 790, kInstructionLatency = 4.2, kLoadLatency = 820;
// The share of a block's time by which the last one ends after the rest.
constexpr double kStraggling = 0.073;
constexpr double kFetchedBytes = 64;

// The source's bytes that memory sends to threads that read their own taps.
inline double gathered_bytes(const Problem& job) {
  const auto share = [&](const PlannedAxis& axis, Size stride) {
    const double beside = kFetchedBytes / (max(magnitude(stride), 1) * job.itemsize);
    return least((axis.taps + beside) / most(axis.step, 0.01), 1.0);
  };
  return job.source_bytes() * share(job.pixel, job.source.pixel) * share(job.row, job.source.row) *
         share(job.depth, job.source.depth);
}

inline double cube(double x) { return x * x * x; }

// A block's warp instructions, and its cycles of traffic and of waiting for memory.
struct Work {
  double warps, instructions, traffic, waiting;

  // Blocks run in waves. One lasts about the longest of its issuing, its traffic and a lone block.
  double cycles(Size count, Size wave) const {
    const double alone = kBlockLatency + waiting + instructions / warps * kInstructionLatency;
    const auto wave_cycles = [&](double blocks) {
      return __builtin_cbrt(cube(blocks * instructions / kInstructionRate) +
                            cube(blocks * traffic) + cube(alone));
    };
    const Size full_waves = (count - 1) / wave;
    return full_waves * wave_cycles(wave) + wave_cycles(count - full_waves * wave) +
           kStraggling * alone;
  }
};

}  // namespace cost
