// A block's share of the work, and the tables of taps that it builds for it in shared memory.
#pragma once
#include "access.cuh"

// The weights of a row are padded, to be read as one.
constexpr int kRowPitch = ROW_TAPS == 3 ? 4 : ROW_TAPS;

// Writes `taps` weights, `step` apart, and gives the first one's source. All lie inside the axis.
__device__ __forceinline__ int fill_taps(Real* weights, int step, int taps, const Axis& axis,
                                         int target) {
  const Taps sources(axis, target);
  if constexpr (kSelects) return sources.first;
  const int start = min(sources.first, axis.source_length - taps);
#pragma unroll 1
  for (int source = start; source < start + taps; ++source, weights += step) {
    *weights = sources[source];
  }
  return start;
}

// Four neighbouring rows are blended together, from the source rows that any of them needs.
constexpr int kBandRows = 4;
using Band = Pack<Real, kBandRows>;

// One spare slot after every eight puts the bands that a warp reaches at once in different banks.
__device__ __forceinline__ int slot_of(int column) {
  return (column + (column >> 3)) * sizeof(Band);
}

// The offsets of a sheet's first source slice, and of its part of the tile in the target.
struct alignas(2 * sizeof(Index)) Sheet {
  Index source, target;
};

struct Tile {
  Index first_sheet;
  int first_row, first_pixel, first_channel;
  int sheets, rows, pixels, channels;
  int sheets_left;  // Of the block's, counting this tile's.
  Sheet* sheet_offsets;
  int *row_starts, *pixel_starts;
  Real *depth_weights, *row_weights, *pixel_weights;

  __device__ __forceinline__ Tile(const Tiling& t) {
    char* shared = (char*)shared_memory;
    int block = blockIdx.x;
    first_channel = peel(block, t.chunks) * (int)t.chunk_channels.value;
    first_pixel = peel(block, t.tiles) * t.tile_pixels;
    first_row = peel(block, t.strips) * t.tile_rows;
    first_sheet = block * (Index)t.block_sheets;
    sheets_left = min((Index)t.block_sheets, (Index)t.sheets - first_sheet);
    sheets = min(t.tile_sheets, sheets_left);
    rows = min(t.tile_rows, t.row.target_length - first_row);
    pixels = min(t.tile_pixels, t.pixel.target_length - first_pixel);
    channels = min((int)t.chunk_channels.value, t.channels - first_channel);
    sheet_offsets = (Sheet*)(shared + t.sheets_at);
    row_starts = (int*)(shared + t.row_starts_at);
    pixel_starts = (int*)(shared + t.pixel_starts_at);
    depth_weights = (Real*)(shared + t.depth_weights_at);
    row_weights = (Real*)(shared + t.row_weights_at);
    pixel_weights = (Real*)(shared + t.pixel_weights_at);
  }

  // The same pixels and rows of the next sheets, if the block has more.
  __device__ __forceinline__ bool advance(const Tiling& t) {
    sheet_offsets += sheets, depth_weights += sheets, sheets_left -= sheets;
    sheets = min(sheets, sheets_left);
    return sheets > 0;
  }

  // Each table starts on another warp, so that short ones are filled side by side.
  __device__ __forceinline__ void fill_tables(const Tiling& t) const {
    const int threads = blockDim.x, thread = threadIdx.x;
#pragma unroll 1
    for (int pixel = thread; pixel < pixels; pixel += threads) {
      pixel_starts[pixel] = fill_taps(pixel_weights + pixel, t.tile_pixels, t.pixel.taps, t.pixel,
                                      first_pixel + pixel);
    }
    if (BANDS) fill_bands(t, threads - 1 - thread);
    else if (!COPIES_ROWS) fill_rows(t, threads - 1 - thread);
#pragma unroll 1
    for (int sheet = thread < 32 ? thread + threads - 32 : thread - 32; sheet < sheets_left;
         sheet += threads) {
      fill_sheet(t, sheet);
    }
  }

 private:
  __device__ __forceinline__ void fill_rows(const Tiling& t, int thread) const {
#pragma unroll 1
    for (int row = thread; row < rows; row += blockDim.x) {
      Real* weights = row_weights + row * (ROW_TAPS ? kRowPitch : t.row.taps);
      row_starts[row] = fill_taps(weights, 1, t.row.taps, t.row, first_row + row);
      if (ROW_TAPS == 3) weights[3] = 0;
    }
    if (thread == 0) row_starts[rows] = -1;  // A sliding thread looks one row ahead.
  }

  // A band has a span of source rows, and a weight for each of them in each of its rows.
  __device__ __forceinline__ void fill_bands(const Tiling& t, int thread) const {
    constexpr int kThreadsPerRow = 4;
    const int last_row = first_row + rows - 1, bands = (rows + kBandRows - 1) / kBandRows;
#pragma unroll 1
    for (unsigned item = thread; item < bands * kBandRows * kThreadsPerRow; item += blockDim.x) {
      const int band = item / kThreadsPerRow / kBandRows, row = item / kThreadsPerRow % kBandRows;
      const int top = first_row + band * kBandRows;
      const Span span = {Taps(t.row, top).first,
                         Taps(t.row, min(top + kBandRows - 1, last_row)).end};
      if (item % (kBandRows * kThreadsPerRow) == 0) ((Span*)row_starts)[band] = span;
      const Taps sources(t.row, min(top + row, last_row));
#pragma unroll 1
      for (int k = item % kThreadsPerRow; k < t.band_rows; k += kThreadsPerRow) {
        ((Band*)row_weights)[band * t.band_rows + k].lanes[row] = sources[span.first + k];
      }
    }
  }

  __device__ __forceinline__ void fill_sheet(const Tiling& t, int sheet) const {
    Index batch = first_sheet + sheet;
    const Index slice = HAS_DEPTH ? peel(batch, t.slices) : 0, plane = peel(batch, t.planes);
    Index source_slice = 0;
    if constexpr (HAS_DEPTH) {
      source_slice = fill_taps(depth_weights + sheet, t.block_sheets, t.depth.taps, t.depth, slice);
    }
    const auto offset = [&](const Strides& strides, Index slice) {
      return batch * (Index)strides.batch + plane * (Index)strides.plane +
             slice * (Index)strides.depth + first_channel * (Index)strides.channel;
    };
    const Index corner = first_row * (Index)t.target.row + first_pixel * (Index)t.target.pixel;
    sheet_offsets[sheet] = {offset(t.source, source_slice), offset(t.target, slice) + corner};
  }
};

// Where an access lies in a tile. One that lies outside is moved onto the first, and is not stored.
struct Place {
  int sheet, pixel, channel;
  bool is_inside;

  __device__ __forceinline__ Place(const Tiling& t, const Tile& tile, const Walk& walk, int access,
                                   int width, int element, int pixels) {
    sheet = access;
    pixel = peel(sheet, walk.accesses) * width + element;
    if constexpr (CHANNELS > 0)
      channel = (unsigned)pixel % CHANNELS, pixel = (unsigned)pixel / CHANNELS;
    else channel = peel(pixel, t.chunk_channels);
    is_inside = sheet < tile.sheets && pixel < pixels && (CHANNELS > 0 || channel < tile.channels);
    if (!is_inside) sheet = pixel = channel = 0;
  }
};
