// Idea: blend the rows once into shared memory, then blend along it: K + K taps rather than K × K.
// Mapping: a warp owns one row of the result, and has one row of shared memory.
// Traffic: each array once, but every source row is read from cache once per result row that uses it.
// Needs: blocks 32 threads wide, and a float of shared memory per source column and warp.
#include "volume.cuh"

__global__ void gather(T* result, const T* source, Volume to, Volume from,
                       Table zs, Table ys, Table xs) {
  extern __shared__ float rows[];
  float* blended = rows + threadIdx.y * (int)from.width;
  const Index first = ((Index)blockIdx.x * blockDim.y + threadIdx.y) * (Index)to.width;
  if (first >= size_of(to)) return;
  Place place = place_of(first, to);

  const Index corner =
      offset_of({place.n, place.c, zs.starts[place.z], ys.starts[place.y], 0}, from);
  for (int x = threadIdx.x; x < (int)from.width; x += 32) {
    float total = 0;
    for (int i = 0; i < zs.taps; ++i)
      for (int j = 0; j < ys.taps; ++j) {
        const float weight = zs.weights[place.z * zs.taps + i] * ys.weights[place.y * ys.taps + j];
        total += weight * (float)source[corner + offset_of({0, 0, i, j, x}, from)];
      }
    blended[x] = total;
  }
  __syncwarp();  // A lane's taps were blended by other lanes.

  for (place.x = threadIdx.x; place.x < (Index)to.width; place.x += 32) {
    const float* taps = blended + xs.starts[place.x];
    float total = 0;
    for (int k = 0; k < xs.taps; ++k) total += xs.weights[place.x * xs.taps + k] * taps[k];
    result[offset_of(place, to)] = (T)total;
  }
}
