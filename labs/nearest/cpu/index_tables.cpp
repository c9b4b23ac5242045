// Idea: look the coordinates up. Backward, each pixel sums the box of pixels that copied it, so
//   nothing is zeroed and any row can go to any thread.
// Mapping: a task is a row of the result.
// Traffic: each array once.
// Needs: per axis, each output's source; backward, each input's first copy, and the end.
#include "host_nearest.hpp"

void forward(float* result, const float* input, int planes, Extent in, Extent out, const int* zs,
             const int* ys, const int* xs) {
  for_each_row(planes, out, [&](int plane, int z, int y, bool) {
    float* row = result + out.row_at(plane, z, y);
    const float* line = input + in.row_at(plane, zs[z], ys[y]);
    for (int x = 0; x < out.width; ++x) row[x] = line[xs[x]];
  });
}

void backward(float* result, const float* grad, int planes, Extent in, Extent out, const int* zs,
              const int* ys, const int* xs) {
  for_each_row(planes, in, [&](int plane, int z, int y, bool) {
    float* row = result + in.row_at(plane, z, y);
    for (int x = 0; x < in.width; ++x) {
      float total = 0;
      for (int i = zs[z]; i < zs[z + 1]; ++i)
        for (int j = ys[y]; j < ys[y + 1]; ++j)
          for (int k = xs[x]; k < xs[x + 1]; ++k) total += grad[out.row_at(plane, i, j) + k];
      row[x] = total;
    }
  });
}
