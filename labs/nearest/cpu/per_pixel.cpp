// Idea: the textbook loops. Each pixel works out which one it copies.
// Mapping: forward, a task is a row. Backward zeroes and then scatters, so a task is a whole plane.
// Traffic: each array once; backward writes its result twice.
// Needs: `shift`, which is 0 for nearest and 0.5 for nearest-exact.
#include "host_nearest.hpp"

static int source_of(int o, int inputs, int outputs, float shift) {
  const int i = inputs == outputs ? o : int((o + shift) * (float(inputs) / outputs));
  return i < inputs ? i : inputs - 1;
}

static long long source_row(int plane, int z, int y, Extent in, Extent out, float shift) {
  return in.row_at(plane, source_of(z, in.depth, out.depth, shift),
                   source_of(y, in.height, out.height, shift));
}

void forward(float* result, const float* input, int planes, Extent in, Extent out, float shift) {
  for_each_row(planes, out, [&](int plane, int z, int y, bool) {
    float* row = result + out.row_at(plane, z, y);
    const float* line = input + source_row(plane, z, y, in, out, shift);
    for (int x = 0; x < out.width; ++x) row[x] = line[source_of(x, in.width, out.width, shift)];
  });
}

void backward(float* result, const float* grad, int planes, Extent in, Extent out, float shift) {
  kl::parallel_for(planes, 32768 / out.row_at(1, 0, 0), [&](int plane, int end) {
    __builtin_memset(result + in.row_at(plane, 0, 0), 0,
                     in.row_at(end - plane, 0, 0) * sizeof(float));
    for (; plane < end; ++plane)
      for (int z = 0; z < out.depth; ++z)
        for (int y = 0; y < out.height; ++y) {
          float* line = result + source_row(plane, z, y, in, out, shift);
          const float* row = grad + out.row_at(plane, z, y);
          for (int x = 0; x < out.width; ++x)
            line[source_of(x, in.width, out.width, shift)] += row[x];
        }
  });
}
