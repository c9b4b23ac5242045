// Idea: a tensor core multiplies 16 x 16 matrices for a whole warp, in place of 128 instructions.
// Mapping: a warp owns 64 x 64 of c, as 4 x 4 fragments whose layout over the lanes is hidden.
// Traffic: 16-byte global loads; each fragment that is read from shared memory is used 4 times.
// Needs: sm_80; m, n and k in whole tiles; no swizzle, which load_matrix_sync cannot follow.
#include <mma.h>

#include "tile.cuh"

using namespace nvcuda::wmma;

__global__ void __launch_bounds__(kThreads)
    wmma(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  Stage& stage = dynamic_shared<Stage>();
  fragment<accumulator, 16, 16, 16, float> sums[4][4];
  for (auto& row : sums)
    for (auto& sum : row) fill_fragment(sum, 0.0f);

  for (int start = 0; start < k; start += kTileK) {
    stage.fill(a, b, n, k, start, copy_chunk);
    __syncthreads();  // Or a warp could read a chunk that another has yet to fetch.
    for (int step = 0; step < kTileK; step += 16) {
      fragment<matrix_a, 16, 16, 16, bf16, row_major> a_parts[4];
      fragment<matrix_b, 16, 16, 16, bf16, row_major> b_parts[4];
      for (int i = 0; i < 4; ++i) {
        load_matrix_sync(a_parts[i], stage.a.at(warp_row() + 16 * i, step), kTileK);
        load_matrix_sync(b_parts[i], stage.b.at(step, warp_column() + 16 * i), kTileN);
      }
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) mma_sync(sums[i][j], a_parts[i], b_parts[j], sums[i][j]);
    }
    __syncthreads();  // Or the next tile could replace one that is still being read.
  }

  // No lane knows which sums it holds, so they go through shared memory to be rounded.
  float* patch = dynamic_shared<float[kThreads / 32][16 * 16]>()[threadIdx.x / 32];
  c += size_t(blockIdx.y * kTileM + warp_row()) * n + blockIdx.x * kTileN + warp_column();
#pragma unroll
  for (int part = 0; part < 16; ++part) {
    store_matrix_sync(patch, sums[part / 4][part % 4], 16, mem_row_major);
    __syncwarp();  // Or a lane could read a sum that another has yet to write.
    for (int at = threadIdx.x % 32; at < 16 * 16; at += 32)
      c[size_t(part / 4 * 16 + at / 16) * n + part % 4 * 16 + at % 16] = patch[at];
    __syncwarp();  // Or the next fragment could replace sums that are still being read.
  }
}
