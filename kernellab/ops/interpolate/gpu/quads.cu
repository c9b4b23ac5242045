// Idea: bytes are too small to move or multiply one at a time. A quad is one word that holds a
//   column's bytes from four rows, so each shared load feeds four taps, and dp2a adds two at once.
// Mapping: a block owns a tile of the target. It turns the tile's source into quads, blends along
// the
//   width (which uint8 is defined to do first), and then down the quads.
// Traffic: the source and the target once. The halo that tiles share comes from L2.
// Needs: uint8 in contiguous rows of at least four bytes, and no depth. A column is a pixel's
// channel.
#include "common.cuh"

// dp2a wants both factors signed, so shared memory holds each byte less 128. `bias` makes up for
// that, and holds the half that rounds.
constexpr unsigned kSigns = 0x80808080;
struct alignas(8) PixelHead {
  int start, bias;
};
struct alignas(16) RowHead {
  int first_quad, quads, bias, unused;
};

// A block's share of the target, and its tables in shared memory.
struct Tile {
  Index sheet, first_target, first_source;  // The last two are columns.
  int first_pixel, first_row, first_source_row, rows;
  PixelHead* pixel_heads;
  RowHead* row_heads;
  int* pixel_weights;  // Two taps in each.
  short* row_weights;  // Moved along to where their taps lie in the quads.

  __device__ __forceinline__ Tile(const QuadTiling& t, char* shared) : sheet(blockIdx.x) {
    first_target = peel(sheet, t.tiles) * (Index)t.width.value;
    first_row = peel(sheet, t.strips) * t.strip_rows;
    sheet *= t.block_sheets;
    rows = min(t.strip_rows, t.row.target_length - first_row);
    first_pixel = kl::quotient(first_target, t.channels);
    first_source = first_tap(t.pixel, first_pixel) * (Index)t.channels.value / 4 * 4;
    first_source_row = first_tap(t.row, first_row);
    pixel_heads = (PixelHead*)(shared + t.pixel_heads_at);
    row_heads = (RowHead*)(shared + t.row_heads_at);
    pixel_weights = (int*)(shared + t.pixel_weights_at);
    row_weights = (short*)(shared + t.row_weights_at);
  }

  __device__ __forceinline__ Index plane_offset(const QuadTiling& t, const Strides& strides) const {
    Index batch = sheet;
    const Index plane = peel(batch, t.planes);
    return batch * (Index)strides.batch + plane * (Index)strides.plane;
  }

  __device__ __forceinline__ void fill_tables(const QuadTiling& t) const {
    const int pixels = min(t.tile_pixels, t.pixel.target_length - first_pixel);
#pragma unroll 1
    for (int pixel = threadIdx.x; pixel < pixels; pixel += blockDim.x) {
      const Taps taps(t.pixel, first_pixel + pixel);
      int sum = 0;
#pragma unroll 1
      for (int pair = 0; pair < t.tap_pairs; ++pair) {
        const int low = taps[taps.first + 2 * pair], high = taps[taps.first + 2 * pair + 1];
        pixel_weights[pair * t.tile_pixels + pixel] = (low & 0xffff) | (unsigned)high << 16;
        sum += low + high;
      }
      pixel_heads[pixel] = {int(taps.first * (Index)t.channels.value - first_source),
                            bias(sum, t.pixel)};
    }
#pragma unroll 1
    for (int row = blockDim.x - 1 - threadIdx.x; row < rows; row += blockDim.x) {
      const Taps taps(t.row, first_row + row);
      const int first_quad = (taps.first - first_source_row) / 4,
                start = first_source_row + 4 * first_quad;
      const int quads =
          (min(max(taps.end - taps.first, 1), t.row.taps) + taps.first - start + 3) / 4;
      int sum = 0;
#pragma unroll 1
      for (int k = 0; k < 4 * quads; ++k)
        sum += row_weights[4 * row * t.row_quads + k] = taps[start + k];
      row_heads[row] = {first_quad, quads, bias(sum, t.row)};
    }
  }

 private:
  static __device__ __forceinline__ int first_tap(const Axis& axis, int target) {
    return Sources<kFilter, false>(axis.resampling, target).first;
  }

  static __device__ __forceinline__ int bias(int weight_sum, const Axis& axis) {
    return 128 * weight_sum + (1 << axis.fraction_bits >> 1);
  }
};

__device__ __forceinline__ unsigned rounded(const int (&totals)[4], const Rounding& by) {
  unsigned words[4];
#pragma unroll
  for (int k = 0; k < 4; ++k)
    words[k] = (unsigned)max(min(totals[k], by.most), 0) * (unsigned)by.scale;
  return __byte_perm(__byte_perm(words[0], words[1], 0x73), __byte_perm(words[2], words[3], 0x73),
                     0x5410);
}

// Words of four columns become words of four rows.
__device__ __forceinline__ uint4 transposed(const unsigned* rows) {
  const unsigned left[2] = {__byte_perm(rows[0], rows[1], 0x5140),
                            __byte_perm(rows[2], rows[3], 0x5140)};
  const unsigned right[2] = {__byte_perm(rows[0], rows[1], 0x7362),
                             __byte_perm(rows[2], rows[3], 0x7362)};
  return make_uint4(__byte_perm(left[0], left[1], 0x5410) ^ kSigns,
                    __byte_perm(left[0], left[1], 0x7632) ^ kSigns,
                    __byte_perm(right[0], right[1], 0x5410) ^ kSigns,
                    __byte_perm(right[0], right[1], 0x7632) ^ kSigns);
}

// An item is four columns of an octet, which is two quads. No weight reaches past the edge, so
// any bytes will do there.
__device__ __forceinline__ void stage(uint4* staged, const unsigned char* __restrict__ plane,
                                      int first_row, Index first_column, const QuadTiling& t) {
  const int words = t.source_words.value;
  for (int item = threadIdx.x; item < words * t.octets; item += blockDim.x) {
    int octet = item;
    const int word = peel(octet, t.source_words);
    const Index column = first_column + 4 * word, inside = min(column, (Index)t.source_columns - 4);
    auto from = [&](int k) {
      return plane +
             (min(first_row + 8 * octet + k, t.row.source_length - 1) * (Index)t.source.row +
              inside);
    };
    unsigned rows[8];
    if (t.loads_words) {
#pragma unroll
      for (int k = 0; k < 8; ++k) rows[k] = *(const unsigned*)from(k);
    } else {
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        const unsigned char* bytes = from(k);
        const unsigned loaded =
            bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (unsigned)bytes[3] << 24;
        rows[k] = loaded >> 8 * ((column - inside) & 3);
      }
    }
    staged[2 * octet * words + word] = transposed(rows);
    staged[(2 * octet + 1) * words + word] = transposed(rows + 4);
  }
}

// An item is one target column of an octet.
__device__ __forceinline__ void blend_across(unsigned* blended, const unsigned* staged,
                                             const Tile& tile, const QuadTiling& t) {
  const int width = t.width.value, pitch = 4 * (int)t.source_words.value,
            channels = t.channels.value;
  for (int item = threadIdx.x; item < width * t.octets; item += blockDim.x) {
    int octet = item;
    const int column = peel(octet, t.width);
    Index whole_pixel = min(tile.first_target + column, (Index)t.target_columns - 1);
    const int channel = peel(whole_pixel, t.channels);
    int pixel = whole_pixel - tile.first_pixel;
    const PixelHead head = tile.pixel_heads[pixel];
    int place = 2 * octet * pitch + head.start + channel;
    int totals[2][4];
#pragma unroll
    for (int k = 0; k < 8; ++k) totals[k / 4][k % 4] = head.bias;
    int pairs_left = t.tap_pairs;
#pragma unroll 1
    do {
      const int weights = tile.pixel_weights[pixel];
#pragma unroll
      for (int quad = 0; quad < 2; ++quad) {
        const unsigned tap = staged[place + quad * pitch],
                       next = staged[place + quad * pitch + channels];
        const int upper = __byte_perm(tap, next, 0x5140), lower = __byte_perm(tap, next, 0x7362);
        totals[quad][0] = __dp2a_lo(weights, upper, totals[quad][0]);
        totals[quad][1] = __dp2a_hi(weights, upper, totals[quad][1]);
        totals[quad][2] = __dp2a_lo(weights, lower, totals[quad][2]);
        totals[quad][3] = __dp2a_hi(weights, lower, totals[quad][3]);
      }
      place += 2 * channels, pixel += t.tile_pixels;
    } while (--pairs_left);
#pragma unroll
    for (int quad = 0; quad < 2; ++quad) {
      blended[(2 * octet + quad) * width + column] = rounded(totals[quad], t.across) ^ kSigns;
    }
  }
}

// An item is four columns in each quarter of one target row, which share that row's weights.
__device__ __forceinline__ void blend_down(unsigned char* __restrict__ plane, const int4* blended,
                                           const Tile& tile, const QuadTiling& t) {
  const int words = t.quarter_words.value;
  for (int item = threadIdx.x; item < words * tile.rows; item += blockDim.x) {
    int row = item;
    const int word = peel(row, t.quarter_words);
    const RowHead head = tile.row_heads[row];
    int totals[4][4];
#pragma unroll
    for (int k = 0; k < 16; ++k) totals[k / 4][k % 4] = head.bias;
    int place = 4 * head.first_quad * words + word, quads_left = head.quads;
    const int2* weights = (const int2*)tile.row_weights + row * t.row_quads;
#pragma unroll 1
    do {
      const int2 weight = *weights++;
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter, place += words) {
        const int4 loaded = blended[place];
        const int quads[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          totals[quarter][k] =
              __dp2a_hi(weight.y, quads[k], __dp2a_lo(weight.x, quads[k], totals[quarter][k]));
        }
      }
    } while (--quads_left);

    unsigned bytes[4];
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) bytes[quarter] = rounded(totals[quarter], t.down);
    const Index column = tile.first_target + 4 * word, room = (Index)t.target_columns - column;
    unsigned char* to = plane + ((tile.first_row + row) * (Index)t.target.row + column);
    if (t.stores_words) {
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        if (4 * words * quarter < room) *(unsigned*)(to + 4 * words * quarter) = bytes[quarter];
      }
    } else {
#pragma unroll
      for (int k = 0; k < 16; ++k) {
        if (4 * words * (k / 4) + k % 4 < room)
          (to + 4 * words * (k / 4))[k % 4] = bytes[k / 4] >> 8 * (k % 4);
      }
    }
  }
}

__global__ void __launch_bounds__(256, 5)
    quads(unsigned char* __restrict__ out, const unsigned char* __restrict__ x,
          const QuadTiling t) {
  extern __shared__ uint4 staged[];
  char* blended = (char*)staged + t.blended_at;
  Tile tile(t, (char*)staged);
  const Index end = min(tile.sheet + t.block_sheets, (Index)t.sheets);
  tile.fill_tables(t);
#pragma unroll 1
  for (; tile.sheet < end; ++tile.sheet) {
    stage(staged, x + tile.plane_offset(t, t.source), tile.first_source_row, tile.first_source, t);
    __syncthreads();  // Else a tap or its weight could be read before it has been written.
    blend_across((unsigned*)blended, (const unsigned*)staged, tile, t);
    __syncthreads();  // Else a row could read quads that are still being blended.
    blend_down(out + tile.plane_offset(t, t.target), (const int4*)blended, tile, t);
  }
}
