// Idea: swap the roles of x and y, so that the lanes of a warp read neighbouring addresses.
// Mapping: threadIdx.x runs along a row; a warp shares one element of a and reads 32 of b.
// Traffic: 2 loads per multiply-add, of 1 and 2 sectors.
// Needs: nothing.
#include "matmul.cuh"

__global__ void coalesced(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  const long long row = blockIdx.y * blockDim.y + threadIdx.y;
  const long long column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= m || column >= n) return;

  float sum = 0.0f;
  for (long long i = 0; i < k; ++i) sum += (float)a[row * k + i] * (float)b[i * n + column];
  c[row * n + column] = sum;
}
