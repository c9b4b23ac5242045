// Idea: make a float32 copy, so that a kernel with one type for everything can add it up.
// Mapping: a thread converts every (gridDim.x * blockDim.x)th element.
// Traffic: 2 bytes read and 4 written per element here, and then 4 read by the reduction.
// Needs: a temporary array twice the size of the input.
#include <cuda_fp16.h>

__global__ void cast(float* copy, const __half* x, long long count) {
  const long long step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step)
    copy[i] = x[i];
}
