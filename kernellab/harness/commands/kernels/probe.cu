// What `kernellab doctor` runs, to see that a back end computes.
__global__ void kl_reverse(float* out, const float* x) {
  __shared__ float tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();  // Else a thread may read its element before it is written.
  out[threadIdx.x] = tile[63 - threadIdx.x];
}
