// Idea: move the large array, which is the output or its gradient, 16 bytes per instruction.
// Mapping: a thread owns 16 bytes of an output row. Backward sums the rows that copy one input row
//   into shared memory, then sums across it; a block spans whole rows.
// Traffic: each array once.
// Needs: output rows that are a multiple of 16 bytes; backward, a float of shared memory per column.
#include <kernellab/device.cuh>

#include "nearest.cuh"

constexpr int kPack = 16 / sizeof(T);

__global__ void forward(T* result, const T* input, int planes, Extent in, Extent out,
                        const int* slices, const int* rows, const int* columns) {
  const int column = (blockIdx.x * blockDim.x + threadIdx.x) * kPack;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= out.width || row >= out.height) return;
  const int slice = blockIdx.z % out.depth;
  const int y = rows[row], z = slices[slice];
  int xs[kPack];
  for (int v = 0; v < kPack; ++v) xs[v] = columns[column + v];
  for (int plane = blockIdx.z / out.depth; plane < planes; plane += gridDim.z / out.depth) {
    kl::Pack<T, kPack> pack;
    for (int v = 0; v < kPack; ++v) pack.lanes[v] = input[offset_of(plane, z, y, xs[v], in)];
    kl::store_pack(&result[offset_of(plane, slice, row, column, out)], pack);
  }
}

__global__ void backward(T* result, const T* grad, int planes, Extent in, Extent out,
                         const int* slices, const int* rows, const int* columns) {
  extern __shared__ kl::Pack<float, kPack> row_sums[];
  kl::Pack<float, kPack>* sums = row_sums + threadIdx.y * (out.width / kPack);
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int slice = blockIdx.z % in.depth;
  const Copies ys = row < in.height ? Copies{rows[row], rows[row + 1]} : Copies{0, 0};
  const Copies zs = {slices[slice], slices[slice + 1]};
  for (int plane = blockIdx.z / in.depth; plane < planes; plane += gridDim.z / in.depth) {
    for (int column = threadIdx.x * kPack; column < out.width; column += blockDim.x * kPack) {
      kl::Pack<float, kPack> totals = {};
      for (int z = zs.first; z < zs.end; ++z)
        for (int y = ys.first; y < ys.end; ++y) {
          const auto pack = kl::load_pack<kPack>(&grad[offset_of(plane, z, y, column, out)]);
          for (int v = 0; v < kPack; ++v) totals.lanes[v] += (float)pack.lanes[v];
        }
      sums[column / kPack] = totals;
    }
    __syncthreads();  // The columns that a thread adds next were summed by its neighbours.
    for (int column = threadIdx.x; column < in.width && row < in.height; column += blockDim.x) {
      float total = 0;
      for (int x = columns[column]; x < columns[column + 1]; ++x) total += ((const float*)sums)[x];
      result[offset_of(plane, slice, row, column, in)] = (T)total;
    }
    __syncthreads();  // The next plane must not overwrite sums that are still being read.
  }
}
