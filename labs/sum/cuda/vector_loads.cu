// Idea: memory is kept busy by bytes in flight, so ask for 32 per thread at a time instead of 2.
// Mapping: gridDim.y blocks stride along each row, 8 elements to a thread; each writes one total.
// Traffic: 2 bytes per element, in an eighth as many requests.
// Needs: blockDim.x a multiple of 32.
#include "block_total.cuh"
#include "thread_total.cuh"

__global__ void vector_loads(float* out, const __half* x, long long length) {
  const __half* row = x + blockIdx.x * length;
  const long long step = (long long)gridDim.y * blockDim.x;

  float total = thread_total(row, length, blockIdx.y * blockDim.x + threadIdx.x, step);

  total = block_total(total);
  if (threadIdx.x == 0) out[blockIdx.x * gridDim.y + blockIdx.y] = total;
}
