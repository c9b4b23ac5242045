// Idea: indices and weights come from one table per axis, so one loop serves every mode and rank.
//   With the tables transposed, it is the backward pass too.
// Mapping: a task is a band of output rows in one plane.
// Traffic: each array once from memory, but a source row is resized anew for each row that uses it.
// Needs: nothing more.
#include "host_volume.hpp"

void resize(float* result, const float* source, Volume to, Volume from,
            Table zs, Table ys, Table xs, int band) {
  for_each_band(to, to.batch * to.channels, band, [&](Index plane, Index z, Index y, Index end) {
    for (; y < end; ++y) {
      float* row = result + to.plane_at(plane) + to.row_at(z, y);
      const float* corner = source + from.plane_at(plane) + from.row_at(zs.starts[z], ys.starts[y]);
      for (int i = 0; i < zs.taps; ++i)
        for (int j = 0; j < ys.taps; ++j) {
          const float weight = zs.weights[z * zs.taps + i] * ys.weights[y * ys.taps + j];
          const float* line = corner + from.row_at(i, j);
          with_taps(xs.taps, [&](auto taps) {
            for (Index x = 0; x < to.width; ++x) {
              float& total = row[x * to.width_stride];
              total = (i + j ? total : 0) + weight * weigh(xs, x, taps, line, from.width_stride);
            }
          });
        }
    }
  });
}
