// Idea: copy each input into its part of the output, finding every element by its strides.
// Mapping: one thread, with its loops in N, C, H, W order whatever the layout; a call per input.
// Traffic: in channels-last memory, each channel makes its own pass over the image's cache lines.
// Needs: five axes, the leading ones of length one if need be.
#include <kernellab/half.hpp>

struct Axes {
  long long lengths[5], in_strides[5], out_strides[5];
};

template <int kAxis> static void copy_from(ELEMENT* out, const ELEMENT* in, const Axes& axes) {
  if constexpr (kAxis == 5) {
    *out = *in;
  } else {
    for (long long at = 0; at < axes.lengths[kAxis]; ++at)
      copy_from<kAxis + 1>(out + at * axes.out_strides[kAxis], in + at * axes.in_strides[kAxis], axes);
  }
}

void strided_copy(ELEMENT* out, const ELEMENT* in, long long out_start, const Axes axes) {
  copy_from<0>(out + out_start, in, axes);
}
