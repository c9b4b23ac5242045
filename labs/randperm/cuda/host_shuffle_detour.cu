// Idea: shuffle float32 on the host, copy that to the device, and only there narrow it.
// Mapping: a thread per element.
// Traffic: twice the result's bytes cross the bus, and then a launch reads them again.
// Needs: n of at most 2049, which float16 holds exactly.
#include <cuda_fp16.h>

__global__ void narrow(__half* out, const float* wide, int n) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < n) out[index] = __float2half(wide[index]);
}
