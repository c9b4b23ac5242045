// Idea: the textbook loops. Each pixel works out its own coordinates and weights.
// Mapping: forward, a task is a band of output rows. Backward scatters, so a task is a whole plane.
// Traffic: each array once, but the time goes to arithmetic that every row and plane repeats.
// Needs: `taps`, which is 1 for nearest, 2 for the linear modes and 4 for bicubic.
#include "host_volume.hpp"

struct Taps {
  int count;
  Index sources[4];
  float weights[4];
};

static float cubic(float x) {
  const float a = -0.75f;
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

template <class Count> inline Taps taps_of(Index o, Index inputs, Index outputs, Count count) {
  const auto inside = [&](Index i) { return i < 0 ? 0 : i < inputs ? i : inputs - 1; };
  if (inputs == outputs) return {1, {o}, {1}};
  if (count == 1) return {1, {inside(Index(o * (float(inputs) / outputs)))}, {1}};
  const double position = (o + 0.5) * (double(inputs) / outputs) - 0.5;
  const Index first = Index(__builtin_floor(position)) - (count / 2 - 1);
  Taps taps{count};
  for (int k = 0; k < count; ++k) {
    const float distance = __builtin_fabs(position - (first + k));
    taps.sources[k] = inside(first + k);
    taps.weights[k] = count == 2 ? 1 - distance : cubic(distance);
  }
  return taps;
}

// Calls visit(x, offset, weight, is_first) for each tap of each pixel in a row of the output.
template <class Visit>
void for_each_tap(Index z, Index y, const Volume& in, const Volume& out, int taps, Visit visit) {
  const Taps zs = taps_of(z, in.depth, out.depth, taps),
             ys = taps_of(y, in.height, out.height, taps);
  with_taps(taps, [&](auto count) {
    for (Index x = 0; x < out.width; ++x) {
      const Taps xs = taps_of(x, in.width, out.width, count);
      for (int i = 0; i < zs.count; ++i)
        for (int j = 0; j < ys.count; ++j)
          for (int k = 0; k < xs.count; ++k)
            visit(x, in.row_at(zs.sources[i], ys.sources[j]) + xs.sources[k] * in.width_stride,
                  zs.weights[i] * ys.weights[j] * xs.weights[k], i + j + k == 0);
    }
  });
}

void gather(float* result, const float* input, Volume out, Volume in, int taps) {
  for_each_band(out, out.batch * out.channels, 16, [&](Index plane, Index z, Index y, Index end) {
    const float* source = input + in.plane_at(plane);
    for (float total = 0; y < end; ++y) {
      float* row = result + out.plane_at(plane) + out.row_at(z, y);
      for_each_tap(z, y, in, out, taps, [&](Index x, Index tap, float weight, bool is_first) {
        row[x * out.width_stride] = total = (is_first ? 0 : total) + weight * source[tap];
      });
    }
  });
}

void scatter(float* result, const float* grad, Volume in, Volume out, int taps) {
  kl::parallel_for(in.batch * in.channels, 1, [&](Index plane, Index end) {
    for (; plane < end; ++plane) {
      float* totals = result + in.plane_at(plane);
      for (Index row = 0; row < in.depth * in.height; ++row)
        for (Index x = 0; x < in.width; ++x)
          totals[in.row_at(row / in.height, row % in.height) + x * in.width_stride] = 0;
      for (Index z = 0; z < out.depth; ++z)
        for (Index y = 0; y < out.height; ++y) {
          const float* row = grad + out.plane_at(plane) + out.row_at(z, y);
          for_each_tap(z, y, in, out, taps, [&](Index x, Index tap, float weight, bool) {
            totals[tap] += weight * row[x * out.width_stride];
          });
        }
    }
  });
}
