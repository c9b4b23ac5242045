// A store that covers part of a 32-byte sector is costly. On an H100, filling rows of an odd length
// a warp at a time took 1.5 to 2 times as long in float32, 2 to 2.5 in float16, and up to 6 if they
// were short. So such a tile's results wait in shared memory, and leave in whole sectors.
#pragma once
#include "tile.cuh"

constexpr int kSectorBytes = 32, kAccessBytes = 16;

// Where a sheet's first result waits: as far past a 16-byte boundary as its `target` is.
__device__ __forceinline__ int result_at(const Tiling& t, int sheet, const T* target) {
  const int at = t.results_at + sheet * t.result_sheet_pitch;
  return at + ((unsigned)(size_t)target - at) % kAccessBytes;
}

// A piece is as much of the tile as has no gap in the target: a row, a sheet, or all of it.
__device__ __forceinline__ void flush(T* out, const Tiling& t, const Tile& tile) {
  const int rows = t.joins_rows ? tile.rows : 1, sheets = t.joins_sheets ? tile.sheets : 1;
  const int bytes = sheets * rows * tile.pixels * t.channels * sizeof(T);
  const int warps = t.piece_warps.value, lane = threadIdx.x % 32;
  const int items = (t.joins_sheets ? 1 : tile.sheets) * (int)t.piece_rows.value * warps;
#pragma unroll 1
  for (int item = threadIdx.x / 32; item < items; item += blockDim.x / 32) {
    int sheet = item;
    const int warp = peel(sheet, t.piece_warps), row = peel(sheet, t.piece_rows);
    if (row >= tile.rows) continue;
    T* first = out + tile.sheet_offsets[sheet].target;
    const int from = result_at(t, sheet, first) + row * t.result_row_pitch;
    char* to = (char*)(first + row * (Index)t.target.row);
    const int head = min(-(unsigned)(size_t)to % kSectorBytes, (unsigned)bytes);
    const int tail = bytes - (unsigned)(bytes - head) % kSectorBytes;
    if (warp == 0) {
      // Half the lanes take each ragged end.
      const int end = lane < 16 ? head : bytes;
#pragma unroll 1
      for (int at = (lane < 16 ? 0 : tail) + lane % 16 * sizeof(T); at < end;
           at += 16 * sizeof(T)) {
        *(T*)(to + at) = shared_at<T>(from + at);
      }
    }
#pragma unroll 2
    for (int at = head + (warp * 32 + lane) * kAccessBytes; at < tail;
         at += warps * 32 * kAccessBytes) {
      *(uint4*)(to + at) = shared_at<uint4>(from + at);
    }
  }
}
