// Looks at gigabytes where they lie, so that a check does not wait for them to reach the host.
using Word = unsigned long long;

__device__ Word mix(Word value, Word position) {
  Word bits = (value + (position + 1) * 0x9e3779b97f4a7c15ull) * 0xd1342543de82ef95ull;
  bits = (bits ^ (bits >> 32)) * 0xaf251af3b0f025b5ull;
  return bits ^ (bits >> 29);
}

__device__ void add_to(Word* total, Word value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
  if (threadIdx.x % 32 == 0 && value) atomicAdd(total, value);
}

// Adds to digests[r] a hash of region r, which is an (address, bytes) pair aligned to 16 bytes.
__global__ void kl_digest(Word* digests, const Word* regions) {
  const Word address = regions[2 * blockIdx.x], nbytes = regions[2 * blockIdx.x + 1];
  const Word first = blockIdx.y * blockDim.x + threadIdx.x, step = gridDim.y * blockDim.x;
  Word sum = 0;
#pragma unroll 4
  for (Word i = first; i < nbytes / 16; i += step) {
    const ulonglong2 pair = reinterpret_cast<const ulonglong2*>(address)[i];
    sum += mix(pair.x, 2 * i) + mix(pair.y, 2 * i + 1);
  }
  const Word tail = nbytes / 16 * 16 + first;
  if (tail < nbytes) sum += mix(reinterpret_cast<const unsigned char*>(address)[tail], tail);
  add_to(digests + blockIdx.x, sum);
}

// Adds to *total the number of elements that have every bit set.
template <class T> __global__ void kl_count_poison(Word* total, const T* elements, Word count) {
  Word found = 0;
#pragma unroll 4
  for (Word i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    found += elements[i] == T(~0ull);
  add_to(total, found);
}
