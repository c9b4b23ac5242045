// A warp's 16 rows of c leave through shared memory, 64 columns at a time, by the copy engine.
#pragma once
#include "wgmma.cuh"

// Room for the whole tile would cost the ring a stage, which loses more than it gains.
constexpr int kBoxes = kPanels < 2 ? kPanels : 2;

__device__ inline unsigned rounded_pair(const float* sums) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(sums[0], sums[1]);
  return reinterpret_cast<const unsigned&>(pair);
}

// The reverse of ldmatrix: 16 x 16 sums go to the rows that the lanes name.
__device__ inline void stmatrix(bf16* row, const float* sums) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(shared_address(row)), "r"(rounded_pair(sums)), "r"(rounded_pair(sums + 2)),
                 "r"(rounded_pair(sums + 4)), "r"(rounded_pair(sums + 6))
               : "memory");
}

// Starts to copy a box to (row, column), as one group. What lies outside the matrix is dropped.
__device__ inline void store_box(const TensorMap& map, int row, int column, const void* from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
               :
               : "l"(&map), "r"(column), "r"(row), "r"(shared_address(from))
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until only this thread's latest `kRunning` stores are still reading shared memory.
template <int kRunning> __device__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kRunning) : "memory");
}

struct alignas(1024) Outbox {
  bf16 boxes[kMultipliers / 32][kBoxes][16][kPanel];

  __device__ void send(const WarpgroupSums& sums, const TensorMap& c, int2 corner) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      auto& box = boxes[warp][panel % kBoxes];
      if (lane == 0) wait_for_stores<kBoxes - 1>();
      __syncwarp();  // Or a lane could overwrite a box that is still being sent.
#pragma unroll
      for (int column = 0; column < kPanel; column += 16)
        stmatrix(&box[lane % 16][(column + lane / 16 * 8) ^ (lane % 8 * 8)],
                 &sums.values[(panel * kPanel + column) / 2]);
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncwarp();  // With the fence: or the copy engine could read the box before it is written.
      if (lane == 0) store_box(c, corner.y + 16 * warp, corner.x + panel * kPanel, box);
    }
  }
};
