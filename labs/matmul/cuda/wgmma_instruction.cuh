// sums[64 x N] += a[64 x 16] b[16 x N] for N of 64, 128 and 256. PTX wants every register named.
#pragma once

using Descriptor = unsigned long long;

#define NAMES_32 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128 NAMES_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)

// The last five operands: add to the sums; negate neither a nor b; a runs along k, and b along n.
#define DEFINE_WGMMA(N, COUNT, DESCRIPTORS)                                        \
  __device__ inline void wgmma(float (&sums)[COUNT], Descriptor a, Descriptor b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 "       \
                 "{" NAMES_##COUNT "}, " DESCRIPTORS ", 1, 1, 1, 0, 1;"            \
                 : SUMS_##COUNT(0)                                                 \
                 : "l"(a), "l"(b)                                                  \
                 : "memory");                                                      \
  }

DEFINE_WGMMA(64, 32, "%32, %33")
DEFINE_WGMMA(128, 64, "%64, %65")
DEFINE_WGMMA(256, 128, "%128, %129")
