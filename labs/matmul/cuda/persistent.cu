// Idea: a block stays for many tiles, so its producer fetches the next while this one is stored.
// Mapping: one block to a multiprocessor, striding over the tiles in the order of tile_order.cuh.
// Traffic: the same from L2, and less from memory, since neighbouring tiles run together.
// Needs: sm_90a; n and k multiples of 8.
#include "ring.cuh"
#include "tile_order.cuh"

__global__ void __launch_bounds__(kThreads, 1)
    persistent(bf16* c, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
               int m, int n, int k) {
  Ring& ring = dynamic_shared<Ring>();
  const TileOrder tiles(m, n);
  ring.init();
  __syncthreads();  // Or a thread could wait on a barrier that is not yet set up.

  unsigned turn = 0;
  if (threadIdx.x >= kMultipliers) {
    give_registers();
    if (threadIdx.x == kMultipliers)
      for (int tile = blockIdx.x; tile < tiles.count(); tile += gridDim.x)
        ring.produce(turn, a, b, tiles.corner(tile), k);
  } else {
    take_registers();
    for (int tile = blockIdx.x; tile < tiles.count(); tile += gridDim.x) {
      WarpgroupSums sums;
      ring.consume(turn, sums, k, release_here);
      sums.store(c, m, n, tiles.corner(tile));
    }
  }
}
