// Idea: when neighbours in memory belong to different outputs, a thread owns a few and walks down.
// Mapping: threadIdx.x picks PACKS packs of outputs; threadIdx.y and blockIdx.y share out the rows.
// Traffic: the input once, in packs; one partial per block and output when gridDim.y > 1.
// Needs: aligned packs; kWidth accumulators of shared memory per thread, if blockDim.y > 1.
#include "fold.cuh"

constexpr int kWidth = PACK * PACKS;
constexpr int kStorePack = !PACKED_OUT ? 1 : PACK * sizeof(Out) < 16 ? PACK : 16 / sizeof(Out);

INLINE void store(Out* to, Index stride, const Acc* totals, long long divisor) {
#pragma unroll
  for (int first = 0; first < PACK; first += kStorePack) {
    kl::Pack<Out, kStorePack> results;
#pragma unroll
    for (int i = 0; i < kStorePack; ++i) results.lanes[i] = finish(totals[first + i], divisor);
    kl::store_pack(to + first * (PACKED_OUT ? 1 : stride), results);
  }
}

// `kept` counts in packs along its first axis, whose elements lie `out_stride` apart in `out`.
__global__ void __launch_bounds__(kMaxThreads, 1)
    columns(Out* __restrict__ out, const In* __restrict__ x, Acc* partials, unsigned* arrivals,
            Index origin, Index out_origin, long long divisor, Index packs, Index rows,
            Index out_stride, Axes<KEPT_RANK> kept, Axes<REDUCED_RANK> reduced) {
  const Index lanes = blockDim.x, depth = blockDim.y, split = blockIdx.y, splits = gridDim.y;
  const Index first_pack = (Index)blockIdx.x * PACKS * lanes + threadIdx.x;

  // A pack past the end rereads the last one, and its totals are dropped.
  Index columns[PACKS];
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    columns[p] = origin + kept.locate(min(first_pack + p * lanes, packs - 1)).in;
  }
  using Loaded = Elements<PACK, PACKS>;
  auto totals = fold<Loaded, UNROLL, kWidth>(split * depth + threadIdx.y, splits * depth, rows,
                                             [&](Loaded& loaded, Index row) {
                                               const Index row_start = reduced.locate(row).in;
#pragma unroll
                                               for (int p = 0; p < PACKS; ++p)
                                                 loaded.load(x + (row_start + columns[p]), p);
                                             });

#pragma unroll 1
  for (bool is_final = splits == 1;; is_final = true) {
    down_block(totals, threadIdx.x, lanes, threadIdx.y, depth);
    if (is_final) break;
    Acc* own = partials + (Index)blockIdx.x * kWidth * splits * lanes + threadIdx.x;
    if (threadIdx.y == 0) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) own[(i * splits + split) * lanes] = totals.values[i];
    }
    if (!is_last_to_arrive(arrivals)) return;
    using Earlier = Partials<kWidth>;
    totals = fold<Earlier, 2, kWidth>(threadIdx.y, depth, splits, [&](Earlier& loaded, Index item) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) loaded.load(own + (i * splits + item) * lanes, i);
    });
  }
  if (threadIdx.y != 0) return;
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    const Index pack = first_pack + p * lanes;
    if (pack >= packs) break;
    store(out + out_origin + kept.locate(pack).out, out_stride, totals.values + p * PACK, divisor);
  }
}
