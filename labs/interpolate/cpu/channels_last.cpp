// Idea: a pixel's channels lie together and share their weights, so they make the vector. A row is
//   width x channels floats, and is cached and blended like any other.
// Mapping: a task is a band of output rows in one sample; a lane is one channel.
// Traffic: each array once, in memory order. Three channels leave the vectors nearly empty.
// Needs: dense channels-last arrays.
#include "row_cache.hpp"

void resize(float* result, const float* source, Volume to, Volume from,
            Table zs, Table ys, Table xs, int band) {
  const Index channels = to.channels;
  for_each_band(to, to.batch, band, [&](Index sample, Index z, Index y, Index end) {
    const auto resize_row = [&](float* __restrict__ target, Index z, Index y) {
      const float* line = source + sample * from.batch_stride + from.row_at(z, y);
      with_taps(xs.taps, [&](auto taps) {
        for (Index x = 0; x < to.width; ++x)
          for (Index c = 0; c < channels; ++c)
            target[x * channels + c] = weigh(xs, x, taps, line + c, channels);
      });
    };
    blend_band(result + sample * to.batch_stride, to, to.width * channels, zs, ys, z, y, end,
               resize_row);
  });
}
