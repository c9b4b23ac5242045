// Idea: when rows are short, each input fills a few bytes of every sector, so the output crosses
//   the bus once per input. Walk the output instead, and write each sector whole.
// Mapping: a thread takes elements of the output a grid's width apart, and finds each one's input.
// Traffic: each byte moves once, an element at a time.
// Needs: at most eight inputs, dense in the output's layout, and fewer than 2^31 elements in all.
#include "batch.cuh"

__global__ void output_order(ELEMENT* __restrict__ out, unsigned rows, unsigned out_width,
                             const Batch batch) {
  const auto& [inputs, starts] = batch;
  const unsigned first = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 4
  for (unsigned at = first; at < rows * out_width; at += gridDim.x * blockDim.x) {
    const unsigned row = at / out_width, column = at % out_width;
    const ELEMENT* from = nullptr;
#pragma unroll
    for (int number = 0; number < INPUTS; ++number) {
      const unsigned start = starts[number], width = starts[number + 1] - start;
      if (column >= start) from = inputs[number] + (row * width + column - start);
    }
    out[at] = *from;
  }
}
