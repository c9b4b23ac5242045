// Idea: rows that share a source are alike, so do the scalar pass along the width once for all.
//   Forward copies the row above. Backward first adds the rows up, which the compiler vectorises.
// Mapping: a task is a row of the result.
// Traffic: each array once, and one row in L1.
// Needs: the tables of index_tables.cpp; backward, a gradient at most kMaxWidth wide.
#include "host_nearest.hpp"

constexpr int kMaxWidth = 8192;

void forward(float* result, const float* input, int planes, Extent in, Extent out, const int* zs,
             const int* ys, const int* xs) {
  for_each_row(planes, out, [&](int plane, int z, int y, bool is_first) {
    float* row = result + out.row_at(plane, z, y);
    // Above a run's first row is another thread's, which may not be written yet.
    if (!is_first && y > 0 && ys[y] == ys[y - 1]) {
      __builtin_memcpy(row, row - out.width, out.width * sizeof(float));
      return;
    }
    const float* line = input + in.row_at(plane, zs[z], ys[y]);
    for (int x = 0; x < out.width; ++x) row[x] = line[xs[x]];
  });
}

void backward(float* result, const float* grad, int planes, Extent in, Extent out, const int* zs,
              const int* ys, const int* xs) {
  for_each_row(planes, in, [&](int plane, int z, int y, bool) {
    float columns[kMaxWidth];
    for (int k = 0; k < out.width; ++k) columns[k] = 0;
    for (int i = zs[z]; i < zs[z + 1]; ++i)
      for (int j = ys[y]; j < ys[y + 1]; ++j)
        for (int k = 0; k < out.width; ++k) columns[k] += grad[out.row_at(plane, i, j) + k];
    float* row = result + in.row_at(plane, z, y);
    for (int x = 0; x < in.width; ++x) {
      float total = 0;
      for (int k = xs[x]; k < xs[x + 1]; ++k) total += columns[k];
      row[x] = total;
    }
  });
}
