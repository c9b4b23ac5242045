// Idea: in memory order, any dense input is rows of bytes that land `out_width` apart.
// Mapping: a memcpy per row, with the rows shared among the threads; a call per input.
// Traffic: each byte moves once, but every input makes its own pass over the output.
// Needs: inputs and output dense in one layout. Widths are in bytes.
#include <kernellab/parallel.hpp>

#include <cstring>

void block_copy(void* out, const void* in, long long rows, long long out_width, long long start,
                long long width, long long tile_bytes) {
  kl::parallel_for(rows, tile_bytes / width, [&](long long begin, long long end) {
    for (long long row = begin; row < end; ++row)
      std::memcpy((char*)out + row * out_width + start, (const char*)in + row * width, width);
  });
}
