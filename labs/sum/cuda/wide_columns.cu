// Idea: as along rows, keep more bytes in flight. A 16-byte load brings one row of 8 columns.
// Mapping: x is (outer, length, inner); a thread adds every gridDim.y-th element of 8 columns.
// Traffic: as in split_columns.cu, in an eighth as many requests.
// Needs: x aligned to 16 bytes, and `inner` a multiple of 8.
#include <cuda_fp16.h>

#include <kernellab/device.cuh>

__global__ void wide_columns(float* out, const __half* x, long long outputs, long long length,
                             long long inner) {
  const long long output = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * 8;
  if (output >= outputs) return;
  const __half* first = x + output / inner * length * inner + output % inner;

  kl::Pack<float, 4> totals[2] = {};
#pragma unroll 4
  for (long long i = blockIdx.y; i < length; i += gridDim.y) {
    const auto pack = kl::load_pack<8>(first + i * inner);
    for (int v = 0; v < 8; ++v) totals[v / 4].lanes[v % 4] += (float)pack.lanes[v];
  }
  kl::store_pack(out + blockIdx.y * outputs + output, totals[0]);
  kl::store_pack(out + blockIdx.y * outputs + output + 4, totals[1]);
}
