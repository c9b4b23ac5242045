// Up to eight inputs as a parameter of one launch. blockIdx.y says which one a block copies.
#pragma once

struct Batch {
  const ELEMENT* inputs[8];
  unsigned starts[9];  // the column where each input starts, and then where the last one ends
};

struct Input {
  const ELEMENT* in;
  unsigned start, width;
};

__device__ __forceinline__ Input own_input(const Batch& batch) {
  const auto& [inputs, starts] = batch;
  Input own = {inputs[0], starts[0], starts[1] - starts[0]};
  // Indexing by blockIdx.y would move both arrays to local memory, and so would a test with ==,
  // which the compiler turns into just that.
#pragma unroll
  for (int number = 1; number < 8; ++number)
    if (number <= blockIdx.y)
      own = {inputs[number], starts[number], starts[number + 1] - starts[number]};
  return own;
}
