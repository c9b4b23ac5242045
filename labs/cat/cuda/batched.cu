// Idea: one launch copies many inputs, so that small ones do not each wait for their own.
// Mapping: a row of the grid per input; a thread takes elements a grid's width apart.
// Traffic: each byte moves once, coalesced, an element at a time.
// Needs: inputs and output dense in one layout, and fewer than 2^31 elements in an input.
#include "batch.cuh"

using In = const ELEMENT*;

__global__ void batched(ELEMENT* out, unsigned rows, unsigned out_width, const Starts starts,
                        In in0, In in1, In in2, In in3, In in4, In in5, In in6, In in7) {
  const auto [in, start, width] = own_input(starts, in0, in1, in2, in3, in4, in5, in6, in7);
  const unsigned first = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned at = first; at < rows * width; at += gridDim.x * blockDim.x)
    out[(long long)(at / width) * out_width + start + at % width] = in[at];
}
