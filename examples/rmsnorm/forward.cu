// A block for each row, which is read once, kept in registers, and written once.
#include "rows.cuh"

__global__ void rmsnorm(T* out, const T* x, const T* weight, float eps, int dim) {
  const long long start = 1ll * blockIdx.x * dim;
  Pack row[PACKS], weights[PACKS];
  load_row(row, x + start, dim);
  load_row(weights, weight, dim);
  float squares = 0;
  for_each_element([&](int p, int i) {
    const float value = row[p].values[i];
    squares += value * value;
  });
  const float scale = rsqrtf(block_sum(squares) / dim + eps);
  for_each_element([&](int p, int i) {
    row[p].values[i] = float(row[p].values[i]) * scale * float(weights[p].values[i]);
  });
  store_row(out + start, row, dim);
}
