// Idea: a few interleaved channels are too narrow for a square tile, but they fit in registers.
// Mapping: a thread loads LANES whole pixels as CHANNELS packs, and stores one pack to each plane.
//   It does so STEPS times, a block apart.
// Traffic: each byte is read once and written once; a warp's loads share their sectors through L1.
// Needs: an input that is dense down and then across, an output that is dense across, and every
//   pack aligned.
#include <kernellab/device.cuh>

#define INLINE __device__ __forceinline__
#include "convert.h"
#include "plane.h"

__global__ void deinterleave(void* whole_out, const void* whole_source, const Plane plane) {
  __shared__ Tile located;
  if (threadIdx.x == 0) locate(located, blockIdx.x, plane);
  __syncthreads();  // one thread does the divisions for all
  const Source* source = (const Source*)whole_source + located.source_offset;
  Target* out = (Target*)whole_out + located.out_offset;
  const int pixels = located.across;

  kl::Pack<Source, LANES> loaded[STEPS][CHANNELS];
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    // Past the end, reading the last pixels again is cheaper than a branch.
    const int pixel = min((int)(step * blockDim.x + threadIdx.x) * LANES, pixels - LANES);
#pragma unroll
    for (int pack = 0; pack < CHANNELS; ++pack)
      loaded[step][pack] = kl::load_pack<LANES>(source + pixel * CHANNELS + pack * LANES);
  }
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const int pixel = (step * blockDim.x + threadIdx.x) * LANES;
    if (pixel >= pixels) break;
#pragma unroll
    for (int channel = 0; channel < CHANNELS; ++channel) {
      kl::Pack<Target, LANES> planar;
#pragma unroll
      for (int lane = 0; lane < LANES; ++lane) {
        const int place = lane * CHANNELS + channel;
        planar.lanes[lane] = convert(loaded[step][place / LANES].lanes[place % LANES]);
      }
      kl::store_pack(out + channel * plane.down.out_stride + pixel, planar);
    }
  }
}
