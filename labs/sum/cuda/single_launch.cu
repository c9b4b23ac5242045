// Idea: the last block of a row to finish adds up the blocks' totals, which saves a launch.
// Mapping: gridDim.y blocks stride along each row, 8 elements to a thread; the last writes `out`.
// Traffic: 2 bytes per element. The order of the additions is fixed, unlike atomicAdd's.
// Needs: blockDim.x a multiple of 32; at most 4096 rows if gridDim.y > 1; one stream at a time.
#include "block_total.cuh"
#include "thread_total.cuh"

__device__ unsigned arrivals[4096];

__global__ void single_launch(float* out, const __half* x, long long length,
                              volatile float* partials) {
  const __half* row = x + blockIdx.x * length;
  const long long step = (long long)gridDim.y * blockDim.x;

  float total = thread_total(row, length, blockIdx.y * blockDim.x + threadIdx.x, step);

  total = block_total(total);
  if (gridDim.y > 1) {
    __shared__ bool is_last;
    partials += blockIdx.x * gridDim.y;
    if (threadIdx.x == 0) {
      partials[blockIdx.y] = total;
      __threadfence();  // Or another block could see the count before the partial.
      // The increment wraps to zero, ready for the next launch.
      is_last = atomicInc(&arrivals[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
      __threadfence();  // Or this block could read the partials before the count.
    }
    __syncthreads();  // Or a thread could read is_last before it is set.
    if (!is_last) return;
    total = 0.0f;
    for (int split = threadIdx.x; split < gridDim.y; split += blockDim.x) total += partials[split];
    total = block_total(total);
  }
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}
