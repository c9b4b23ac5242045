// Idea: fetch the next tiles while this one is multiplied, with copies that pass no register.
// Mapping: as before, with STAGES tiles in a ring; each turn of the loop commits one group.
// Traffic: the same bytes, with STAGES - 1 tiles on their way at any time.
// Needs: sm_80; m, n and k in whole tiles.
#include "mma.cuh"

__device__ inline void start_copy(bf16* to, const bf16* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
               : "memory");
}

__global__ void __launch_bounds__(kThreads)
    cp_async(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  auto& stages = dynamic_shared<Stage[STAGES]>();
  const unsigned turns = k / kTileK;
  WarpSums sums;

  // Past the end the group is empty, which keeps the wait's count true.
  const auto fetch = [&](unsigned turn) {
    if (turn < turns) stages[turn % STAGES].fill(a, b, n, k, turn * kTileK, start_copy);
    asm volatile("cp.async.commit_group;" ::: "memory");
  };

  for (unsigned turn = 0; turn < STAGES - 1; ++turn) fetch(turn);
  for (unsigned turn = 0; turn < turns; ++turn) {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    // Or a warp could read another's copy before it lands, or refill a stage that is being read.
    __syncthreads();
    fetch(turn + STAGES - 1);
#pragma unroll
    for (int step = 0; step < kTileK; step += 16)
      sums.add_product(Fragments(stages[turn % STAGES], step));
  }
  sums.store(c, n);
}
