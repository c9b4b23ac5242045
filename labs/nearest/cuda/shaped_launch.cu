// Idea: let the grid carry the coordinates, and reuse them for several planes.
// Mapping: x and y of the launch are the result's columns and rows, and its z is depth and planes.
// Traffic: each array once.
// Needs: gridDim.z to be a multiple of the result's depth.
#include "nearest.cuh"

__global__ void forward(T* result, const T* input, int planes, Extent in, Extent out, float shift) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= out.width || row >= out.height) return;
  const int slice = blockIdx.z % out.depth;
  const int x = source_of(column, in.width, out.width, shift);
  const int y = source_of(row, in.height, out.height, shift);
  const int z = source_of(slice, in.depth, out.depth, shift);
  for (int plane = blockIdx.z / out.depth; plane < planes; plane += gridDim.z / out.depth)
    result[offset_of(plane, slice, row, column, out)] = input[offset_of(plane, z, y, x, in)];
}

__global__ void backward(T* result, const T* grad, int planes, Extent in, Extent out, float shift) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= in.width || row >= in.height) return;
  const int slice = blockIdx.z % in.depth;
  const Copies xs = copies_of(column, in.width, out.width, shift);
  const Copies ys = copies_of(row, in.height, out.height, shift);
  const Copies zs = copies_of(slice, in.depth, out.depth, shift);
  for (int plane = blockIdx.z / in.depth; plane < planes; plane += gridDim.z / in.depth)
    result[offset_of(plane, slice, row, column, in)] = (T)sum_box(grad, plane, zs, ys, xs, out);
}
