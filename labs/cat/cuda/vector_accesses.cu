// Idea: move 16 bytes with each access, for every input whose rows all start on such a boundary.
// Mapping: a row of the grid per input; a thread takes vectors a grid's width apart.
// Traffic: each byte moves once. Rows of an odd width still move an element at a time.
// Needs: inputs and output dense in one layout, and fewer than 2^31 elements in an input.
#include "batch.cuh"

constexpr unsigned kLanes = sizeof(uint4) / sizeof(ELEMENT);

template <class Unit>
__device__ void copy_rows(Unit* out, const Unit* in, unsigned rows, unsigned out_width,
                          unsigned width) {
  const unsigned first = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned at = first; at < rows * width; at += gridDim.x * blockDim.x)
    out[(long long)(at / width) * out_width + at % width] = in[at];
}

__global__ void vector_accesses(ELEMENT* out, unsigned rows, unsigned out_width, const Batch batch) {
  const auto [in, start, width] = own_input(batch);
  out += start;
  if (((size_t)out | (size_t)in) % sizeof(uint4) == 0 && (out_width | width) % kLanes == 0)
    copy_rows((uint4*)out, (const uint4*)in, rows, out_width / kLanes, width / kLanes);
  else
    copy_rows(out, in, rows, out_width, width);
}
