// Idea: one launch copies many inputs, so that small ones do not each wait for their own.
// Mapping: a row of the grid per input; a thread takes elements a grid's width apart.
// Traffic: each byte moves once, coalesced, an element at a time.
// Needs: inputs and output dense in one layout, and fewer than 2^31 elements in an input.
#include "batch.cuh"

__global__ void batched(ELEMENT* out, unsigned rows, unsigned out_width, const Batch batch) {
  const auto [in, start, width] = own_input(batch);
  const unsigned first = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned at = first; at < rows * width; at += gridDim.x * blockDim.x)
    out[(long long)(at / width) * out_width + start + at % width] = in[at];
}
