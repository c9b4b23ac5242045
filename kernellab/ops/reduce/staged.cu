// Idea: when rows are short, odd or transposed, copy a box of the input to shared memory, where any
//   element is as near as any other, and add it up from there.
// Mapping: a block owns a tile of outputs. If its box is COMPLETE, holding all their terms, threads
//   take outputs in turn. Otherwise each output has some lanes, and the box steps along the reduced
//   axes, with gridDim.y blocks sharing the steps.
// Traffic: the input once, 16 bytes at a time whatever its alignment; each line of a box may read
//   a little past its ends, but never outside the input's span.
// Needs: a box of at most UNROLL vectors per thread, whose terms are aligned to PACK; lanes that
//   make whole turns of every reduced axis in the box but the last.
#include "fold.cuh"

constexpr int kVector = sizeof(uint4) / sizeof(In);
constexpr int kMaxRank = 4;

struct Lengths {
  long long of[KEPT_RANK];
};

// Like Axes, for the few items of a box, at a third of the cost. An item lies where it would if the
// first axis went on for ever, plus a jump for each time that some axis has wrapped.
template <int kRank> struct BoxAxes {
  struct {
    long long reciprocal;  // 2^31 over the items of the axes before, rounded up
    long long jump, tile_jump;
  } axes[kRank];

  // In the input, and in shared memory. The sums may wrap on their way.
  INLINE Offsets locate(unsigned item) const {
    unsigned INDEX in = 0;
    unsigned in_tile = 0;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      const unsigned wraps = axis ? __umulhi(2 * item, (unsigned)axes[axis].reciprocal) : item;
      in += wraps * (unsigned INDEX)axes[axis].jump;
      in_tile += wraps * (unsigned)axes[axis].tile_jump;
    }
    return {(Index)in, (int)in_tile};
  }
};

INLINE Acc load_term(const In* from) {
  Elements<PACK> loaded;
  loaded.load(from);
  Totals<PACK> widened;
  loaded.widen(widened.values);
  return widened.halved_to<1>().values[0];
}

// One thread's share of copying boxes. Offsets count from the aligned address below the input.
struct Copier {
  const In* base;
  Index first, end, reach;  // the input's span, and how far past its corner a box is read
  int vectors;
  Offsets places[UNROLL];  // of each vector, from a box's corner
  uint4 loaded[UNROLL];

  INLINE bool is_mine(int u) const { return threadIdx.x + u * blockDim.x < vectors; }

  // In place of a vector that is not wholly inside the span, the nearest one that is.
  INLINE void load(Index corner) {
    const Index lowest = first ? kVector : 0, highest = end - kVector;
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
      const Index at = min(max(corner + places[u].in, lowest), highest) & -kVector;
      if (is_mine(u)) loaded[u] = *reinterpret_cast<const uint4*>(base + at);
    }
  }

  // Gives the place of the box's corner, which keeps its alignment.
  INLINE const In* store(Index corner) const {
    In* tile = reinterpret_cast<In*>(shared_vectors);
    const int shift = corner & (kVector - 1);
    const auto place = [&](int u) { return tile + ((shift + (int)places[u].out) & -kVector); };
#pragma unroll
    for (int u = 0; u < UNROLL; ++u)
      if (is_mine(u)) *reinterpret_cast<uint4*>(place(u)) = loaded[u];
    if (corner >= kVector && corner + reach <= end) return tile + shift;
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
      const Index at = (corner + places[u].in) & -kVector;
      if (!is_mine(u) || (at >= first && at + kVector <= end)) continue;
#pragma unroll 1
      for (Index single = max(at, first); single < min(at + kVector, end); ++single)
        place(u)[single - at] = base[single];
    }
    return tile + shift;
  }
};

// Where the outputs of one tile lie. A tile at the array's edge lacks some.
struct Tile {
  Offsets corner = {0, 0};
  int extents[KEPT_RANK];

  INLINE Tile(const Axes<kMaxRank>& tiles, const Axes<KEPT_RANK>& kept, const Lengths& lengths) {
    Index flat = blockIdx.x;
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis) {
      const Index step = axis + 1 < kMaxRank ? kl::peel(flat, tiles.axes[axis].length) : flat;
      corner.in += step * (Index)tiles.axes[axis].stride;
      corner.out += step * (Index)tiles.axes[axis].out_stride;
      if (axis >= KEPT_RANK) continue;
      const Index whole = kept.axes[axis].length.value;
      extents[axis] = min(whole, (Index)lengths.of[axis] - step * whole);
    }
  }

  struct Output {
    int in_box;
    Index out;
    bool exists;
  };

  INLINE Output locate(const Axes<KEPT_RANK>& kept, int flat) const {
    Output output = {0, corner.out, true};
#pragma unroll
    for (int axis = 0; axis < KEPT_RANK; ++axis) {
      const int step = axis + 1 < KEPT_RANK ? kl::peel(flat, kept.axes[axis].length) : flat;
      output.in_box += step * (int)kept.axes[axis].stride;
      output.out += step * (Index)kept.axes[axis].out_stride;
      output.exists &= step < extents[axis];
    }
    if (!output.exists) output.in_box = 0;
    return output;
  }
};

// Several outputs at a time share the work of finding each term.
INLINE void sum_complete_box(Out* out, const In* box, const Tile& tile, const Axes<KEPT_RANK>& kept,
                             int outputs, const BoxAxes<REDUCED_RANK>& reduced, int terms,
                             long long divisor) {
  constexpr int kBatch = 4;
#pragma unroll 1
  for (int first = threadIdx.x; first < outputs; first += kBatch * blockDim.x) {
    Tile::Output batch[kBatch];
    auto totals = Totals<kBatch>::identity();
#pragma unroll
    for (int b = 0; b < kBatch; ++b) batch[b] = tile.locate(kept, first + b * blockDim.x);
    const auto add_terms = [&](int count) {
#pragma unroll 2
      for (int item = 0; item < terms; ++item) {
#pragma unroll
        for (int b = 0; b < count; ++b) {
          const Acc term = load_term(box + batch[b].in_box + (int)reduced.locate(item).out);
          totals.values[b] = combine(totals.values[b], term);
        }
      }
    };
    if (first + blockDim.x >= outputs) add_terms(1);
    else if (first + 2 * blockDim.x >= outputs) add_terms(2);
    else add_terms(kBatch);
#pragma unroll
    for (int b = 0; b < kBatch; ++b)
      if (batch[b].exists) out[batch[b].out] = finish(totals.values[b], divisor);
  }
}

// Items `item`, item + lanes, ... below `count`, which lie `stride` apart.
INLINE Totals<1> sum_lane(const In* from, int stride, int item, int lanes, int count) {
  constexpr int kBatch = PACK > 2 ? 2 : 8;
  auto total = Totals<1>::identity();
#pragma unroll 1
  for (; item + (kBatch - 1) * lanes < count; item += kBatch * lanes) {
    Totals<kBatch> batch;
#pragma unroll
    for (int b = 0; b < kBatch; ++b, from += stride) batch.values[b] = load_term(from);
    total.absorb(batch.halved_to<1>());
  }
#pragma unroll 1
  for (; item < count; item += lanes, from += stride) total.absorb({load_term(from)});
  return total;
}

// `tiles` and `steps` move the box along the kept and the reduced axes. `kept` and `reduced` move
// inside it, and `lines` leads to each of its vectors. The box has `terms` packs for each output,
// or `last_terms` at the end of the first axis of `steps`.
__global__ void __launch_bounds__(kMaxThreads, 1)
    staged(Out* __restrict__ out, const In* __restrict__ x, Acc* partials, unsigned* arrivals,
           Index origin, Index out_origin, long long divisor, Index span, Axes<kMaxRank> tiles,
           Lengths kept_lengths, Axes<KEPT_RANK> kept, kl::Divisor outputs,
           BoxAxes<REDUCED_RANK> reduced, int terms, int last_terms, Axes<kMaxRank> steps,
           Index step_count, BoxAxes<kMaxRank> lines, int vectors, Index reach, int lanes) {
  const Index lead = reinterpret_cast<unsigned long long>(x + origin) / sizeof(In) % kVector;
  Copier copier = {x + origin - lead, lead, lead + span, reach, vectors};
#pragma unroll
  for (int u = 0; u < UNROLL; ++u) copier.places[u] = lines.locate(threadIdx.x + u * blockDim.x);
  const Tile tile(tiles, kept, kept_lengths);
  const Index first_corner = lead + tile.corner.in;
  out += out_origin;

  if (COMPLETE) {
    copier.load(first_corner);
    const In* box = copier.store(first_corner);
    __syncthreads();  // Or a term could be read before another thread has copied it.
    sum_complete_box(out, box, tile, kept, outputs.value, reduced, terms, divisor);
    return;
  }

  const int splits = gridDim.y, width = outputs.value;
  int lane = threadIdx.x;
  const int column = kl::peel(lane, outputs);
  const Tile::Output output = tile.locate(kept, column);
  const bool is_active = output.exists && lane < lanes;
  const int lane_start = output.in_box + reduced.locate(lane).out;
  const int lane_stride = reduced.locate(lanes).out;
  Index corner;
  int next_terms;
  const auto start_step = [&](Index step) {
    Index rest = step;
    const Index along = kl::peel(rest, steps.axes[0].length);
    corner = first_corner + (rest ? steps.locate(step).in : along * (Index)steps.axes[0].stride);
    next_terms = along + 1 == (Index)steps.axes[0].length.value ? last_terms : terms;
    copier.load(corner);
  };
  Index step = blockIdx.y;
  start_step(step);
  auto total = Totals<1>::identity(), subtotal = total;
#pragma unroll 1
  for (int round = 1; step < step_count; ++round) {
    const In* box = copier.store(corner);
    const int count = is_active ? next_terms : 0;
    if ((step += splits) < step_count) start_step(step);
    __syncthreads();  // Or a term could be read before another thread has copied it.
    subtotal.absorb(sum_lane(box + lane_start, lane_stride, lane, lanes, count));
    if (round % kRoundsPerSubtotal == 0) total.absorb(subtotal), subtotal = Totals<1>::identity();
    __syncthreads();  // Or the next box could replace one that is still being read.
  }
  total.absorb(subtotal);

#pragma unroll 1
  for (bool is_final = splits == 1;; is_final = true) {
    down_block(total, column, width, lane, lanes);
    if (is_final) break;
    Acc* own = partials + (Index)blockIdx.x * splits * width + column;
    if (lane == 0) own[blockIdx.y * width] = total.values[0];
    if (!is_last_to_arrive(arrivals)) return;
    const auto fetch = [&](Partials<1>& loaded, Index item) { loaded.load(own + item * width); };
    total = fold<Partials<1>, 16, 1>(lane, lanes, is_active ? splits : 0, fetch);
  }
  if (output.exists && lane == 0) out[output.out] = finish(total.values[0], divisor);
}
