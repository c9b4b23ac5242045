// Idea: when neighbours in memory belong to one output, a group of threads reads them together.
// Mapping: 2^lane_bits adjacent threads per output, in each of gridDim.y blocks if it is long.
// Traffic: the input once, in packs; one partial per block and output when gridDim.y > 1.
// Needs: blockDim.x a power of two from 32; packs aligned, unless RAGGED.
#include "fold.cuh"

using Starts = Axes<RUN_RANK ? RUN_RANK : 1>;

// An output's elements lie in runs along the fastest axis. A RAGGED run may start at any address:
// the aligned packs inside it are read first, and then what is left at its two ends. With a
// `line_mask`, packs are counted from the start of a cache line, so that each warp reads whole
// ones.
struct Runs {
  kl::Divisor packs;
  Index length, pack_stride, count;
  int line_mask;
  const Starts& starts;
};

INLINE int elements_before_a_pack(const In* run) {
  return (0 - reinterpret_cast<unsigned long long>(run) / sizeof(In)) % PACK;
}

INLINE Acc fold_runs(const In* row, const Runs& runs, Index first, Index step) {
  const Index count = runs.count, length = runs.length;
  constexpr int kEnds = 2 * PACK;
  const auto fetch_end = [&](Elements<1>& loaded, Index item) {
    const In* run = RUN_RANK ? row + runs.starts.locate(item / kEnds).in : row;
    const Index head = elements_before_a_pack(run), end = item % kEnds;
    const Index at = end < head ? end : end + (length - head) / PACK * PACK;
    if (at < length) loaded.load(run + at);
  };
  // Most threads have one such element or none. Asked for now, it costs no wait of its own.
  Elements<1> first_end;
  if (RAGGED && first < count * kEnds) fetch_end(first_end, first);
  auto total = fold<Elements<PACK>, UNROLL, 1>(
      first, step, count * (Index)runs.packs.value, [&](Elements<PACK>& loaded, Index item) {
        const Index pack = RUN_RANK ? kl::peel(item, runs.packs) : item;
        const In* run = RUN_RANK ? row + runs.starts.locate(item).in : row;
        Index at = pack * (PACK > 1 ? PACK : runs.pack_stride);
        if (RAGGED) {
          const int head = elements_before_a_pack(run);
          const int packs_into_line =
              reinterpret_cast<unsigned long long>(run + head) / sizeof(uint4);
          at += head - (packs_into_line & runs.line_mask) * PACK;
        }
        if (!RAGGED || (at >= 0 && at + PACK <= length)) loaded.load(run + at);
      });
  if (RAGGED) {
    Totals<1> ends;
    first_end.widen(ends.values);
    ends.absorb(fold<Elements<1>, 2, 1>(first + step, step, count * kEnds, fetch_end));
    total.absorb(ends);
  }
  return total.values[0];
}

// The first thread of each group gets the group's total.
INLINE Acc across_group(Acc value, int lanes) {
  __shared__ Acc warp_totals[kMaxThreads / kWarp];
  value = across_lanes(value, lanes);
  if (lanes <= kWarp) return value;
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x & (lanes - 1), warps = lanes / kWarp;
  if (threadIdx.x % kWarp == 0) warp_totals[warp] = value;
  __syncthreads();  // Or a group's first warp could read a total that another has yet to write.
  return across_lanes(lane < warps ? warp_totals[warp + lane] : (Acc)kIdentity, warps);
}

__global__ void __launch_bounds__(kMaxThreads, 1)
    rows(Out* __restrict__ out, const In* __restrict__ x, Acc* partials, unsigned* arrivals,
         Index origin, Index out_origin, long long divisor, Index outputs, int lane_bits,
         Axes<KEPT_RANK> kept, Starts starts, Index runs, Index run_length, kl::Divisor run_packs,
         Index pack_stride, int line_mask) {
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1);
  const Index output = (Index)blockIdx.x * (blockDim.x >> lane_bits) + (threadIdx.x >> lane_bits);
  const Index split = blockIdx.y, splits = gridDim.y;
  const bool is_active = output < outputs;
  const Offsets at = kept.locate(is_active ? output : 0);

  Acc total = kIdentity;
  const Runs all_runs = {run_packs, run_length, pack_stride, runs, line_mask, starts};
  if (is_active)
    total = fold_runs(x + origin + at.in, all_runs, split * lanes + lane, splits * lanes);

  // A loop, so that the last block's second pass runs instructions that are in the cache already.
#pragma unroll 1
  for (bool is_final = splits == 1;; is_final = true) {
    total = across_group(total, lanes);
    if (is_final) break;
    if (is_active && lane == 0) partials[output * splits + split] = total;
    if (!is_last_to_arrive(arrivals)) return;
    const auto fetch = [&](Partials<1>& loaded, Index item) {
      loaded.load(partials + output * splits + item);
    };
    total = fold<Partials<1>, 4, 1>(lane, lanes, is_active ? splits : 0, fetch).values[0];
  }
  if (is_active && lane == 0) out[out_origin + at.out] = finish(total, divisor);
}
