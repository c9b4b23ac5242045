// What two blocks of a cluster do to each other's shared memory.
#pragma once
#include "tma.cuh"

constexpr int kCluster = 2;

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// As load_box, to the same place and the same barrier in every block.
__device__ inline void multicast_box(void* to, const TensorMap& map, int row, int column,
                                     Barrier& landed) {
  constexpr unsigned short kEveryBlock = (1 << kCluster) - 1;
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
               "l"(&map), "r"(column), "r"(row), "r"(shared_address(&landed)), "h"(kEveryBlock)
               : "memory");
}

// Lane 0 arrives at block 0's copy of the barrier, and lane 1 at block 1's.
__device__ inline void release_everywhere(Barrier& empty) {
  const unsigned lane = threadIdx.x % 32;
  if (lane < kCluster)
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
                 :
                 : "r"(shared_address(&empty)), "r"(lane)
                 : "memory");
}
