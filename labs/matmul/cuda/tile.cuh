// Tiles of a and b in shared memory, for the steps in which a warp multiplies 64 x 64 of c.
#pragma once
#include "matmul.cuh"

constexpr unsigned kTileM = TILE_M, kTileN = TILE_N, kTileK = 64, kWarpTile = 64;
constexpr unsigned kWarpsAcross = kTileN / kWarpTile;
constexpr unsigned kThreads = 32 * kWarpsAcross * (kTileM / kWarpTile);
constexpr unsigned kChunk = 8;  // Elements in 16 bytes.

template <unsigned kRows, unsigned kColumns> struct alignas(128) Tile {
  uint4 chunks[kRows][kColumns / kChunk];

  // Rows are a multiple of 128 bytes, so a column of chunks lies in the same 4 banks. The swizzle
  // permutes each row's chunks by the row's number, which spreads 8 rows over all 32 banks.
  __device__ bf16* at(unsigned row, unsigned column) {
    const unsigned chunk = column / kChunk;
    return reinterpret_cast<bf16*>(&chunks[row][SWIZZLE ? chunk ^ row % 8 : chunk]);
  }

  // The block calls `copy(to, from)` on every chunk. `corner` is in a matrix `width` wide.
  template <class Copy> __device__ void fill(const bf16* corner, size_t width, Copy copy) {
    constexpr unsigned kAcross = kColumns / kChunk;
    static_assert(kThreads / kAcross % 8 == 0, "a thread's rows must share one swizzle");
    const unsigned row = threadIdx.x / kAcross, column = threadIdx.x % kAcross * kChunk;
#pragma unroll
    for (unsigned down = 0; down < kRows; down += kThreads / kAcross)
      copy(at(row, column) + down * kColumns, corner + (row + down) * width + column);
  }
};

struct Stage {
  Tile<kTileM, kTileK> a;
  Tile<kTileK, kTileN> b;

  // Fetches what this block needs of a and b, from `start` along k.
  template <class Copy>
  __device__ void fill(const bf16* all_a, const bf16* all_b, size_t n, size_t k, int start,
                       Copy copy) {
    a.fill(all_a + blockIdx.y * kTileM * k + start, k, copy);
    b.fill(all_b + start * n + blockIdx.x * kTileN, n, copy);
  }
};

__device__ inline void copy_chunk(bf16* to, const bf16* from) {
  *reinterpret_cast<uint4*>(to) = __ldg(reinterpret_cast<const uint4*>(from));
}

// Where this warp's 64 x 64 starts in the block's tile of c.
__device__ inline unsigned warp_row() { return threadIdx.x / 32 / kWarpsAcross * kWarpTile; }
__device__ inline unsigned warp_column() { return threadIdx.x / 32 % kWarpsAcross * kWarpTile; }
