// A ring of stages between one producer and the warps that multiply. Each side counts its turns.
#pragma once
#include "wgmma.cuh"

constexpr int kThreads = kMultipliers + kWarpgroup;

struct Ring {
  Stage stages[STAGES];
  Barrier full[STAGES], empty[STAGES];

  // A stage is empty once every multiplying warp of `blocks` blocks has said so.
  __device__ void init(int blocks = 1) {
    for (int slot = 0; slot < STAGES && threadIdx.x == 0; ++slot) {
      full[slot].init(1);
      empty[slot].init(blocks * kMultipliers / 32);
    }
  }

  // The slot for this turn, once its readers of the lap before have left it.
  __device__ unsigned claim(unsigned turn) {
    if (turn >= STAGES) empty[turn % STAGES].wait(turn / STAGES - 1);
    return turn % STAGES;
  }

  __device__ void produce(unsigned& turn, const TensorMap& a, const TensorMap& b, int2 corner,
                          int k) {
    for (int start = 0; start < k; start += kTileK, ++turn) {
      const unsigned slot = claim(turn);
      stages[slot].fill(a, b, corner, start, full[slot]);
    }
  }

  // One product is always left running, so a stage is released a turn after it was taken.
  template <class Release>
  __device__ void consume(unsigned& turn, WarpgroupSums& sums, int k, Release release) {
    for (int start = 0; start < k; start += kTileK, ++turn) {
      full[turn % STAGES].wait(turn / STAGES);
      sums.start_product(stages[turn % STAGES]);
      sums.wait<1>();
      if (start > 0) release(empty[(turn - 1) % STAGES]);
    }
    sums.wait<0>();
    release(empty[(turn - 1) % STAGES]);
  }
};

__device__ inline void release_here(Barrier& empty) {
  if (threadIdx.x % 32 == 0) empty.arrive();
}

// Three warpgroups start with 168 registers a thread. The producer's hands most of its own over.
__device__ inline void give_registers() {
  if (kThreads == 384) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
}

__device__ inline void take_registers() {
  if (kThreads == 384) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
}
