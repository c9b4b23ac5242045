// Source rows that have been resized in width, kept while the rows of a band still blend them.
#pragma once
#include "host_volume.hpp"

template <class Element> struct Buffer {
  Element* const data;
  explicit Buffer(Index count) : data(new Element[count]) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { delete[] data; }
};

// Fills rows `y` up to `end` at depth `z`, each `length` dense floats.
// resize_row(target, z, y) is asked for each source row once.
template <class ResizeRow>
void blend_band(float* plane, const Volume& to, Index length, const Table& zs, const Table& ys,
                Index z, Index y, Index end, ResizeRow resize_row) {
  // Row r lives in slot r % taps, so the rows of one target never evict each other.
  const Buffer<float> cache(zs.taps * ys.taps * length);
  const auto slot = [&](int i, Index row) {
    return cache.data + (i * ys.taps + row % ys.taps) * length;
  };
  for (Index resized = 0; y < end; ++y) {
    const Index first = ys.starts[y];
    for (resized = resized < first ? first : resized; resized < first + ys.taps; ++resized)
      for (int i = 0; i < zs.taps; ++i) resize_row(slot(i, resized), zs.starts[z] + i, resized);
    float* __restrict__ row = plane + to.row_at(z, y);
    for (int i = 0; i < zs.taps; ++i)
      for (int j = 0; j < ys.taps; ++j) {
        const float weight = zs.weights[z * zs.taps + i] * ys.weights[y * ys.taps + j];
        const float* cached = slot(i, first + j);
        for (Index x = 0; x < length; ++x) row[x] = (i + j ? row[x] : 0) + weight * cached[x];
      }
  }
}
