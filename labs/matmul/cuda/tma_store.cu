// Idea: tensor cores idle while c is stored, so hand it to the copy engine and start the next tile.
// Mapping: as before; each warp sends its own rows, through outbox.cuh.
// Traffic: c leaves in whole lines of 128 bytes, where each store filled half of 8 sectors.
// Needs: sm_90a; rows that start at multiples of 16 bytes.
#include "outbox.cuh"
#include "ring.cuh"
#include "tile_order.cuh"

struct Shared {
  Outbox outbox;
  Ring ring;
};

__global__ void __launch_bounds__(kThreads, 1)
    tma_store(const __grid_constant__ TensorMap c, const __grid_constant__ TensorMap a,
              const __grid_constant__ TensorMap b, int m, int n, int k) {
  auto& [outbox, ring] = dynamic_shared<Shared>();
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
      outbox.send(sums, c, tiles.corner(tile));
    }
    wait_for_stores<0>();  // Or the block's shared memory could be gone before it is read.
  }
}
