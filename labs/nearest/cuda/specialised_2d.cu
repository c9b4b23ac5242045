// Idea: images have no depth, so drop its arithmetic. PyTorch tried this and found it not worth a kernel.
// Mapping: x and y of the launch are the result's columns and rows, and its z is planes.
// Traffic: each array once.
// Needs: two spatial axes.
#include "nearest.cuh"

__global__ void forward(T* result, const T* input, int planes, Extent in, Extent out, float shift) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= out.width || row >= out.height) return;
  in.depth = out.depth = 1;
  const int x = source_of(column, in.width, out.width, shift);
  const int y = source_of(row, in.height, out.height, shift);
  for (int plane = blockIdx.z; plane < planes; plane += gridDim.z)
    result[offset_of(plane, 0, row, column, out)] = input[offset_of(plane, 0, y, x, in)];
}

__global__ void backward(T* result, const T* grad, int planes, Extent in, Extent out, float shift) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= in.width || row >= in.height) return;
  in.depth = out.depth = 1;
  const Copies xs = copies_of(column, in.width, out.width, shift);
  const Copies ys = copies_of(row, in.height, out.height, shift);
  for (int plane = blockIdx.z; plane < planes; plane += gridDim.z)
    result[offset_of(plane, 0, row, column, in)] = (T)sum_box(grad, plane, {0, 1}, ys, xs, out);
}
