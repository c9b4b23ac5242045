// Idea: convert each element in a register. The total is a double, because a running float drifts.
// Mapping: x is (outer, length, inner); one thread adds each row of `inner` to a row of totals.
// Traffic: 2 bytes per element, in memory order. Each addition waits for the one before it.
// Needs: `totals` for `inner` doubles.
#include <kernellab/half.hpp>

template <class In>
void fused_cast(float* out, const In* x, long long outer, long long length, long long inner,
                double* __restrict__ totals) {
  for (long long slab = 0; slab < outer; ++slab, x += length * inner, out += inner) {
    if (inner == 1) {
      double total = 0;
      for (long long i = 0; i < length; ++i) total += float(x[i]);
      *out = total;
      continue;
    }
    for (long long column = 0; column < inner; ++column) totals[column] = 0;
    for (long long i = 0; i < length; ++i) {
      for (long long column = 0; column < inner; ++column)
        totals[column] += float(x[i * inner + column]);
    }
    for (long long column = 0; column < inner; ++column) out[column] = totals[column];
  }
}
