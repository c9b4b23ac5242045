// Idea: one thread adds up the k products of one element of c.
// Mapping: threadIdx.x runs down a column, so the lanes of a warp read 32 different rows of a.
// Traffic: 2 loads per multiply-add, and each load of a takes 32 sectors to deliver 64 bytes.
// Needs: nothing.
#include "matmul.cuh"

__global__ void naive(bf16* c, const bf16* a, const bf16* b, int m, int n, int k) {
  const long long row = blockIdx.x * blockDim.x + threadIdx.x;
  const long long column = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= m || column >= n) return;

  float sum = 0.0f;
  for (long long i = 0; i < k; ++i) sum += (float)a[row * k + i] * (float)b[i * n + column];
  c[row * n + column] = sum;
}
