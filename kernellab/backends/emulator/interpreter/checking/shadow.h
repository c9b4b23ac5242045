// Shadow memory: who last touched each piece of writeable memory.
#pragma once

#include <cstring>

#include "events.h"

namespace ptx {

struct Touches {
  Event strong_write;
  Event unseen_write;  // An earlier strong write, if only blind atomics have come since.
  Event reads[2];      // The first since the last write, and the latest.
};

// A page's cells are as wide as the narrowest access to it so far. One that has seen only plain
// writes, as most outputs have, has no `touches`.
constexpr u32 PAGE_SHIFT = 11, PAGE_BYTES = 1 << PAGE_SHIFT;
struct Page {
  Event* writes;
  Touches* touches;
  u32 cell_shift;
};

class Shadow {
 public:
  // When `capacity` bytes are in use, every page's history is forgotten and begins again.
  explicit Shadow(size_t capacity) : capacity(capacity) {}
  Shadow(const Shadow&) = delete;
  ~Shadow();

  void prepare(Page& page, u32 cell_shift, bool needs_touches);

 private:
  const size_t capacity;
  std::vector<char*> chunks;
  size_t used = 0;
  std::vector<Page*> pages;

  void* allocate(size_t bytes);
};

}  // namespace ptx
