// Idea: ldmatrix takes an address for every row of 16 bytes, so the tiles can be swizzled.
// Mapping: a warp owns 64 x 64 of c, and each lane knows which sums it holds: see mma.cuh.
// Traffic: as before, but with SWIZZLE an ldmatrix takes 4 passes over the banks in place of 32.
// Needs: sm_80; m, n and k in whole tiles.
#include "mma.cuh"

__global__ void __launch_bounds__(kThreads)
    ldmatrix_mma(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  Stage& stage = dynamic_shared<Stage>();
  WarpSums sums;

  for (int start = 0; start < k; start += kTileK) {
    stage.fill(a, b, n, k, start, copy_chunk);
    __syncthreads();  // Or a warp could read a chunk that another has yet to fetch.
#pragma unroll
    for (int step = 0; step < kTileK; step += 16) sums.add_product(Fragments(stage, step));
    __syncthreads();  // Or the next tile could replace one that is still being read.
  }
  sums.store(c, n);
}
