// Idea: copy or cast one input with any strides, a tile at a time.
// Mapping: a thread takes whole tiles, and runs its inner loop along a tile's longer side.
// Traffic: each byte is read once and written once, since a tile stays in the L1 cache.
// Needs: convert.h's macros.
#include <kernellab/half.hpp>
#include <kernellab/parallel.hpp>

#define INLINE static inline
#include "convert.h"
#include "plane.h"

static inline void move_line(Target* __restrict out, const Source* __restrict source, int count,
                             const Axis axis) {
  if (axis.source_stride == 1 && axis.out_stride == 1) {
    for (int at = 0; at < count; ++at) out[at] = convert(source[at]);
  } else {
#pragma GCC unroll 4
    for (int at = 0; at < count; ++at)
      out[at * axis.out_stride] = convert(source[at * axis.source_stride]);
  }
}

void strided(void* whole_out, const void* whole_source, const Plane plane, long long tiles,
             long long tiles_per_thread) {
  kl::parallel_for(tiles, tiles_per_thread, [&](long long begin, long long end) {
    for (long long number = begin; number < end; ++number) {
      Tile tile;
      locate(tile, number, plane);
      Target* out = (Target*)whole_out + tile.out_offset;
      const Source* source = (const Source*)whole_source + tile.source_offset;
      const bool goes_across = tile.across >= 16 || tile.across >= tile.down;
      const Axis inner = goes_across ? plane.across : plane.down;
      const Axis outer = goes_across ? plane.down : plane.across;
      const int lines = goes_across ? tile.down : tile.across;
      const int count = goes_across ? tile.across : tile.down;
      for (int line = 0; line < lines; ++line)
        move_line(out + line * outer.out_stride, source + line * outer.source_stride, count, inner);
    }
  });
}
