// Hopper's copy engine (TMA), and the barriers that count the bytes it delivers.
#pragma once
#include <cuda.h>

#include "matmul.cuh"

// A matrix's address, shape and strides, and the box that one copy moves. kl.TensorMap makes one.
using TensorMap = CUtensorMap;

// A phase ends when all its arrivals have come and all the bytes that they announced have landed.
struct Barrier {
  unsigned long long state;

  __device__ void init(unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(arrivals)
                 : "memory");
    // Or the copy engine could find the barrier as it was before.
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ void arrive_expecting(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  // Waits for the end of phase number `phase`, of which the hardware keeps only the lowest bit.
  __device__ void wait(unsigned phase) {
    unsigned has_ended;
    do {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                   "  selp.u32 %0, 1, 0, p; }"
                   : "=r"(has_ended)
                   : "r"(shared_address(this)), "r"(phase % 2)
                   : "memory");
    } while (!has_ended);
  }
};

// Starts to copy the box at (row, column). What lies outside the matrix arrives as zeros.
__device__ inline void load_box(void* to, const TensorMap& map, int row, int column,
                                Barrier& landed) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(to)),
               "l"(&map), "r"(column), "r"(row), "r"(shared_address(&landed))
               : "memory");
}
