// Idea: a thread that owns 8 x 8 of c uses each value that it reads 8 times, from a register.
// Mapping: a block owns 128 x 128 of c; a thread's rows and columns are 16 apart.
// Traffic: 16 shared loads per 64 multiply-adds, and 2 global loads per 128.
// Needs: a block of 16 x 16.
#include "matmul.cuh"

constexpr int kSide = 16, kOwned = 8, kTile = kSide * kOwned;

__global__ void __launch_bounds__(kSide * kSide, 2)
    register_tiles(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  __shared__ float a_tile[kTile][kSide], b_tile[kSide][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const long long first_row = blockIdx.y * kTile + y, first_column = blockIdx.x * kTile + x;

  float sums[kOwned][kOwned] = {};
  for (long long start = 0; start < k; start += kSide) {
    for (int offset = 0; offset < kTile; offset += kSide) {
      const long long row = first_row + offset, column = first_column + offset;
      const bool in_a = row < m && start + x < k, in_b = start + y < k && column < n;
      a_tile[y + offset][x] = in_a ? (float)a[row * k + start + x] : 0.0f;
      b_tile[y][x + offset] = in_b ? (float)b[(start + y) * n + column] : 0.0f;
    }
    __syncthreads();  // Or a thread could read an element that another has yet to fetch.
#pragma unroll
    for (int step = 0; step < kSide; ++step)
      for (int i = 0; i < kOwned; ++i)
        for (int j = 0; j < kOwned; ++j)
          sums[i][j] += a_tile[y + i * kSide][step] * b_tile[step][x + j * kSide];
    __syncthreads();  // Or the next tile could replace one that is still being read.
  }
#pragma unroll
  for (int i = 0; i < kOwned; ++i)
    for (int j = 0; j < kOwned; ++j) {
      const long long row = first_row + i * kSide, column = first_column + j * kSide;
      if (row < m && column < n) c[row * n + column] = sums[i][j];
    }
}
