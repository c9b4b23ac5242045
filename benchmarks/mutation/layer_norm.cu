// A warp for each row: the mean, then the variance about it, then the scaled result.
__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__global__ void layer_norm(float* out, const float* x, const float* gain, int rows, int columns) {
  const long long row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  x += row * columns;
  out += row * columns;
  float total = 0, squares = 0;
  for (int c = threadIdx.x; c < columns; c += 32) total += x[c];
  const float mean = warp_sum(total) / columns;
  for (int c = threadIdx.x; c < columns; c += 32) squares += (x[c] - mean) * (x[c] - mean);
  const float scale = rsqrtf(warp_sum(squares) / columns + 1e-5f);
  for (int c = threadIdx.x; c < columns; c += 32) out[c] = (x[c] - mean) * scale * gain[c];
}
