// Idea: the threads of a block want the same rows and columns, so fetch them once, as tiles.
// Mapping: a block owns 32 x 32 of c and walks along k; each thread fetches one element of a tile.
// Traffic: 2 global loads per 32 multiply-adds, but still 2 shared loads for each.
// Needs: a block of 32 x 32.
#include "matmul.cuh"

constexpr int kTile = 32;

__global__ void shared_tiles(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  __shared__ float a_tile[kTile][kTile], b_tile[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const long long row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;

  float sum = 0.0f;
  for (long long start = 0; start < k; start += kTile) {
    a_tile[y][x] = row < m && start + x < k ? (float)a[row * k + start + x] : 0.0f;
    b_tile[y][x] = start + y < k && column < n ? (float)b[(start + y) * n + column] : 0.0f;
    __syncthreads();  // Or a thread could read an element that another has yet to fetch.
    for (int i = 0; i < kTile; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();  // Or the next tile could replace one that is still being read.
  }
  if (row < m && column < n) c[row * n + column] = sum;
}
