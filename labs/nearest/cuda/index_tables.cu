// Idea: an axis has few distinct coordinates, so work them out once on the host and look them up.
// Mapping: as in shaped_launch.cu. Forward tables give each output's source; backward tables give
//   each input's first copy, and end with the output's length.
// Traffic: each array once, and three small tables that stay in cache.
// Needs: gridDim.z to be a multiple of the result's depth.
#include "nearest.cuh"

__global__ void forward(T* result, const T* input, int planes, Extent in, Extent out,
                        const int* slices, const int* rows, const int* columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= out.width || row >= out.height) return;
  const int slice = blockIdx.z % out.depth;
  const int x = columns[column], y = rows[row], z = slices[slice];
  for (int plane = blockIdx.z / out.depth; plane < planes; plane += gridDim.z / out.depth)
    result[offset_of(plane, slice, row, column, out)] = input[offset_of(plane, z, y, x, in)];
}

__global__ void backward(T* result, const T* grad, int planes, Extent in, Extent out,
                         const int* slices, const int* rows, const int* columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= in.width || row >= in.height) return;
  const int slice = blockIdx.z % in.depth;
  const Copies xs = {columns[column], columns[column + 1]};
  const Copies ys = {rows[row], rows[row + 1]};
  const Copies zs = {slices[slice], slices[slice + 1]};
  for (int plane = blockIdx.z / in.depth; plane < planes; plane += gridDim.z / in.depth)
    result[offset_of(plane, slice, row, column, in)] = (T)sum_box(grad, plane, zs, ys, xs, out);
}
