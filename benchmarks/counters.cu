// Access patterns whose cost is worth checking against hardware counters.
#include <mma.h>

// Thread i copies element `offset + i * stride`.
template <class T> __global__ void copy(T* out, const T* x, int offset, int stride) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = x[offset + i * stride];
}

__global__ void gather(float* out, const float* x, const int* index) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = x[index[i]];
}

// Thread t reads slot `t * stride` of shared memory, or with a stride of 0 a scrambled slot.
template <class T> __global__ void banks(T* out, const T* x, int stride) {
  __shared__ T slots[1024];
  for (int slot = threadIdx.x; slot < 1024; slot += blockDim.x) slots[slot] = x[slot];
  __syncthreads();  // The slots are filled.
  unsigned t = threadIdx.x, slot = stride ? t * stride : t * t * 2654435761u >> 22;
  out[blockIdx.x * blockDim.x + t] = slots[slot % 1024];
}

// Four reads in the source, which nvcc joins into one because it knows their alignment.
__global__ void fields(float* out, const float4* x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = x[i].x + x[i].y + x[i].z + x[i].w;
}

// Thread t copies `Bytes` from element `i * stride` with cp.async. Slots lie in rows of 8, which are
// `pitch` apart and may be swizzled. Copies of 16 bytes bypass L1.
template <int Bytes>
__global__ void staged(float* out, const float* x, int stride, int spread, int pitch, int swizzled) {
  constexpr int kFloats = Bytes / 4;
  __shared__ __align__(128) float slots[256 * 8 * kFloats];
  auto slot = [&](int t) {
    return slots + (t / 8 * pitch + (t ^ swizzled * t / 8) % 8 * spread) * kFloats;
  };
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned to = __cvta_generic_to_shared(slot(threadIdx.x));
  const float* from = x + i * stride * kFloats;
  if (Bytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(Bytes));
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();  // The slots are filled.
  out[i] = *slot(threadIdx.x ^ 1);
}

// Each warp multiplies a 16 x 64 tile by itself. Its rows of 128 bytes may be swizzled.
__global__ void mma_tiles(float* out, const float* x, int swizzled) {
  __shared__ uint4 tiles[8][16][8];
  int lane = threadIdx.x % 32, i = blockIdx.x * blockDim.x + threadIdx.x;
  auto chunk = [&](int row, int column) {
    return &tiles[threadIdx.x / 32][row][swizzled ? column ^ row % 8 : column];
  };
  for (int n = lane; n < 128; n += 32) *chunk(n / 8, n % 8) = ((const uint4*)x)[i / 32 * 128 + n];
  __syncwarp();  // The tile is filled.
  float d[4] = {};
  for (int step = 0; step < 4; ++step) {
    unsigned a[4], row = __cvta_generic_to_shared(chunk(lane % 16, 2 * step + lane / 16));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(row));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%6}, "
        "{%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
  }
  out[i] = d[0] + d[1] + d[2] + d[3];
}

// Each warp multiplies two 16 x 16 matrices with wmma: one from global memory, one from shared.
__global__ void wmma_tiles(float* out, const float* x, int pitch) {
  namespace wmma = nvcuda::wmma;
  __shared__ __align__(32) half tile[16 * 72];
  for (int n = threadIdx.x; n < 16 * pitch; n += blockDim.x) tile[n] = x[n];
  __syncthreads();  // The tile is filled.
  int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(c, 0);
  wmma::load_matrix_sync(a, (const half*)x + warp * 16 * 64, 64);
  wmma::load_matrix_sync(b, tile, pitch);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(out + warp * 256, c, 16, wmma::mem_row_major);
}

// An array that is indexed at run time, and so lies in local memory.
__global__ void local_array(float* out, const float* x, int scrambled) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float kept[16];
#pragma unroll 1
  for (int n = 0; n < 16; ++n) kept[n] = x[n * 4096 + i];
  out[i] = kept[(scrambled * i * 7 + blockIdx.x) % 16];
}
