// An axis's weights as a table: the same numbers as tables.py's, to the last bit.
#pragma once
#include "plan.hpp"

// A sparse matrix. Target t has entries begin[t] up to begin[t + 1], in order of source.
struct Weights {
  Count targets;
  Count *begin, *sources;
  double* values;

  Count entries() const { return begin[targets]; }
};

template <Filter kFilter> Weights forward_weights(const Resampling& axis, Arena& arena) {
  const Count targets = axis.output_length, taps = most_sources(kFilter, axis) + 1;
  const Weights weights{targets, arena.make<Count>(targets + 1), arena.make<Count>(targets * taps),
                        arena.make<double>(targets * taps)};
  Count entry = 0;
  for (Count target = 0; target < targets; ++target) {
    weights.begin[target] = entry;
    const Sources<kFilter, false, true> sources(axis, int(target));
    for (int source = sources.first; source < sources.end; ++source) {
      if (const double weight = sources.weight(source))
        weights.sources[entry] = source, weights.values[entry++] = weight;
    }
  }
  weights.begin[targets] = entry;
  return weights;
}

inline Weights transposed(const Weights& forward, Count targets, Arena& arena) {
  const Count entries = forward.entries();
  const Weights weights{targets, arena.make<Count>(targets + 1), arena.make<Count>(entries),
                        arena.make<double>(entries)};
  // begin[t] is first made the end of t's entries, and moves down as they are filled in.
  __builtin_memset(weights.begin, 0, (targets + 1) * sizeof(Count));
  for (Count entry = 0; entry < entries; ++entry) ++weights.begin[forward.sources[entry]];
  for (Count target = 0; target < targets; ++target)
    weights.begin[target + 1] += weights.begin[target];
  for (Count source = forward.targets, entry = entries; entry--;) {
    while (entry < forward.begin[source]) --source;
    const Count place = --weights.begin[forward.sources[entry]];
    weights.sources[place] = source, weights.values[place] = forward.values[entry];
  }
  return weights;
}

// Lines are stacked along such an axis, which can make it longer than weights.h counts.
inline Weights copying_weights(Count length, Arena& arena) {
  const Weights weights{length, arena.make<Count>(length + 1), arena.make<Count>(length),
                        arena.make<double>(length)};
  for (Count target = 0; target < length; ++target)
    weights.begin[target] = weights.sources[target] = target, weights.values[target] = 1;
  weights.begin[length] = length;
  return weights;
}

inline Weights weights_of(const Axis& axis, Arena& arena) {
  if (axis.input_length == axis.output_length) return copying_weights(axis.input_length, arena);
  const Method method{axis.kind, axis.align_corners != 0, axis.antialias != 0};
  const Resampling resampling =
      method.resampling(axis.input_length, axis.output_length, axis.scale);
  const Weights forward = with_filter(method.filter(), [&](auto filter) {
    return forward_weights<filter.kValue>(resampling, arena);
  });
  return axis.backward ? transposed(forward, axis.input_length, arena) : forward;
}

// For uint8: makes the values integers below 2^15, and gives how many of their bits are fraction.
inline int round_to_fixed_point(const Weights& weights) {
  double largest = 0;
  for (Count entry = 0; entry < weights.entries(); ++entry)
    largest = most(largest, weights.values[entry]);
  const int bits = fraction_bits_for(largest);
  for (Count entry = 0; entry < weights.entries(); ++entry)
    weights.values[entry] = in_fixed_point(weights.values[entry], bits);
  return bits;
}
