// Idea: the textbook kernel. Each element works out its own coordinates and weights.
// Mapping: one thread per element of the output, or of its gradient, the width running fastest.
// Traffic: forward, each array once. Backward adds every tap atomically into a zeroed float32 array.
// Needs: TAPS, which is 1 for nearest, 2 for the linear modes and 4 for bicubic.
#include "volume.cuh"

struct Taps {
  int first, count;
  float weights[TAPS];
};

__device__ inline float cubic(float distance) {
  const float a = -0.75f, x = fabsf(distance);
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

__device__ inline Taps taps_of(int o, int inputs, int outputs) {
  if (inputs == outputs) return {o, 1, {1}};
  if (TAPS == 1) return {(int)(o * ((float)inputs / outputs)), 1, {1}};
  // In float32 a coordinate in the hundreds keeps too few bits for the weights.
  double position = (o + 0.5) * inputs / outputs - 0.5;
  if (TAPS == 2) position = fmax(position, 0.0);
  Taps taps = {(int)floor(position) - (TAPS / 2 - 1), TAPS};
  for (int k = 0; k < TAPS; ++k) {
    const float distance = position - (taps.first + k);
    taps.weights[k] = TAPS == 2 ? 1 - fabsf(distance) : cubic(distance);
  }
  return taps;
}

template <class Visit>
__device__ inline void for_each_tap(Place p, const Volume& in, const Volume& out, Visit visit) {
  const Taps zs = taps_of(p.z, in.depth, out.depth);
  const Taps ys = taps_of(p.y, in.height, out.height);
  const Taps xs = taps_of(p.x, in.width, out.width);
  auto inside = [](int index, int length) { return min(max(index, 0), length - 1); };
  for (int i = 0; i < TAPS && i < zs.count; ++i)
    for (int j = 0; j < TAPS && j < ys.count; ++j)
      for (int k = 0; k < TAPS && k < xs.count; ++k) {
        const Place tap = {p.n, p.c, inside(zs.first + i, in.depth), inside(ys.first + j, in.height),
                           inside(xs.first + k, in.width)};
        visit(offset_of(tap, in), zs.weights[i] * ys.weights[j] * xs.weights[k]);
      }
}

__global__ void gather(T* result, const T* input, Volume out, Volume in) {
  const Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= size_of(out)) return;
  const Place place = place_of(index, out);
  float total = 0;
  for_each_tap(place, in, out, [&](Index tap, float weight) { total += weight * (float)input[tap]; });
  result[offset_of(place, out)] = (T)total;
}

__global__ void scatter(float* totals, const T* grad, Volume in, Volume out) {
  const Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= size_of(out)) return;
  const Place place = place_of(index, out);
  const float value = (float)grad[offset_of(place, out)];
  for_each_tap(place, in, out, [&](Index tap, float weight) { atomicAdd(&totals[tap], weight * value); });
}
