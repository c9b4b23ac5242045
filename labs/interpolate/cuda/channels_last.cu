// Idea: the channels of a pixel share their taps and lie side by side, so walk them fastest.
// Mapping: a thread owns PACK channels of one pixel, and moves them as one access.
// Traffic: each array once, in whole sectors.
// Needs: contiguous channels, whose number is a multiple of PACK.
#include <kernellab/device.cuh>

#include "volume.cuh"

__global__ void gather(T* result, const T* source, Volume to, Volume from,
                       Table zs, Table ys, Table xs) {
  fix_tap_counts(zs, ys, xs);
  const Index index = ((Index)blockIdx.x * blockDim.x + threadIdx.x) * PACK;
  if (index >= size_of(to)) return;
  Volume pixels = to;
  pixels.channels = 1;
  Place place = place_of(index / (Index)to.channels, pixels);
  place.c = index % (Index)to.channels;

  float totals[PACK] = {};
  for_each_tap(place, zs, ys, xs, [&](Place tap, float weight) {
    const auto pack = kl::load_pack<PACK>(&source[offset_of(tap, from)]);
    for (int v = 0; v < PACK; ++v) totals[v] += weight * (float)pack.lanes[v];
  });
  kl::Pack<T, PACK> pack;
  for (int v = 0; v < PACK; ++v) pack.lanes[v] = (T)totals[v];
  kl::store_pack(&result[offset_of(place, to)], pack);
}
