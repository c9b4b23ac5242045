// Idea: give the input a type of its own, and convert each element in a register as it arrives.
// Mapping: gridDim.y blocks stride along each row, and each writes one total.
// Traffic: 2 bytes per element, where casting first moved 10.
// Needs: blockDim.x a power of two.
#include <cuda_fp16.h>

template <class In> __global__ void fused_cast(float* out, const In* x, long long length) {
  __shared__ float totals[1024];
  const In* row = x + blockIdx.x * length;
  const long long step = (long long)gridDim.y * blockDim.x;

  float total = 0.0f;
  for (long long i = blockIdx.y * blockDim.x + threadIdx.x; i < length; i += step)
    total += (float)row[i];

  totals[threadIdx.x] = total;
  for (int active = blockDim.x / 2; active > 0; active /= 2) {
    __syncthreads();  // Or a thread could read a total that another has yet to write.
    if (threadIdx.x < active) totals[threadIdx.x] += totals[threadIdx.x + active];
  }
  if (threadIdx.x == 0) out[blockIdx.x * gridDim.y + blockIdx.y] = totals[0];
}
