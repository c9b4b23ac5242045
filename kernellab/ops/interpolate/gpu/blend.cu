// Idea: every mode is separable, and the width is the costly axis, so blend it where the image is
//   lowest: before a height that grows, and after one that shrinks. Depth always comes first.
// Mapping: a block owns a tile of the target, in one sheet after another. It works out the tile's
//   weights once. A thread owns a few columns of a run of rows.
// Traffic: the source and the target once. The halo that tiles share comes from cache.
// Needs, besides the macros of common.cuh:
//   SLIDES: the width is blended first. STAGES: the source passes through shared memory, with its
//     height already blended if BANDS. BUFFERS: so does the target. COPIES_ROWS: the height stays.
//   HAS_DEPTH; DEPTH_TAPS, ROW_TAPS, PIXEL_TAPS and CHANNELS, each 0 if it is a run-time value.
//   LOAD, LOADS, LOAD_ROWS, RAGGED: see stage.cuh. LOAD_WITH: __ldg or __ldcs.
//   STORES stores of STORE elements make a thread's share of a row, read GATHER at a time.
//   ROWS: see rows.cuh. MIN_BLOCKS: of 256 threads on a multiprocessor, which limits registers.
#include "rows.cuh"

__global__ void __launch_bounds__(256, MIN_BLOCKS)
    blend(T* __restrict__ out, const T* __restrict__ x, const Tiling t) {
  Tile tile(t);
  tile.fill_tables(t);
  // Else a thread could read an entry that another has yet to write.
  if (!STAGES && !BUFFERS) __syncthreads();
  do {
    // The same at first. After that, it keeps the last tile's staged source until all have read it.
    if (STAGES || BUFFERS) __syncthreads();
#if STAGES
    stage(x, t, tile);
    __syncthreads();  // Else a tap could be read before it is staged.
#endif
#pragma unroll 1
    for (int thread = threadIdx.x; thread < t.stores.threads; thread += blockDim.x) {
      int run = thread;
      const int lane = peel(run, t.stores.lanes);
      const int first = run * t.stores.rows, end = min(first + t.stores.rows, tile.rows);
      if (first >= end) break;
      const Columns columns(out, x, t, tile, lane);
#if BANDS
      blend_bands(columns, first, end);
#else
      if constexpr (SLIDES) slide(columns, tile, first, end);
      else gather(columns, tile, first, end);
#endif
    }
#if BUFFERS
    __syncthreads();  // Else a result could be copied out before it is there.
    flush(out, t, tile);
#endif
  } while (tile.advance(t));
}
