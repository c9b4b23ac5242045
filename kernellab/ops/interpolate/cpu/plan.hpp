// What prepare.cpp works out once for a shape, and resize.cpp follows on every call.
//
// An array is a stack of planes, a plane is rows, and a row is pixels of one or more channels.
// Strides and offsets count elements.
#pragma once
#include <stdlib.h>

#include <kernellab/simd.hpp>
#include <new>

#include "../methods.h"

using Count = long long;

// plan.py packs the enums and structs from here to Problem.
enum class Arithmetic : Count { kSelect, kFixedPoint, kFloat, kDouble };

struct Dimension {
  Count length, source_stride, target_stride;
};

struct Axis {
  Kind kind;
  Count input_length, output_length;
  double scale;  // 0 if coordinates follow the two lengths.
  Count align_corners, antialias, backward;
  Count source_stride, target_stride;

  Count source_length() const { return backward ? output_length : input_length; }
  Count target_length() const { return backward ? input_length : output_length; }
  bool only_selects() const {
    return input_length == output_length || (kind <= Kind::kNearestExact && !backward);
  }
};

struct Problem {
  Arithmetic arithmetic;
  Count element_bytes, tile_bytes;  // 0 for the default tile.
  Count source_low, source_high;  // The offsets that may be read.
  Dimension batch, planes, channels;
  Axis depth, height, width;
};

// The weights that are not zero. Target t has entries begin[t] up to begin[t + 1].
// In fixed point each target has an even number, because they are multiplied in pairs.
struct Taps {
  Count *begin, *offsets;
  void* weights;
  int fraction_bits;
};

// Rows that have been resized in width, or bands in width and height, wait in a ring of slots
// until no target needs them. Only the sources that some target reads get a turn.
struct Ring {
  Count* source_offsets;  // By turn, and kRows more to prefetch.
  Count *first, *end;     // By target: the first turn that is still needed, and one past the last.
  Count slots, pitch;     // No slots if the axis needs no ring.
  int filled_together;
};

// Neighbouring elements of a row whose sources lie in one window, so that a shuffle fetches a tap
// for all of them. A block's vectors are the lanes' places in the window, then each step's weights.
struct Block {
  Count source;
  int target, lanes;  // `target` counts from the start of the tile.
};

struct Blocks {
  Block* blocks;  // Null if they would be slower than going pixel by pixel.
  Count* tile_begin;
  char* vectors;
  int window_vectors;
  int windows, steps;  // A block loads `windows` windows, and takes `steps` steps in each.
  int splits;          // The lanes that share one target's taps. Only integer sums may be split.
  Count step_stride;
};

struct Plan : Problem {
  Taps depth_taps, height_taps, width_taps;
  Ring depth_ring, height_ring;
  Blocks blocks;
  Count tile_pixels, band_rows;
  bool has_wide_pixels;    // Whether one pixel's channels fill a vector.
  bool has_narrow_pixels;  // Whether they are several, and fit in kNarrowLanes.
};

// Rows are resized four at a time, so that one load of places and weights serves them all.
constexpr int kRows = 4;
constexpr int kNarrowLanes = 4;

// The shuffles that each target has decide the shape of a block.
struct BlockShape {
  int lanes, lane_bytes;
  int vector_elements, max_vectors;  // Of a window.
};

constexpr BlockShape block_shape(Arithmetic arithmetic, int element_bytes) {
#if defined(__AVX512VBMI__)
  constexpr int kShuffledBytes = 1;
#else
  constexpr int kShuffledBytes = kl::kVectorBytes == 64 ? 2 : 4;
#endif
  if (arithmetic == Arithmetic::kFixedPoint)
    return {kl::kLanes<int>, 4, kl::kVectorBytes == 64 ? 64 : 16, kl::kVectorBytes == 32 ? 2 : 1};
  int lane_bytes = arithmetic == Arithmetic::kDouble ? 8 : 4;
  if (arithmetic == Arithmetic::kSelect) {
    if (kl::kVectorBytes < 64 && element_bytes == 1) return {16, 1, 16, 2};
    lane_bytes = element_bytes < kShuffledBytes ? kShuffledBytes : element_bytes;
  }
  return {kl::kVectorBytes / lane_bytes, lane_bytes, kl::kVectorBytes / lane_bytes, 2};
}

constexpr Count divide_up(Count a, Count b) { return (a + b - 1) / b; }

// Aligned arrays that are freed together.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  ~Arena() {
    while (void* memory = newest_) {
      newest_ = *static_cast<void**>(memory);
      free(memory);
    }
  }

  template <class Element> Element* make(Count count) {
    return static_cast<Element*>(allocate(count * sizeof(Element)));
  }
  Count bytes() const { return bytes_; }

 private:
  __attribute__((noinline)) void* allocate(Count bytes) {
    void* memory;
    if (posix_memalign(&memory, 64, 64 + bytes)) throw std::bad_alloc();
    *static_cast<void**>(memory) = newest_;
    newest_ = memory;
    bytes_ += 64 + bytes;
    return static_cast<char*>(memory) + 64;
  }

  void* newest_ = nullptr;
  Count bytes_ = 0;
};
