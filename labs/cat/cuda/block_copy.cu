// Idea: in memory order, any dense input is rows of `width` elements that land `out_width` apart.
// Mapping: a thread per element, numbered in memory order; a launch per input.
// Traffic: each byte moves once, coalesced, but only one element per thread is in flight.
// Needs: inputs and output dense in one layout, and fewer than 2^32 elements in an input.

__global__ void block_copy(ELEMENT* out, const ELEMENT* in, unsigned rows, unsigned out_width,
                           unsigned start, unsigned width) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= rows * width) return;
  out[(long long)(at / width) * out_width + start + at % width] = in[at];
}
