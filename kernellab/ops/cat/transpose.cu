// Idea: when an input runs along another axis than the output, transpose it in shared memory.
// Mapping: a block moves one square tile. Its warps read down the tile, then write across it.
// Traffic: each byte is read once and written once, both coalesced.
// Needs: blocks of BLOCK threads, and tiles of SIDE by SIDE. With LANES above 1, both arrays' runs
//   are contiguous, and made of aligned packs of so many elements.
#include <kernellab/device.cuh>

#define INLINE __device__ __forceinline__
#include "convert.h"
#include "plane.h"

// An odd number of words per row puts the rows of a column in different banks.
constexpr int kPitch = SIDE + (sizeof(Target) < 4 ? 4 / sizeof(Target) : 1);
constexpr int kPacksPerLine = SIDE / LANES, kLinesPerStep = BLOCK / kPacksPerLine;
constexpr int kSteps = SIDE / kLinesPerStep;

__global__ void transpose(void* whole_out, const void* whole_source, const Plane plane) {
  __shared__ Target tile[SIDE][kPitch];
  __shared__ Tile located;
  if (threadIdx.x == 0) locate(located, blockIdx.x, plane);
  __syncthreads();  // one thread does the divisions for all
  const int tile_across = located.across, tile_down = located.down;
  const int line = threadIdx.x / kPacksPerLine, place = threadIdx.x % kPacksPerLine * LANES;

  // Outside the tile, reading its edge again is cheaper than a branch.
  const Source* source = (const Source*)whole_source + located.source_offset +
                         min(place, tile_down - LANES) * plane.down.source_stride;
  kl::Pack<Source, LANES> loaded[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int across = min(step * kLinesPerStep + line, tile_across - 1);
    loaded[step] = kl::load_pack<LANES>(source + across * plane.across.source_stride);
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
      tile[step * kLinesPerStep + line][place + lane] = convert(loaded[step].lanes[lane]);
  __syncthreads();  // each warp now reads what the others wrote

  Target* out = (Target*)whole_out + located.out_offset + place * plane.across.out_stride;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int down = step * kLinesPerStep + line;
    kl::Pack<Target, LANES> pack;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) pack.lanes[lane] = tile[place + lane][down];
    if (down < tile_down && place < tile_across)
      kl::store_pack(out + down * plane.down.out_stride, pack);
  }
}
