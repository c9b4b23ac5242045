// What every CPU step shares. Arrays are contiguous floats, and names follow the forward pass.
#pragma once
#include <kernellab/parallel.hpp>

struct Extent {
  int depth, height, width;

  long long row_at(long long plane, int z, int y) const {
    return ((plane * depth + z) * height + y) * width;
  }
};

// Calls visit(plane, z, y, is_first) for each row. `is_first` marks where a thread's run begins.
template <class Visit> void for_each_row(int planes, Extent extent, Visit visit) {
  const int rows = planes * extent.depth * extent.height;
  kl::parallel_for(rows, 32768 / extent.width, [&](int begin, int end) {
    for (int row = begin; row < end; ++row) {
      const int sheet = row / extent.height;
      visit(sheet / extent.depth, sheet % extent.depth, row % extent.height, row == begin);
    }
  });
}
