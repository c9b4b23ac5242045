// Idea: give each element of the result one owner, which fetches what it needs. No atomics, no zeroing.
// Mapping: one thread per element of the result, found by dividing a flat index.
// Traffic: each array once.
// Needs: nothing more.
#include "nearest.cuh"

__global__ void forward(T* result, const T* input, int planes, Extent in, Extent out, float shift) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= planes * out.depth * out.height * out.width) return;
  const int x = source_of(index % out.width, in.width, out.width, shift);
  const int y = source_of(index / out.width % out.height, in.height, out.height, shift);
  const int z = source_of(index / out.width / out.height % out.depth, in.depth, out.depth, shift);
  const int plane = index / out.width / out.height / out.depth;
  result[index] = input[offset_of(plane, z, y, x, in)];
}

__global__ void backward(T* result, const T* grad, int planes, Extent in, Extent out, float shift) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= planes * in.depth * in.height * in.width) return;
  const Copies xs = copies_of(index % in.width, in.width, out.width, shift);
  const Copies ys = copies_of(index / in.width % in.height, in.height, out.height, shift);
  const Copies zs = copies_of(index / in.width / in.height % in.depth, in.depth, out.depth, shift);
  const int plane = index / in.width / in.height / in.depth;
  result[index] = (T)sum_box(grad, plane, zs, ys, xs, out);
}
