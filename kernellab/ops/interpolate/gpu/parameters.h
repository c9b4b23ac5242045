// What the planner tells the kernels. Both sides include this, each with its own `Divisor`.
#pragma once
#include "../weights.h"

// Every array is seen with these six axes. Channels first makes each channel a plane, and channels
// last has one plane of many-channel pixels. A sheet is one slice of one plane of one sample.
struct Strides {
  long long batch, plane, depth, row, pixel, channel;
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

// How threads share a tile whose sheets are laid side by side. A thread takes a run of rows, and
// accesses that lie `lanes` apart, so that a warp's accesses are contiguous.
struct Walk {
  Divisor lanes, accesses;  // `accesses` cover one sheet's row.
  int rows, threads;
};

// For blend.cu. The target is cut into chunks of channels, tiles of pixels and strips of rows.
struct Tiling : Resizing {
  Divisor chunks, tiles, strips, slices, planes, chunk_channels;
  Walk loads, stores;
  Divisor piece_warps, piece_rows;  // See flush.cuh.
  long long sheets;
  int channels, block_sheets, tile_sheets, tile_rows, tile_pixels;
  int pixel_alignment;  // Staged pixels start and end on multiples of this.
  int band_rows;        // The most source rows of a band, and one of padding.
  // Where each table lies in shared memory, and how far apart the staged rows are, in bytes.
  int sheets_at, depth_weights_at, row_starts_at, row_weights_at, pixel_starts_at, pixel_weights_at;
  int staged_at, staged_pitch;
  int results_at, result_sheet_pitch, result_row_pitch;
  int joins_rows, joins_sheets;  // Whether those of a tile follow one another with no gap.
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
