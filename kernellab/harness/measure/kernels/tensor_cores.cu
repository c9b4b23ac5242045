// The tensor cores' ceiling. Each warp does `rounds` products of 16 x 128 x DEPTH, on zeros, which
// draw the least power. SUM and OPERAND are PTX's names of types; 32 bytes hold DEPTH operands.
#define QUOTED(text) #text
#define TEXT(text) QUOTED(text)
#define SHAPE(start) start TEXT(DEPTH)
#define TYPES "." TEXT(SUM) "." TEXT(OPERAND) "." TEXT(OPERAND)
#define SUMS_4(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)

__device__ void keep(unsigned* out, const unsigned (&sums)[64]) {
  for (unsigned sum : sums) out[blockIdx.x * blockDim.x + threadIdx.x] |= sum;
}

#ifdef SCALES
// Hopper reaches its peak only through wgmma, whose last operands, SCALES, depend on the type.
__global__ void kl_tensor_products(unsigned* out, int rounds) {
  __shared__ alignas(1024) unsigned tile[128 * 32];
  for (int i = threadIdx.x; i < 128 * 32; i += blockDim.x) tile[i] = 0;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();  // With the fence: or a product could read the tile before it is written.

  // 128 rows of 128 bytes, swizzled.
  const unsigned long long rows = __cvta_generic_to_shared(tile) / 16 | 64ull << 32 | 1ull << 62;
  unsigned sums[64] = {};
  for (int round = 0; round < rounds; round += 8) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 8; ++i)
      asm volatile(SHAPE("wgmma.mma_async.sync.aligned.m64n128k") TYPES
                   " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16,"
                   " %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31,"
                   " %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46,"
                   " %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61,"
                   " %62, %63}, %64, %64, " SCALES ";"
                   : SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48)
                   : "l"(rows));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48));
  }
  keep(out, sums);
}
#else
__global__ void kl_tensor_products(unsigned* out, int rounds) {
  const unsigned zero = out[0];
  unsigned sums[64];
  for (int i = 0; i < 64; ++i) sums[i] = out[i];  // Or the compiler would merge the 16 chains.
  for (int round = 0; round < rounds; ++round)
#pragma unroll
    for (int i = 0; i < 64; i += 4)
      asm volatile(SHAPE("mma.sync.aligned.m16n8k") ".row.col" TYPES "." TEXT(SUM)
                   " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                   : SUMS_4(i)
                   : "r"(zero));
  keep(out, sums);
}
#endif
