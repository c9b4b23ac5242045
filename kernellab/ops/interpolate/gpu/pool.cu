// Idea: a target with hundreds of taps along an axis is a reduction. Its weights are each needed
//   once, so they are worked out as they are used, and no table limits their number.
// Mapping: a block owns a target. Its warps take the source rows in turn, lanes side by side.
// Traffic: the sources that have weight, once for each target that they reach.
#include "common.cuh"

constexpr int kMaxWarps = 32;

__global__ void __launch_bounds__(32 * kMaxWarps)
    pool(T* __restrict__ out, const T* __restrict__ x, const Pooling p) {
  __shared__ Real warp_totals[kMaxWarps];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
  for (long long item = blockIdx.x; item < p.targets; item += gridDim.x) {
    long long batch = item;
    const int channel = peel(batch, p.channels), pixel = peel(batch, p.pixels);
    const int row = peel(batch, p.rows), slice = peel(batch, p.slices);
    const long long plane = peel(batch, p.planes);
    const auto offset = [&](const Strides& strides, long long z, long long y, long long x) {
      return batch * strides.batch + plane * strides.plane + z * strides.depth + y * strides.row +
             x * strides.pixel + channel * strides.channel;
    };
    const Taps deep(p.depth, slice), down(p.row, row), across(p.pixel, pixel);

    Real total = 0;
    for (int z = deep.first; z < deep.end; ++z) {
      Real slice_total = 0;
      for (int y = down.first + warp; y < down.end; y += warps) {
        const T* line = x + offset(p.source, z, y, 0);
        Real sum = 0;
#pragma unroll 4
        for (int column = across.first + lane; column < across.end; column += 32)
          add_tap(sum, across[column], (Real)line[column * p.source.pixel]);
        for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
        add_tap(slice_total, down[y], end_pass(sum, p.pixel));
      }
      add_tap(total, kIsFixedPoint ? Real(1) : deep[z], slice_total);
    }

    if (lane == 0) warp_totals[warp] = total;
    __syncthreads();  // Else the first thread could add a total that is not there yet.
    if (threadIdx.x == 0) {
      for (int other = 1; other < warps; ++other) total += warp_totals[other];
      out[offset(p.target, slice, row, pixel)] = (T)end_pass(total, p.row);
    }
    __syncthreads();  // Else the next target's totals could overwrite these before they are read.
  }
}
