// The ceilings that every row is measured against.

// One 16-byte element per thread.
__global__ void kl_copy(void* __restrict__ target, const void* __restrict__ source,
                        long long count) {
  const long long i = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) static_cast<uint4*>(target)[i] = static_cast<const uint4*>(source)[i];
}

// Each thread does rounds * CHAINS multiply-adds, in independent chains that hide their latency.
template <class T, int CHAINS> __global__ void kl_multiply_add(T* out, int rounds) {
  T chains[CHAINS];
  for (int c = 0; c < CHAINS; ++c) chains[c] = T(threadIdx.x + c);
  const T factor = T(1) / rounds;
#pragma unroll 32
  for (int round = 0; round < rounds; ++round)
    for (int c = 0; c < CHAINS; ++c) chains[c] = chains[c] * factor + T(0.5);
  T sum = 0;
  for (int c = 0; c < CHAINS; ++c) sum += chains[c];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
