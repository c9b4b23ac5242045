// Tiles as the copy engine lays them out, and a warpgroup's 64 rows of c, multiplied from them.
#pragma once
#include "tma.cuh"
#include "wgmma_instruction.cuh"

constexpr int kTileM = TILE_M, kTileN = TILE_N, kTileK = 64;
constexpr int kWarpgroup = 128, kMultipliers = kTileM / 64 * kWarpgroup;
// A swizzled box is at most 128 bytes wide, so b's tile comes as panels of 64 columns.
constexpr int kPanel = 64, kPanels = kTileN / kPanel;

struct alignas(1024) Stage {
  bf16 a[kTileM][kTileK];
  bf16 b[kPanels][kTileK][kPanel];

  // One thread fetches what the tile of c at `corner` needs, from `start` along k.
  __device__ void fill(const TensorMap& all_a, const TensorMap& all_b, int2 corner, int start,
                       Barrier& full) {
    full.arrive_expecting(sizeof(Stage));
    load_box(a, all_a, corner.y, start, full);
    for (int panel = 0; panel < kPanels; ++panel)
      load_box(b[panel], all_b, start, corner.x + panel * kPanel, full);
  }
};

// How wgmma finds an operand: its start, the bytes from panel to panel and from 8 rows to the next
// 8, all in units of 16, and the 128-byte swizzle.
__device__ inline Descriptor descriptor(const bf16* start) {
  constexpr Descriptor kPanelBytes = sizeof(bf16[kTileK][kPanel]), kEightRows = 8 * 128;
  return shared_address(start) % (1 << 18) / 16 | kPanelBytes / 16 << 16 | kEightRows / 16 << 32 |
         1ull << 62;
}

struct WarpgroupSums {
  float values[kTileN / 2] = {};

  // Starts the product as one group. Until its wait, both the stage and the sums are in use.
  __device__ void start_product(const Stage& stage) {
    const int row = threadIdx.x / kWarpgroup * 64;
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < kTileK; step += 16)
      wgmma(values, descriptor(&stage.a[row][step]), descriptor(stage.b[0][step]));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // Waits until only the latest `kRunning` products are unfinished.
  template <int kRunning> __device__ void wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
    // The compiler does not know that the wait changes the sums, and could read them before it.
    if (kRunning == 0)
      for (float& value : values) asm volatile("" : "+f"(value)::"memory");
  }

  // A warp holds 16 rows, and each 8 columns of them are spread over its lanes as mma's are.
  __device__ void store(bf16* c, int m, int n, int2 corner) const {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < kTileN / 2; i += 2) {
      const int row = corner.y + 16 * warp + lane / 4 + i % 4 * 4;
      const int column = corner.x + i / 4 * 8 + lane % 4 * 2;
      if (row < m && column < n) store_pair(c + (size_t)row * n + column, values[i], values[i + 1]);
    }
  }
};
