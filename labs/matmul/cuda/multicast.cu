// Idea: two tiles of c, one above the other, need the same tile of b: fetch it once for both.
// Mapping: a cluster of two blocks takes such a pair; each fetches half of b's panels for both.
// Traffic: a third less from L2 at 128 x 256. A stage is empty only when both blocks have left it.
// Needs: sm_90a; rows that start at multiples of 16 bytes; cluster=2.
#include "cluster.cuh"
#include "outbox.cuh"
#include "ring.cuh"
#include "tile_order.cuh"

struct Shared {
  Outbox outbox;
  Ring ring;
};

__global__ void __launch_bounds__(kThreads, 1)
    multicast(const __grid_constant__ TensorMap c, const __grid_constant__ TensorMap a,
              const __grid_constant__ TensorMap b, int m, int n, int k) {
  auto& [outbox, ring] = dynamic_shared<Shared>();
  const TileOrder pairs(m, n, kCluster * kTileM);
  const int rank = blockIdx.x % kCluster, clusters = gridDim.x / kCluster;
  ring.init(kCluster);
  sync_cluster();  // Or a block could signal a barrier that the other has yet to set up.

  unsigned turn = 0;
  if (threadIdx.x >= kMultipliers) {
    give_registers();
    if (threadIdx.x == kMultipliers)
      for (int pair = blockIdx.x / kCluster; pair < pairs.count(); pair += clusters) {
        const int2 corner = pairs.corner(pair);
        for (int start = 0; start < k; start += kTileK, ++turn) {
          const unsigned slot = ring.claim(turn);
          Stage& stage = ring.stages[slot];
          Barrier& full = ring.full[slot];
          full.arrive_expecting(sizeof(Stage));
          load_box(stage.a, a, corner.y + rank * kTileM, start, full);
          for (int panel = rank; panel < kPanels; panel += kCluster)
            multicast_box(stage.b[panel], b, start, corner.x + panel * kPanel, full);
        }
      }
  } else {
    take_registers();
    for (int pair = blockIdx.x / kCluster; pair < pairs.count(); pair += clusters) {
      const int2 corner = pairs.corner(pair);
      WarpgroupSums sums;
      ring.consume(turn, sums, k, release_everywhere);
      outbox.send(sums, c, make_int2(corner.x, corner.y + rank * kTileM));
    }
    wait_for_stores<0>();  // Or the block's shared memory could be gone before it is read.
  }
  sync_cluster();  // Or a block could leave while the other still signals its barriers.
}
