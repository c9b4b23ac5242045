// Idea: convert and add a whole vector at a time, and share the outputs among threads.
// Mapping: x is (outer, length, inner); a task is a row if `inner` is 1, else a tile of columns.
// Traffic: 2 bytes per element. A single output is a single task, and so gets one thread.
// Needs: `tile` at most kMaxTile.
#include <kernellab/parallel.hpp>
#include <kernellab/simd.hpp>

using Doubles = kl::Vector<double>;
constexpr int kLanes = kl::kLanes<double>, kMaxTile = 4096;

static double row_total(const kl::half* row, long long length) {
  const auto at = [&](long long i) { return kl::load<double>(row + i); };
  Doubles totals = {};
  long long i = 0;
  for (; i + 4 * kLanes <= length; i += 4 * kLanes)
    totals += (at(i) + at(i + kLanes)) + (at(i + 2 * kLanes) + at(i + 3 * kLanes));
  double total = 0;
  for (; i < length; ++i) total += float(row[i]);
  for (int lane = 0; lane < kLanes; ++lane) total += totals[lane];
  return total;
}

static void tile_totals(float* out, const kl::half* row, long long length, long long inner,
                        int width) {
  double totals[kMaxTile];
  for (int column = 0; column < width; ++column) totals[column] = 0;
  for (long long i = 0; i < length; ++i, row += inner) {
    int column = 0;
    for (; column + kLanes <= width; column += kLanes)
      kl::store(totals + column,
                kl::load<double>(totals + column) + kl::load<double>(row + column));
    for (; column < width; ++column) totals[column] += float(row[column]);
  }
  for (int column = 0; column < width; ++column) out[column] = totals[column];
}

void vector_loads(float* out, const kl::half* x, long long outer, long long length, long long inner,
                  int tile) {
  const long long tiles = (inner + tile - 1) / tile;
  const long long task_elements = length * (inner < tile ? inner : tile) + 1;
  kl::parallel_for(outer * tiles, 100000 / task_elements, [&](long long begin, long long end) {
    for (long long task = begin; task < end; ++task) {
      if (inner == 1) {
        out[task] = row_total(x + task * length, length);
        continue;
      }
      const long long slab = task / tiles, first = task % tiles * tile;
      tile_totals(out + slab * inner + first, x + slab * length * inner + first, length, inner,
                  inner - first < tile ? inner - first : tile);
    }
  });
}
