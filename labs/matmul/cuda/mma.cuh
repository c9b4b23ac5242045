// A warp's 64 x 64 of c, multiplied with the instructions that wmma hides.
#pragma once
#include "tile.cuh"

// Loads 16 x 16 elements as four 8 x 8 matrices. Each lane names one row of one of them, and gets
// two neighbours from each: along a row, or with `.trans` down a column.
#define LDMATRIX(modifier, part, row)                                                         \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(part.x), "=r"(part.y), "=r"(part.z), "=r"(part.w)                       \
               : "r"(shared_address(row))                                                     \
               : "memory")

// sum[16 x 8] += a[16 x 16] b[16 x 8]
__device__ inline void mma(float4& sum, uint4 a, unsigned b_upper, unsigned b_lower) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_upper), "r"(b_lower));
}

// A warp's 64 x 16 of a and 16 x 64 of b, from `step` along a stage's k.
struct Fragments {
  uint4 a[4], b[4];

  __device__ Fragments(Stage& stage, unsigned step) {
    const unsigned lane = threadIdx.x % 32, row = lane % 16, column = lane / 16 * kChunk;
    for (unsigned i = 0; i < 4; ++i) {
      LDMATRIX("", a[i], stage.a.at(warp_row() + 16 * i + row, step + column));
      LDMATRIX(".trans", b[i], stage.b.at(step + row, warp_column() + 16 * i + column));
    }
  }
};

struct WarpSums {
  float4 parts[4][8] = {};

  __device__ void add_product(const Fragments& of) {
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 4; ++j) {
        mma(parts[i][2 * j], of.a[i], of.b[j].x, of.b[j].y);
        mma(parts[i][2 * j + 1], of.a[i], of.b[j].z, of.b[j].w);
      }
  }

  // Of each 16 x 8 part, a lane holds two neighbours in row lane / 4, and the two 8 rows below.
  __device__ void store(bf16* c, size_t n) const {
    const unsigned lane = threadIdx.x % 32;
    c += (blockIdx.y * kTileM + warp_row() + lane / 4) * n;
    c += blockIdx.x * kTileN + warp_column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 8; ++j) {
        store_pair(c + 16 * i * n + 8 * j, parts[i][j].x, parts[i][j].y);
        store_pair(c + (16 * i + 8) * n + 8 * j, parts[i][j].z, parts[i][j].w);
      }
  }
};
