// Idea: a thread per column leaves most of the GPU idle, so let several share each column.
// Mapping: x is (outer, length, inner); a thread adds every gridDim.y-th element of one column.
// Traffic: 2 bytes per element, and gridDim.y rows of totals for a second launch to add up.
// Needs: `inner` of at least a warp, for the loads to coalesce.
#include <cuda_fp16.h>

template <class In>
__global__ void split_columns(float* out, const In* x, long long outputs, long long length,
                              long long inner) {
  const long long output = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (output >= outputs) return;
  const In* first = x + output / inner * length * inner + output % inner;

  float total = 0.0f;
#pragma unroll 4
  for (long long i = blockIdx.y; i < length; i += gridDim.y) total += (float)first[i * inner];
  out[blockIdx.y * outputs + output] = total;
}
