// What every step shares. Arrays are contiguous, of fewer than 2^31 elements, and T is their type.
// Names follow the forward pass: backward reads `grad`, of the output's extent, and writes the input's.
#pragma once

struct Extent {
  int depth, height, width;
};

// The input pixel that output pixel `o` copies. `shift` is 0 for nearest, 0.5 for nearest-exact.
__device__ inline int source_of(int o, int inputs, int outputs, float shift) {
  if (inputs == outputs) return o;
  return min((int)((o + shift) * ((float)inputs / outputs)), inputs - 1);
}

// The first output pixel that copies input pixel `i` or a later one.
__device__ inline int first_copy_of(int i, int inputs, int outputs, float shift) {
  // Rounding can put the estimate off by one, so the forward rule has the last word.
  int o = min((int)ceilf(i * ((float)outputs / inputs) - shift), outputs);
  while (o > 0 && source_of(o - 1, inputs, outputs, shift) >= i) --o;
  while (o < outputs && source_of(o, inputs, outputs, shift) < i) ++o;
  return o;
}

__device__ inline int offset_of(int plane, int z, int y, int x, Extent extent) {
  return ((plane * extent.depth + z) * extent.height + y) * extent.width + x;
}

// The output pixels along one axis that copy one input pixel.
struct Copies {
  int first, end;
};

__device__ inline Copies copies_of(int i, int inputs, int outputs, float shift) {
  return {first_copy_of(i, inputs, outputs, shift), first_copy_of(i + 1, inputs, outputs, shift)};
}

__device__ inline float sum_box(const T* grad, int plane, Copies zs, Copies ys, Copies xs, Extent out) {
  float total = 0;
  for (int z = zs.first; z < zs.end; ++z)
    for (int y = ys.first; y < ys.end; ++y)
      for (int x = xs.first; x < xs.end; ++x) total += (float)grad[offset_of(plane, z, y, x, out)];
  return total;
}
