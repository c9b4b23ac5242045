// Idea: with many outputs, threads need not share any. The baseline for columns and short rows.
// Mapping: x is (outer, length, inner); a thread walks the middle axis for one output.
// Traffic: 2 bytes per element, coalesced if `inner` is at least a warp and scattered if it is 1.
// Needs: a short middle axis, since the error of a running total grows with its length.
#include <cuda_fp16.h>

__global__ void thread_per_output(float* out, const __half* x, long long outputs, long long length,
                                  long long inner) {
  const long long output = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (output >= outputs) return;
  const __half* first = x + output / inner * length * inner + output % inner;

  float total = 0.0f;
  for (long long i = 0; i < length; ++i) total += (float)first[i * inner];
  out[output] = total;
}
