// A thread's share of a row, read 16 bytes at a time.
#pragma once
#include <cuda_fp16.h>

__device__ inline float pack_total(uint4 pack) {
  __half x[8];
  memcpy(x, &pack, sizeof pack);
  return (((float)x[0] + (float)x[1]) + ((float)x[2] + (float)x[3])) +
         (((float)x[4] + (float)x[5]) + ((float)x[6] + (float)x[7]));
}

// A 16-byte load must be aligned, so up to 7 elements at each end of the row go one by one.
__device__ inline float thread_total(const __half* row, long long length, long long thread,
                                     long long step) {
  const long long head = min((long long)((0 - (unsigned long long)row) % 16 / 2), length);
  const long long packs = (length - head) / 8;
  const uint4* body = reinterpret_cast<const uint4*>(row + head);

  float total = 0.0f;
  long long i = thread;
  for (; i + step < packs; i += 2 * step) {
    const uint4 first = body[i], second = body[i + step];
    total += pack_total(first) + pack_total(second);
  }
  if (i < packs) total += pack_total(body[i]);

  const long long end = thread < head ? thread : thread + packs * 8;
  return end < length ? total + (float)row[end] : total;
}
