// Idea: when neighbours in memory belong to one output, add them a vector at a time, pairwise.
// Mapping: a task is an output, or one of the splits of a long one. The shape alone sets those.
// Traffic: the input once; one partial per task when outputs are split.
// Needs: `partials` for outputs * groups * pieces accumulators, unless that is one per output.
#include <utility>

#include "fold.hpp"

// No accumulator takes more terms in a row than this; longer stretches are halved.
constexpr int kChain = 16;
constexpr Index kStep = 4 * kLanes;
constexpr int kPrefetchBytes = 2048, kLineBytes = 64;

INLINE Terms fold_short(const Reader& reader, const In* from, Index count) {
  Terms total = identities();
  for (; count >= kLanes; count -= kLanes, from = reader.skip(from, kLanes))
    total = combine(total, reader.whole(from));
  return count ? combine(total, reader.first(from, count)) : total;
}

Terms fold_long(const Reader& reader, const In* from, Index count) {
  if (count > kChain * kStep) {
    const Index half = (count / 2 + kChain * kStep - 1) / (kChain * kStep) * (kChain * kStep);
    const Terms earlier = fold_long(reader, from, half);
    return combine(earlier, fold_long(reader, reader.skip(from, half), count - half));
  }
  const auto at = [&](int vector) { return reader.whole(reader.skip(from, vector * kLanes)); };
  Terms total = identities();
  for (; count >= kStep; count -= kStep, from = reader.skip(from, kStep)) {
    // The hardware's own prefetcher stops at the end of each page.
    for (unsigned byte = 0; ADJACENT && byte < kStep * sizeof(In); byte += kLineBytes)
      __builtin_prefetch(reinterpret_cast<const char*>(from) + kPrefetchBytes + byte);
    total = combine(total, combine(combine(at(0), at(1)), combine(at(2), at(3))));
  }
  return combine(total, fold_short(reader, from, count));
}

INLINE Terms fold_run(const Reader& reader, const In* from, Index count) {
  return count < 2 * kStep ? fold_short(reader, from, count) : fold_long(reader, from, count);
}

// The next `runs` runs of `length` elements, which start where `start` leads from `row`.
Terms fold_runs(const Reader& reader, const In* row, Index length, Cursor& start, Index runs) {
  if (runs > kChain) {
    const Terms earlier = fold_runs(reader, row, length, start, runs / 2);
    return combine(earlier, fold_runs(reader, row, length, start, runs - runs / 2));
  }
  Terms total = identities();
  const Index stride = start.all.axes[0].stride;
  for (Index count; (count = start.straight(runs)) > 0; runs -= count, start.advance(count)) {
    for (Index n = 0; n < count; ++n)
      total = combine(total, fold_run(reader, row + start.in + n * stride, length));
  }
  return total;
}

// Adds neighbouring lanes: those of `low` fill the lower half of the result.
template <int... kLane>
INLINE Terms pair_lanes(Terms low, Terms high, std::integer_sequence<int, kLane...>) {
  const auto at = [&](int lane) { return lane < kLanes ? low[lane] : high[lane - kLanes]; };
  return combine(Terms{at(2 * kLane)...}, Terms{at(2 * kLane + 1)...});
}

// Lane n gets the total of vectors[n]. Done for kLanes at once, it costs three instructions each.
template <int kCount = kLanes> INLINE Terms across_lanes(const Terms* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    return pair_lanes(across_lanes<kCount / 2>(vectors),
                      across_lanes<kCount / 2>(vectors + kCount / 2),
                      std::make_integer_sequence<int, kLanes>());
  }
}

// An output is `runs` runs along `run`, which start where `starts` lead. If it is split, the runs
// go into `groups`, and each run into `pieces`.
void rows(Out* out, const In* x, Acc* partials, Index origin, Index out_origin, Index end,
          long long divisor, Index grain, Index outputs, Axes kept, Axis run, Index runs, Axes starts,
          Index groups, Index pieces) {
  const Reader reader = {run.stride, x + end};
  const Index splits = groups * pieces;
  x += origin;
  out += out_origin;

  if (splits > 1) {
    kl::parallel_for(outputs * splits, grain, [&](Index begin, Index stop) {
      for (Index task = begin; task < stop; ++task) {
        const Index group = task % splits / pieces, piece = task % pieces;
        const Index first_run = boundary(runs, group, groups),
                    first = boundary(run.length, piece, pieces);
        Cursor start(starts, first_run);
        const Terms total[kLanes] = {
            fold_runs(reader, reader.skip(x + Cursor(kept, task / splits).in, first),
                      boundary(run.length, piece + 1, pieces) - first, start,
                      boundary(runs, group + 1, groups) - first_run)};
        partials[task] = across_lanes(total)[0];
      }
    });
    Cursor at(kept, 0);
    for (Index output = 0; output < outputs; ++output, at.advance(1)) {
      merge_partials(partials + output * splits, splits, 1);
      out[at.out] = finish(partials[output * splits], divisor);
    }
    return;
  }

  // Copies, which the compiler can keep in registers across the stores to `out`.
  const auto each_output = [&](auto fold_row) {
    kl::parallel_for(outputs, grain, [=, &kept](Index begin, Index stop) {
      Cursor at(kept, begin), start(starts, 0);
      const Axis next = kept.axes[0];
      Terms batch[kLanes] = {};
      for (Index count; (count = at.straight(stop - begin)) > 0;
           begin += count, at.advance(count)) {
        const In* row = x + at.in;
        for (Index done = 0; done < count; done += kLanes) {
          const int batched = count - done < kLanes ? count - done : kLanes;
          for (int n = 0; n < batched; ++n, row += next.stride) batch[n] = fold_row(row, start);
          Acc totals[kLanes];
          kl::store(totals, across_lanes(batch));
          store(out + at.out + done * next.out_stride, next.out_stride, totals, batched, divisor);
        }
      }
    });
  };
  const Index length = run.length;
  if (runs != 1)
    each_output(
        [=](const In* row, Cursor& start) { return fold_runs(reader, row, length, start, runs); });
  else if (length < kLanes)
    each_output([=](const In* row, Cursor&) { return reader.first(row, length); });
  else each_output([=](const In* row, Cursor&) { return fold_run(reader, row, length); });
}
