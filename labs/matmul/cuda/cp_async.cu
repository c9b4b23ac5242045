// Idea: always be fetching ahead: tiles by copies that pass no register, and fragments from tiles.
// Mapping: as before, with STAGES tiles in a ring; each turn of the loop commits one group.
// Traffic: the same bytes, with STAGES - 1 tiles on their way while one is multiplied.
// Needs: sm_80; m, n and k in whole tiles.
#include "mma.cuh"

// A predicate, unlike a branch, lets the compiler spread the copies among the products.
__device__ inline void start_copy(bf16* to, const bf16* from, bool is_wanted) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0;"
               "  @p cp.async.cg.shared.global [%0], [%1], 16; }"
               :
               : "r"(shared_address(to)), "l"(from), "r"((unsigned)is_wanted)
               : "memory");
}

// Waits until only the block's latest `kRunning` groups of copies are on their way.
template <int kRunning> __device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kRunning) : "memory");
  // Or a warp could read another's copy before it lands, or refill a stage that is being read.
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads)
    cp_async(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  auto& stages = dynamic_shared<Stage[STAGES]>();
  const unsigned turns = k / kTileK;
  WarpSums sums;

  // Past the end the group is empty, which keeps the waits' counts true.
  const auto fetch = [&](unsigned turn) {
    const auto copy = [&](bf16* to, const bf16* from) { start_copy(to, from, turn < turns); };
    stages[turn % STAGES].fill(a, b, n, k, turn * kTileK, copy);
    asm volatile("cp.async.commit_group;" ::: "memory");
  };

  for (unsigned turn = 0; turn < STAGES - 1; ++turn) fetch(turn);
  wait_for_copies<STAGES - 2>();
  Fragments next(stages[0], 0);
  for (unsigned turn = 0; turn < turns; ++turn)
#pragma unroll
    for (int ahead = 16; ahead <= kTileK; ahead += 16) {
      const Fragments now = next;
      if (ahead == kTileK) wait_for_copies<STAGES - 2>();
      next = Fragments(stages[(turn + ahead / kTileK) % STAGES], ahead % kTileK);
      if (ahead == 16) fetch(turn + STAGES - 1);
      sums.add_product(now);
    }
  sums.store(c, n);
}
