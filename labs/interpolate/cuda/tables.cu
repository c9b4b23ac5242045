// Idea: every mode is separable, so one table per axis holds all that differs between modes. The
//   transposed tables turn backward from a scatter into the very same gather.
// Mapping: one thread per element, the width running fastest. On channels-last data a warp's
//   accesses are then a whole pixel apart.
// Traffic: gather moves each array once. Scatter adds every tap atomically into a zeroed float32 array.
// Needs: nothing more.
#include "volume.cuh"

__global__ void gather(T* result, const T* source, Volume to, Volume from,
                       Table zs, Table ys, Table xs) {
  const Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= size_of(to)) return;
  const Place place = place_of(index, to);
  float total = 0;
  for_each_tap(place, zs, ys, xs,
               [&](Place tap, float weight) { total += weight * (float)source[offset_of(tap, from)]; });
  result[offset_of(place, to)] = (T)total;
}

__global__ void scatter(float* totals, const T* grad, Volume to, Volume from,
                        Table zs, Table ys, Table xs) {
  const Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= size_of(from)) return;
  const Place place = place_of(index, from);
  const float value = (float)grad[offset_of(place, from)];
  for_each_tap(place, zs, ys, xs,
               [&](Place tap, float weight) { atomicAdd(&totals[offset_of(tap, to)], weight * value); });
}

// Ends a scatter. `totals` has the strides of `result`.
__global__ void round_totals(T* result, const float* totals, Index count) {
  const Index index = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) result[index] = (T)totals[index];
}
