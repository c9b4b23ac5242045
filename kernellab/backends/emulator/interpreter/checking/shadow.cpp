#include "shadow.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace ptx {

namespace {

constexpr size_t CHUNK_BYTES = 2 << 20, KEPT_CHUNKS = 16;

// Kept between launches, since page faults would cost a small one more than its checks.
std::vector<char*> spare_chunks;

char* take_chunk() {
  if (!spare_chunks.empty()) {
    char* chunk = spare_chunks.back();
    spare_chunks.pop_back();
    return chunk;
  }
  void* chunk = std::aligned_alloc(CHUNK_BYTES, CHUNK_BYTES);
  if (!chunk) throw std::bad_alloc();
  madvise(chunk, CHUNK_BYTES, MADV_HUGEPAGE);
  return static_cast<char*>(chunk);
}

template <class Cell> Cell* refined(Cell* cells, u32 count, const Cell* coarse, u32 shift) {
  if (!coarse) return static_cast<Cell*>(std::memset(cells, 0, count * sizeof(Cell)));
  for (u32 n = 0; n < count; ++n) cells[n] = coarse[n >> shift];
  return cells;
}

}  // namespace

Shadow::~Shadow() {
  for (char* chunk : chunks) {
    if (spare_chunks.size() < KEPT_CHUNKS) spare_chunks.push_back(chunk);
    else std::free(chunk);
  }
}

void* Shadow::allocate(size_t bytes) {
  if (used % CHUNK_BYTES + bytes > CHUNK_BYTES) used += -used % CHUNK_BYTES;
  if (used / CHUNK_BYTES == chunks.size()) chunks.push_back(take_chunk());
  char* start = chunks[used / CHUNK_BYTES] + used % CHUNK_BYTES;
  used += bytes;
  return start;
}

void Shadow::prepare(Page& page, u32 cell_shift, bool needs_touches) {
  if (used > capacity) {
    for (Page* forgotten : pages) *forgotten = {};
    pages.clear();
    used = 0;
  }
  const Page old = page;
  if (old.writes) cell_shift = std::min(cell_shift, old.cell_shift);
  else pages.push_back(&page);
  u32 count = PAGE_BYTES >> cell_shift, finer = old.cell_shift - cell_shift;
  page.cell_shift = cell_shift;
  if (!old.writes || finer) {
    auto* cells = static_cast<Event*>(allocate(count * sizeof(Event)));
    page.writes = refined(cells, count, old.writes, finer);
  }
  if (old.touches ? finer : needs_touches) {
    auto* cells = static_cast<Touches*>(allocate(count * sizeof(Touches)));
    page.touches = refined(cells, count, old.touches, finer);
  }
}

}  // namespace ptx
