// Idea: replace the tree in shared memory, with its barrier per level, by shuffles within warps.
// Mapping: gridDim.y blocks stride along each row, and each writes one total.
// Traffic: 2 bytes per element.
// Needs: blockDim.x a multiple of 32.
#include <cuda_fp16.h>

#include "block_total.cuh"

template <class In> __global__ void warp_shuffle(float* out, const In* x, long long length) {
  const In* row = x + blockIdx.x * length;
  const long long step = (long long)gridDim.y * blockDim.x;

  float total = 0.0f;
  for (long long i = blockIdx.y * blockDim.x + threadIdx.x; i < length; i += step)
    total += (float)row[i];

  total = block_total(total);
  if (threadIdx.x == 0) out[blockIdx.x * gridDim.y + blockIdx.y] = total;
}
