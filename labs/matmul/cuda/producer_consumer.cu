// Idea: give fetching a warp of its own, so that the others never stop at a block-wide barrier.
// Mapping: the last warpgroup produces and the others consume, through the barriers of ring.cuh.
// Traffic: the same.
// Needs: sm_90a; n and k multiples of 8.
#include "ring.cuh"

__global__ void __launch_bounds__(kThreads, 1)
    producer_consumer(bf16* c, const __grid_constant__ TensorMap a,
                      const __grid_constant__ TensorMap b, int m, int n, int k) {
  Ring& ring = dynamic_shared<Ring>();
  const int2 corner = make_int2(blockIdx.x * kTileN, blockIdx.y * kTileM);
  ring.init();
  __syncthreads();  // Or a thread could wait on a barrier that is not yet set up.

  unsigned turn = 0;
  if (threadIdx.x >= kMultipliers) {
    give_registers();
    if (threadIdx.x == kMultipliers) ring.produce(turn, a, b, corner, k);
  } else {
    take_registers();
    WarpgroupSums sums;
    ring.consume(turn, sums, k, release_here);
    sums.store(c, m, n, corner);
  }
}
