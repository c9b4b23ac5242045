// Idea: give each index a random key, and sort by key. The sort is a bitonic network.
// Mapping: a thread compares and exchanges one pair. Pairs within a tile meet in shared memory.
// Traffic: 16 bytes of scratch per element, read and written by each of some log2(n)^2 / 2 passes,
//   less those that stay within a tile.
// Needs: a power of two of entries, at least one tile, which is twice the block's threads.
#define INLINE __device__ __forceinline__
#include "../random_bits.h"

struct alignas(16) Entry {
  Bits64 key, index;
};

// One step of merging runs into runs of `length`, which rise and fall by turns.
__device__ void order_pair(Entry* entries, unsigned first_place, unsigned pair, unsigned length,
                           unsigned distance) {
  const unsigned lower = 2 * pair - (pair & (distance - 1)), upper = lower + distance;
  const Entry a = entries[lower], b = entries[upper];
  const bool falls = a.key != b.key ? a.key > b.key : a.index > b.index;
  if (falls == (((first_place + lower) & length) == 0)) entries[lower] = b, entries[upper] = a;
}

__global__ void merge_across_tiles(Entry* entries, unsigned length, unsigned distance) {
  order_pair(entries, 0, blockIdx.x * blockDim.x + threadIdx.x, length, distance);
}

// The first pass draws the keys, and the last one writes the indices to `out`.
__global__ void merge_within_tiles(ELEMENT* out, Entry* entries, unsigned n, Bits64 seed,
                                   unsigned merged_length) {
  extern __shared__ Entry tile[];
  const unsigned tile_length = 2 * blockDim.x, tile_start = blockIdx.x * tile_length;
  const bool is_first = merged_length == tile_length;
  for (unsigned slot = threadIdx.x; slot < tile_length; slot += blockDim.x) {
    const unsigned place = tile_start + slot;
    if (is_first) tile[slot] = {place < n ? random_bits(seed, place) : ~0ull, place};
    else tile[slot] = entries[place];
  }
  for (unsigned length = is_first ? 2 : merged_length; length <= merged_length; length *= 2)
    for (unsigned distance = min(length, tile_length) / 2; distance > 0; distance /= 2) {
      __syncthreads();  // this pair's entries were last moved by other threads
      order_pair(tile, tile_start, threadIdx.x, length, distance);
    }
  __syncthreads();  // so were the entries that this thread stores
  for (unsigned slot = threadIdx.x; slot < tile_length; slot += blockDim.x) {
    const unsigned place = tile_start + slot;
    if (merged_length < gridDim.x * tile_length) entries[place] = tile[slot];
    else if (place < n) out[place] = (ELEMENT)(long long)tile[slot].index;
  }
}
