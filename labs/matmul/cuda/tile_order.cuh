// The order in which resident blocks take the tiles of c.
#pragma once
#include "wgmma.cuh"

// Tiles are numbered down the columns of a band BAND tiles high, then band by band. So the tiles
// in work at one time form a square, whose rows of a and columns of b are shared through L2.
struct TileOrder {
  int height, down, across;

  __device__ TileOrder(int m, int n, int height = kTileM)
      : height(height), down((m - 1) / height + 1), across((n - 1) / kTileN + 1) {}

  __device__ int count() const { return down * across; }

  __device__ int2 corner(int tile) const {
    const int band_start = tile / (BAND * across) * BAND, in_band = tile % (BAND * across);
    const int rows = min(BAND, down - band_start);
    return make_int2(in_band / rows * kTileN, (band_start + in_band % rows) * height);
  }
};
