// Idea: finding a row costs four divisions, and every row loads the same weights along the width.
//   Pay for both once for a band of ROWS rows.
// Mapping: a warp owns ROWS rows of one slice of the result, and as many rows of shared memory.
// Traffic: as in separable.cu, with fewer reads of the tables.
// Needs: blocks 32 threads wide, and ROWS floats of shared memory per source column and warp.
#include "volume.cuh"

__global__ void gather(T* result, const T* source, Volume to, Volume from,
                       Table zs, Table ys, Table xs) {
  fix_tap_counts(zs, ys, xs);
  extern __shared__ float rows[];
  float* blended = rows + threadIdx.y * ROWS * (int)from.width;
  Volume bands = to;
  bands.height = (to.height + ROWS - 1) / ROWS, bands.width = 1;
  const Index band = (Index)blockIdx.x * blockDim.y + threadIdx.y;
  if (band >= size_of(bands)) return;
  Place place = place_of(band, bands);
  place.y *= ROWS;

  const Index corner = offset_of({place.n, place.c, zs.starts[place.z], 0, 0}, from);
  for (int x = threadIdx.x; x < (int)from.width; x += 32) {
    float totals[ROWS] = {};
    for (int i = 0; i < zs.taps; ++i)
      for (int j = 0; j < ys.taps; ++j)
        for (int r = 0; r < ROWS; ++r) {
          const Index y = min(place.y + r, (Index)to.height - 1);  // The last band may be short.
          const float weight = zs.weights[place.z * zs.taps + i] * ys.weights[y * ys.taps + j];
          const Index tap = corner + offset_of({0, 0, i, ys.starts[y] + j, x}, from);
          totals[r] += weight * (float)source[tap];
        }
    for (int r = 0; r < ROWS; ++r) blended[r * (int)from.width + x] = totals[r];
  }
  __syncwarp();  // A lane's taps were blended by other lanes.

  for (place.x = threadIdx.x; place.x < (Index)to.width; place.x += 32) {
    const float* taps = blended + xs.starts[place.x];
    float totals[ROWS] = {};
    for (int k = 0; k < xs.taps; ++k) {
      const float weight = xs.weights[place.x * xs.taps + k];
      for (int r = 0; r < ROWS; ++r) totals[r] += weight * taps[r * (int)from.width + k];
    }
    for (int r = 0; r < ROWS; ++r)
      if (place.y + r < (Index)to.height)
        result[offset_of(place, to) + r * (Index)to.height_stride] = (T)totals[r];
  }
}
