// Idea: copy each input into its part of the output, finding every element by its strides.
// Mapping: a thread per element, numbered in N, C, H, W order whatever the layout; a launch per input.
// Traffic: in channels-last memory, neighbouring threads are a whole pixel apart, so a warp uses
//   a few bytes of each sector that it touches.
// Needs: five axes, the leading ones of length one if need be.

struct Axes {
  long long lengths[5], in_strides[5], out_strides[5];
};

__global__ void strided_copy(ELEMENT* out, const ELEMENT* in, long long out_start, long long count,
                             const Axes axes) {
  long long rest = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (rest >= count) return;
  long long from = 0, to = out_start;
#pragma unroll
  for (int axis = 4; axis >= 0; --axis) {
    const long long coordinate = rest % axes.lengths[axis];
    rest /= axes.lengths[axis];
    from += coordinate * axes.in_strides[axis];
    to += coordinate * axes.out_strides[axis];
  }
  out[to] = in[from];
}
