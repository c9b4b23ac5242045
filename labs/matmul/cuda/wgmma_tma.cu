// Idea: one thread asks the copy engine for whole tiles, which tensor cores read in place.
// Mapping: a warpgroup of 4 warps owns 64 rows of the block's tile of c.
// Traffic: the same global bytes, but no operand passes through a register.
// Needs: sm_90a; n and k multiples of 8. The copy engine pads the tiles at the edges with zeros.
#include "wgmma.cuh"

struct Shared {
  Stage stages[STAGES];
  Barrier full[STAGES];
};

__global__ void __launch_bounds__(kMultipliers)
    wgmma_tma(bf16* c, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
              int m, int n, int k) {
  Shared& shared = dynamic_shared<Shared>();
  const int2 corner = make_int2(blockIdx.x * kTileN, blockIdx.y * kTileM);
  const auto fetch = [&](unsigned turn) {
    if (threadIdx.x == 0 && turn * kTileK < k)
      shared.stages[turn % STAGES].fill(a, b, corner, turn * kTileK, shared.full[turn % STAGES]);
  };

  if (threadIdx.x == 0)
    for (Barrier& full : shared.full) full.init(1);
  __syncthreads();  // Or a thread could wait on a barrier that is not yet set up.

  WarpgroupSums sums;
  for (unsigned turn = 0; turn < STAGES; ++turn) fetch(turn);
  for (unsigned turn = 0; turn * kTileK < k; ++turn) {
    shared.full[turn % STAGES].wait(turn / STAGES);
    sums.start_product(shared.stages[turn % STAGES]);
    sums.wait<0>();
    __syncthreads();  // Or the stage could be refilled while another warp's product reads it.
    fetch(turn + STAGES);
  }
  sums.store(c, m, n, corner);
}
