// Idea: add float16 in float16. It has 11 bits, so 2048 + 1 is 2048: this variant is wrong on purpose.
// Mapping: gridDim.y blocks stride along each row, and each writes one total.
// Traffic: 2 bytes per element.
// Needs: blockDim.x a power of two.
#include <cuda_fp16.h>

template <class In> __global__ void half_accumulator(float* out, const In* x, long long length) {
  __shared__ __half totals[1024];
  const In* row = x + blockIdx.x * length;
  const long long step = (long long)gridDim.y * blockDim.x;

  __half total = 0.0f;
  for (long long i = blockIdx.y * blockDim.x + threadIdx.x; i < length; i += step)
    total += (__half)row[i];

  totals[threadIdx.x] = total;
  for (int active = blockDim.x / 2; active > 0; active /= 2) {
    __syncthreads();  // Or a thread could read a total that another has yet to write.
    if (threadIdx.x < active) totals[threadIdx.x] += totals[threadIdx.x + active];
  }
  if (threadIdx.x == 0) out[blockIdx.x * gridDim.y + blockIdx.y] = totals[0];
}
