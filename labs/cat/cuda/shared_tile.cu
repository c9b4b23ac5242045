// Idea: a run of whole rows is contiguous in every input and in the output, whatever the widths.
//   So both sides can move in vectors, if the elements change places in shared memory.
// Mapping: a block builds `tile_rows` rows of the output, from one input after another.
// Traffic: each byte moves once, 16 at a time. A misaligned array moves an element at a time.
// Needs: as output_order.cu, and shared memory for a tile. `tile_rows` is a multiple of kLanes.
#include <kernellab/device.cuh>

#include "batch.cuh"

constexpr unsigned kLanes = 16 / sizeof(ELEMENT);

// How many of the `count` elements at `first` can move in vectors.
__device__ inline unsigned in_vectors(const ELEMENT* first, unsigned count) {
  return (size_t)first % 16 == 0 ? count - count % kLanes : 0;
}

// Copies dense rows of `width` elements to rows that are `out_width` apart.
__device__ inline void spread_rows(ELEMENT* tile, const ELEMENT* in, unsigned rows,
                                   unsigned out_width, unsigned width) {
  const unsigned end = in_vectors(in, rows * width), gap = out_width - width;
  for (unsigned at = threadIdx.x * kLanes; at < end; at += blockDim.x * kLanes) {
    const auto pack = kl::load_pack<kLanes>(in + at);
    unsigned slot = at + at / width * gap, column = at % width;
    for (int v = 0; v < kLanes; ++v) {
      tile[slot + v] = pack.lanes[v];
      if (++column == width) column = 0, slot += gap;
    }
  }
  for (unsigned at = end + threadIdx.x; at < rows * width; at += blockDim.x)
    tile[at + at / width * gap] = in[at];
}

__global__ void shared_tile(ELEMENT* out, unsigned rows, unsigned out_width, const Batch batch,
                            unsigned tile_rows) {
  const auto& [inputs, starts] = batch;
  extern __shared__ uint4 vectors[];
  ELEMENT* tile = (ELEMENT*)vectors;
  const unsigned first_row = blockIdx.x * tile_rows;
  rows = min(rows - first_row, tile_rows);
#pragma unroll
  for (int number = 0; number < INPUTS; ++number) {
    const unsigned start = starts[number], width = starts[number + 1] - start;
    spread_rows(tile + start, inputs[number] + first_row * width, rows, out_width, width);
  }
  __syncthreads();  // Or a thread could store a vector that others have yet to fill.

  out += first_row * out_width;
  const unsigned end = in_vectors(out, rows * out_width);
  for (unsigned at = threadIdx.x; at < end / kLanes; at += blockDim.x)
    ((uint4*)out)[at] = vectors[at];
  for (unsigned at = end + threadIdx.x; at < rows * out_width; at += blockDim.x) out[at] = tile[at];
}
