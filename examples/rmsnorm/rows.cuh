// A block holds a row of `dim` elements of type T in registers. Each thread has up to PACKS packs
// of WIDTH neighbouring elements, and moves a pack in one access. WIDTH divides `dim`.
#pragma once

struct alignas(sizeof(T) * WIDTH) Pack {
  T values[WIDTH];
};

// Every thread gets the total. The block is a whole number of warps.
__device__ float block_sum(float value) {
  __shared__ float warp_totals[32];
  const int lane = threadIdx.x % 32;
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  __syncthreads();  // Slower warps may still be reading the totals of an earlier call.
  if (lane == 0) warp_totals[threadIdx.x / 32] = value;
  __syncthreads();  // Every warp's total is written before any is read.
  value = lane < blockDim.x / 32 ? warp_totals[lane] : 0;
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// This thread's packs of a row. Those past its end are zeros.
__device__ void load_row(Pack (&packs)[PACKS], const T* row, int dim) {
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    const int column = (p * blockDim.x + threadIdx.x) * WIDTH;
    packs[p] = column < dim ? *reinterpret_cast<const Pack*>(row + column) : Pack{};
  }
}

__device__ void store_row(T* row, const Pack (&packs)[PACKS], int dim) {
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    const int column = (p * blockDim.x + threadIdx.x) * WIDTH;
    if (column < dim) *reinterpret_cast<Pack*>(row + column) = packs[p];
  }
}

// Calls `visit(p, i)` for each element of this thread.
template <class Visit>
__device__ void for_each_element(Visit visit) {
#pragma unroll
  for (int n = 0; n < PACKS * WIDTH; ++n) visit(n / WIDTH, n % WIDTH);
}
