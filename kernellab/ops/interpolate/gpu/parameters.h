// What the planner tells the kernels. Both sides include this, each with its own `Divisor`.
#pragma once
#include "../weights.h"

// From the fastest axis to the slowest. Channels first makes each channel a plane, and channels
// last has planes of many-channel pixels.
template <class Number> struct Axes {
  Number channel, pixel, row, depth, plane;
};

// In elements. `batch` is one more axis, for planes that are not evenly spaced.
struct Strides : Axes<long long> {
  long long batch;
};

struct Axis {
  Resampling resampling;
  int source_length, target_length;
  int taps;           // The most sources that a target has.
  int fraction_bits;  // Of uint8's weights.
};

struct Resizing {
  Strides source, target;
  Axis depth, row, pixel;
};

// A few rows of a tile in shared memory, and how they move to or from their array: see pieces.cuh.
struct Box {
  int at, bytes, rows;
  Axes<int> pitches;  // In bytes.
  int joined;         // How many axes after the channels a piece spans.
  Divisor pieces_across, pieces_down, pieces_deep;
  Divisor lanes;  // The threads that share a piece.
  int teams;
};

// Where an axis's table lies in shared memory. `pitch` is the weights of one entry.
struct Table {
  int starts_at, weights_at, pitch;
  Divisor sharers;  // The threads that work out one entry's weights.
};

// For blend.cu. A block takes `passes` tiles, one after another along the planes.
struct Tiling : Resizing {
  Axes<int> tile;
  Axes<Divisor> blocks;
  int channels, passes;
  long long planes;
  Divisor tile_channels, tile_slices, row_stores;
  Table pixels, rows, slices;
  Box stage, buffer;
  int loads_in_bulk, barriers_at;
  long long source_begin, source_end;  // What whole accesses can read, in bytes past `x`.
};

// For flat.cu. Steps are in elements, from one pass to the next. The last pass has `left_over`.
struct Striding : Resizing {
  Divisor channels, row_elements, rows, slices;
  long long source_step, target_step;
  int whole_passes, left_over;
};

// For quads.cu. A total is clamped to `most`, and multiplied by `scale` to bring its whole part to
// the top byte. A shift would do, but its pipe is the busier one.
struct Rounding {
  int most, scale;
};

struct QuadTiling : Resizing {
  Divisor tiles, strips, planes, channels, source_words, width, quarter_words;
  long long sheets, source_columns, target_columns;
  int block_sheets, strip_rows, octets, tile_pixels, tap_pairs, row_quads;
  Rounding across, down;
  int loads_words, stores_words;
  int blended_at, pixel_heads_at, pixel_weights_at, row_heads_at, row_weights_at;
};

// For pool.cu.
struct Pooling : Resizing {
  Divisor channels, pixels, rows, slices, planes;
  long long targets;
};
