// Idea: backward is forward with the arrow reversed: each gradient is added where its pixel came from.
// Mapping: one thread per element of the gradient.
// Traffic: the result is zeroed, then read and written once for every gradient that lands on it.
// Needs: `zero_fill` to have run.
#include "nearest.cuh"

__global__ void zero_fill(T* array, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) array[index] = (T)0.0f;
}

__global__ void backward(T* result, const T* grad, int planes, Extent in, Extent out, float shift) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= planes * out.depth * out.height * out.width) return;
  const int x = source_of(index % out.width, in.width, out.width, shift);
  const int y = source_of(index / out.width % out.height, in.height, out.height, shift);
  const int z = source_of(index / out.width / out.height % out.depth, in.depth, out.depth, shift);
  const int plane = index / out.width / out.height / out.depth;
  atomicAdd(&result[offset_of(plane, z, y, x, in)], grad[index]);
}
