// Idea: resize each source row in width once and keep it. Blending kept rows is a dense loop,
//   which the compiler turns into vectors; the pass along the width stays scalar.
// Mapping: a task is a band of output rows in one plane. Each band starts with an empty cache.
// Traffic: each array once, and the cached rows in L1.
// Needs: a channels-first output.
#include "row_cache.hpp"

void resize(float* result, const float* source, Volume to, Volume from,
            Table zs, Table ys, Table xs, int band) {
  for_each_band(to, to.batch * to.channels, band, [&](Index plane, Index z, Index y, Index end) {
    const float* rows = source + from.plane_at(plane);
    const auto resize_row = [&](float* target, Index z, Index y) {
      const float* line = rows + from.row_at(z, y);
      with_taps(xs.taps, [&](auto taps) {
        for (Index x = 0; x < to.width; ++x)
          target[x] = weigh(xs, x, taps, line, from.width_stride);
      });
    };
    blend_band(result + to.plane_at(plane), to, to.width, zs, ys, z, y, end, resize_row);
  });
}
