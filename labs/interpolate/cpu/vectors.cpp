// Idea: the sources of neighbouring targets are neighbours too. Two loads fetch them all, and one
//   shuffle puts a tap in each lane: no gather.
// Mapping: as in cached_rows.cpp; a lane is one pixel of a row.
// Traffic: each array once, and the cached rows in L1.
// Needs: a channels-first output and dense source rows. Past a shrink of 2 it goes scalar.
#include <kernellab/simd.hpp>

#include "row_cache.hpp"

constexpr int kLanes = kl::kLanes<float>;

void resize(float* result, const float* source, Volume to, Volume from,
            Table zs, Table ys, Table xs, int band) {
  const Buffer<float> by_tap(xs.taps * to.width);
  for (Index x = 0; x < to.width; ++x)
    for (int k = 0; k < xs.taps; ++k) by_tap.data[k * to.width + x] = xs.weights[x * xs.taps + k];
  // The last window that ends inside its row.
  const Index last_window = from.width - 2 * kLanes - (xs.taps - 1);

  for_each_band(to, to.batch * to.channels, band, [&](Index plane, Index z, Index y, Index end) {
    const float* rows = source + from.plane_at(plane);
    const auto resize_row = [&](float* target, Index z, Index y) {
      const float* line = rows + from.row_at(z, y);
      with_taps(xs.taps, [&, xs, width = to.width, weights = by_tap.data](auto taps) {
        Index x = 0;
        for (; x + kLanes <= width; x += kLanes) {
          const int first = xs.starts[x] < last_window ? xs.starts[x] : last_window;
          if (first < 0 || xs.starts[x + kLanes - 1] - first >= 2 * kLanes) break;
          const auto places = kl::load<int>(xs.starts + x) - first;
          kl::Vector<float> totals = {};
          for (int k = 0; k < taps; ++k) {
            const float* window = line + first + k;
            totals +=
                kl::load<float>(weights + k * width + x) *
                kl::shuffle(kl::load<float>(window), kl::load<float>(window + kLanes), places);
          }
          kl::store(target + x, totals);
        }
        for (; x < width; ++x) target[x] = weigh(xs, x, taps, line, 1);
      });
    };
    blend_band(result + to.plane_at(plane), to, to.width, zs, ys, z, y, end, resize_row);
  });
}
