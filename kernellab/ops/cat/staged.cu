// Idea: rows that are short or of odd widths are slow to copy one by one, but the part of an input
//   that one stretch of the output needs is contiguous. Load it in vectors, deal its elements out
//   in shared memory, and store the finished stretch in vectors.
// Mapping: a block builds one tile of the output. Its threads form teams, which take the inputs
//   that the tile touches in turn.
// Traffic: each byte is read once and written once, 16 at a time whatever the alignment.
// Needs: contiguous inputs of one ELEMENT type, whose rows side by side are the output's rows.
#include "pieces.cuh"

using Element = ELEMENT;
constexpr int kLanes = 16 / sizeof(Element);
using Word = kl::BitsOf<sizeof(Element) < 4 ? 4 : sizeof(Element)>::Type;
using Vector = kl::Pack<Element, kLanes>;

// A spare word after every 128 bytes spreads threads that are a vector apart over all the banks.
__device__ __forceinline__ Element* slot_in(Element* tile, unsigned slot) {
  return (Element*)((Word*)(tile + slot) + slot / (8 * kLanes));
}

__device__ __forceinline__ int past_boundary(const Element* address) {
  return (unsigned long long)address / sizeof(Element) % kLanes;
}

__device__ __forceinline__ Index clamp(Index column, Index width) {
  return min(max(column, (Index)0), width);
}

// Puts the lanes of a vector in their slots. The first goes to `slot`, and has `left` elements of
// its row ahead of it; each end of a row skips `gap` slots.
template <bool kIsInsideTile>
__device__ __forceinline__ void deal(Element* tile, Index tile_size, const Vector& vector,
                                     Index slot, Index left, Index gap, int short_width,
                                     unsigned rows_per_lane) {
  // Rows ended, in 16.16 fixed point: no lane then waits for the one before it.
  const unsigned phase = (short_width - (int)min(left, (Index)kLanes)) * rows_per_lane;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    const unsigned INDEX rows_ended = (phase + lane * rows_per_lane) >> 16;
    const unsigned INDEX own = slot + rows_ended * gap + lane;
    if (kIsInsideTile || own < (unsigned INDEX)tile_size) *slot_in(tile, own) = vector.lanes[lane];
  }
}

__global__ void staged(void* whole_out, IN_PLACE Addresses inputs, IN_PLACE Starts starts,
                       IN_PLACE Buckets buckets, int bucket_shift,
                       IN_PLACE ArrayOf<kl::Divisor> widths, int pieces, Index height,
                       kl::Divisor out_width, Index out_offset, int tile_size, int team_shift) {
  extern __shared__ uint4 shared_vectors[];
  Element* tile = (Element*)shared_vectors;
  Element* out = (Element*)whole_out + out_offset;
  const Index pitch = out_width.value, count = pitch * height;
  const Index origin = (Index)blockIdx.x * tile_size - past_boundary(out);
  Index top = max(origin, (Index)0), bottom = min(origin + tile_size, count);
  const Index first_column = kl::peel(top, out_width), end_column = kl::peel(bottom, out_width);

  const int first_piece = find(first_column, starts, buckets, bucket_shift);
  const int teams = blockDim.x >> team_shift;
  const int member = threadIdx.x & ((1 << team_shift) - 1), hop = kLanes << team_shift;
  for (int turn = threadIdx.x >> team_shift; turn < pieces; turn += teams) {
    const int number = first_piece + turn - (first_piece + turn < pieces ? 0 : pieces);
    const kl::Divisor by_width = widths.of[number];
    const Index start = starts.of[number], width = by_width.value;
    const Index begin = top * width + clamp(first_column - start, width);
    const Index end = bottom * width + clamp(end_column - start, width);
    if (begin == end) break;  // turns follow the output's order, so the tile has ended
    const Element* source = (const Element*)inputs.of[number];
    // Only at the two ends of an input can an aligned vector reach outside it.
    const Index last_whole = height * width - kLanes;
    const int short_width = min(width, (Index)kLanes);
    const unsigned rows_per_lane =  // 2^16 / short_width, rounded up
        width < kLanes ? kl::quotient(0xffff + short_width, by_width) : 0x10000 / kLanes;

    Index at = begin - past_boundary(source + begin) + member * kLanes;
    for (; at < end; at += UNROLL * hop) {
      Vector vectors[UNROLL];
#pragma unroll
      for (int step = 0; step < UNROLL; ++step) {
        const Index from = at + step * hop;
        if (from < end && from >= 0 && from <= last_whole)
          vectors[step] = kl::load_pack<kLanes>(source + from);
      }
#pragma unroll
      for (int step = 0; step < UNROLL; ++step) {
        const Index from = at + step * hop;
        if (from >= end) break;
        if (from >= 0 && from <= last_whole) {
          Index row = from;
          const Index column = kl::peel(row, by_width);
          const Index slot = row * pitch + start + column - origin;
          const Index left = width - column, gap = pitch - width;
          // A warp that took both ways would pay for both.
          if (__all_sync(__activemask(), from >= begin && from + kLanes <= end))
            deal<true>(tile, tile_size, vectors[step], slot, left, gap, short_width, rows_per_lane);
          else
            deal<false>(tile, tile_size, vectors[step], slot, left, gap, short_width,
                        rows_per_lane);
          continue;
        }
#pragma unroll 1
        for (Index single = max(from, begin); single < min(from + kLanes, end); ++single) {
          Index row = single;
          const Index column = kl::peel(row, by_width);
          *slot_in(tile, row * pitch + start + column - origin) = source[single];
        }
      }
    }
  }
  __syncthreads();  // a vector of the output holds elements that other threads dealt

  for (int slot = threadIdx.x * kLanes; slot < tile_size; slot += blockDim.x * kLanes) {
    const Index to = origin + slot;
    const Element* from = slot_in(tile, slot);
    if (to >= 0 && to + kLanes <= count) {
      kl::Pack<Word, 16 / sizeof(Word)> words;
#pragma unroll
      for (int word = 0; word < 16 / sizeof(Word); ++word)
        words.lanes[word] = ((const Word*)from)[word];
      kl::store_pack((Word*)(out + to), words);
    } else {
#pragma unroll 1
      for (int lane = 0; lane < kLanes; ++lane)
        if (to + lane >= 0 && to + lane < count) out[to + lane] = from[lane];
    }
  }
}
