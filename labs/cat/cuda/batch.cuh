// Up to eight inputs as the parameters of one launch. blockIdx.y says which one a block copies.
#pragma once

struct Starts {
  unsigned of[9];  // the column where each input starts, and then where the last one ends
};

struct Input {
  const ELEMENT* in;
  unsigned start, width;
};

template <class... Pointers>
__device__ __forceinline__ Input own_input(const Starts& starts, Pointers... pointers) {
  const ELEMENT* const inputs[] = {pointers...};
  Input own = {inputs[0], starts.of[0], starts.of[1] - starts.of[0]};
  // Indexing by blockIdx.y would move both arrays to local memory, and so would a test with ==,
  // which the compiler turns into just that.
#pragma unroll
  for (int number = 1; number < 8; ++number)
    if (number <= blockIdx.y)
      own = {inputs[number], starts.of[number], starts.of[number + 1] - starts.of[number]};
  return own;
}
