// A block's total through registers: five shuffles per warp, and one barrier in all.
#pragma once

__device__ inline float warp_total(float value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_down_sync(0xffffffffu, value, distance);
  return value;
}

// Thread 0 gets the total. A barrier must come between two calls.
__device__ inline float block_total(float value) {
  __shared__ float warp_totals[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  value = warp_total(value);
  if (lane == 0) warp_totals[warp] = value;
  __syncthreads();  // Or warp 0 could read a total that another warp has yet to write.
  return warp == 0 ? warp_total(lane < blockDim.x / 32 ? warp_totals[lane] : 0.0f) : 0.0f;
}
