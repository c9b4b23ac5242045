// Each block takes every gridDim.x-th row, and keeps its share of the weight's gradient in
// registers. A second kernel adds the shares up in a fixed order, so that results repeat to the bit.
#include "rows.cuh"

__global__ void input_gradient(
    T* dx, float* shares, const T* grad, const T* x, const T* weight, float eps, int rows, int dim) {
  Pack row[PACKS], grads[PACKS], weights[PACKS];
  float share[PACKS][WIDTH] = {};
  load_row(weights, weight, dim);
  for (long long r = blockIdx.x; r < rows; r += gridDim.x) {
    load_row(row, x + r * dim, dim);
    load_row(grads, grad + r * dim, dim);
    float squares = 0, dot = 0;
    for_each_element([&](int p, int i) {
      const float value = row[p].values[i];
      squares += value * value;
      dot += value * float(grads[p].values[i]) * float(weights[p].values[i]);
    });
    const float scale = rsqrtf(block_sum(squares) / dim + eps);
    const float projection = block_sum(dot) / dim * scale;
    for_each_element([&](int p, int i) {
      const float normed = float(row[p].values[i]) * scale, slope = grads[p].values[i];
      share[p][i] += slope * normed;
      row[p].values[i] = scale * (slope * float(weights[p].values[i]) - normed * projection);
    });
    store_row(dx + r * dim, row, dim);
  }
  for_each_element([&](int p, int i) {
    const int column = (p * blockDim.x + threadIdx.x) * WIDTH + i;
    if (column < dim) shares[1ll * blockIdx.x * dim + column] = share[p][i];
  });
}

// A block of 32 by 32 threads for each 32 columns.
__global__ void weight_gradient(T* dweight, const float* shares, int count, int dim) {
  __shared__ float totals[32][32];
  const int column = blockIdx.x * 32 + threadIdx.x;
  float total = 0;
  for (long long n = threadIdx.y; n < count && column < dim; n += 32) {
    total += shares[n * dim + column];
  }
  totals[threadIdx.y][threadIdx.x] = total;
  __syncthreads();  // The first warp reads every warp's totals.
  if (threadIdx.y > 0 || column >= dim) return;
  for (int warp = 1; warp < 32; ++warp) total += totals[warp][threadIdx.x];
  dweight[column] = total;
}
