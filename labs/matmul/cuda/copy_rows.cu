// Idea: the copy engine needs rows that start at multiples of 16 bytes, so move others into such.
// Mapping: a block moves 8 * blockDim.x elements of one row, all loaded before any is stored.
// Traffic: each element is read and written once, which is little beside a large product.
// Needs: nothing. A pitch is the number of elements from one row's start to the next.
#include "matmul.cuh"

__global__ void copy_rows(bf16* __restrict__ to, long long to_pitch, const bf16* __restrict__ from,
                          long long from_pitch, int columns) {
  const int first = 8 * blockIdx.y * blockDim.x + threadIdx.x;
  bf16 held[8];
  for (int i = 0, column = first; i < 8; ++i, column += blockDim.x)
    if (column < columns) held[i] = from[blockIdx.x * from_pitch + column];
  for (int i = 0, column = first; i < 8; ++i, column += blockDim.x)
    if (column < columns) to[blockIdx.x * to_pitch + column] = held[i];
}
