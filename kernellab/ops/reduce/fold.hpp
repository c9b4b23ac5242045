// What the CPU kernels share: walking axes, loading terms, and sharing work among threads.
// Macros: those of arithmetic.h, and ADJACENT, which says that the fastest axis has stride 1.
#pragma once
#include <kernellab/parallel.hpp>
#include <kernellab/simd.hpp>

#include "arithmetic.h"

using Index = long long;
using Terms = kl::Vector<Acc>;

constexpr int kLanes = kl::kLanes<Acc>;
constexpr int kMaxAxes = 32;

struct Axis {
  Index length, stride, out_stride;
};

// Fastest first.
struct Axes {
  Index rank;
  Axis axes[kMaxAxes];
};

// A position among some axes, which moves on without dividing.
struct Cursor {
  const Axes& all;
  Index in = 0, out = 0, steps[kMaxAxes];

  Cursor(const Axes& axes, Index flat) : all(axes) {
    for (int n = 0; n < all.rank; ++n) {
      const Axis& axis = all.axes[n];
      steps[n] = flat ? flat % axis.length : 0;
      if (flat) flat /= axis.length;
      in += steps[n] * axis.stride;
      out += steps[n] * axis.out_stride;
    }
  }

  // Steps left before the first axis wraps, but at most `most`.
  INLINE Index straight(Index most) const {
    const Index left = all.axes[0].length - steps[0];
    return left < most ? left : most;
  }

  // By no more than `straight` allows.
  INLINE void advance(Index by) {
    for (int n = 0; n < all.rank; ++n, by = 1) {
      const Axis& axis = all.axes[n];
      const bool wraps = steps[n] + by == axis.length;
      if (wraps) by = -steps[n];
      steps[n] += by;
      in += by * axis.stride;
      out += by * axis.out_stride;
      if (!wraps) return;
    }
  }
};

INLINE Terms identities() { return kl::splat<Acc>(kIdentity); }

INLINE Terms load_adjacent(const In* from) {
  if constexpr (kIsHalf<Out> && !kSame<In, Out>) {
    Out narrowed[kLanes];
    kl::store(narrowed, kl::load<float, kLanes>(from));
    return kl::load<Acc>(narrowed);
  } else if constexpr (kSame<In, Out> || kIsFloat<Out> || !(kIsFloat<In> || kSame<Out, bool>)) {
    return kl::load<Acc>(from);
  } else {
    Acc terms[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) terms[lane] = term(from[lane]);
    return kl::load<Acc>(terms);
  }
}

// Touches only `count` elements. The other lanes hold the identity.
inline Terms gather(const In* from, Index stride, int count) {
  In elements[kLanes];
  for (In& element : elements) element = cast<In>(kIdentity);
  for (int lane = 0; lane < count; ++lane) elements[lane] = from[lane * stride];
  return load_adjacent(elements);
}

// Reads along the input's fastest axis.
struct Reader {
  Index stride;
  const In* end;  // Of the memory that the input spans.

  INLINE const In* skip(const In* from, Index count) const {
    return from + count * (ADJACENT ? 1 : stride);
  }

  INLINE Terms whole(const In* from) const {
    return ADJACENT ? load_adjacent(from) : gather(from, stride, kLanes);
  }

  // Reading on into the next row and masking it off is far cheaper than gathering.
  INLINE Terms first(const In* from, int count) const {
    if (!ADJACENT || end - from < kLanes) return gather(from, stride, count);
    static constexpr Acc kPositions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return kl::load<Acc>(kPositions) < Acc(count) ? load_adjacent(from) : identities();
  }
};

// Where part `part` of `parts` nearly equal ones starts.
INLINE Index boundary(Index count, Index part, Index parts) {
  return count / parts * part + count % parts * part / parts;
}

INLINE void absorb(Acc* __restrict__ totals, const Acc* __restrict__ others, Index count) {
  for (Index i = 0; i < count; ++i) totals[i] = combine(totals[i], others[i]);
}

// Combines `splits` rows of `width` partials pairwise, into the first.
inline void merge_partials(Acc* partials, Index splits, Index width) {
  for (Index distance = 1; distance < splits; distance *= 2) {
    for (Index split = 0; split + distance < splits; split += 2 * distance)
      absorb(partials + split * width, partials + (split + distance) * width, width);
  }
}

INLINE void store(Out* to, Index stride, const Acc* totals, int width, long long divisor) {
  int i = 0;
  for (; stride == 1 && i + kLanes <= width; i += kLanes) {
    const Terms total = kl::load<Acc>(totals + i);
    kl::store(to + i, kIsFloat<Acc> && divisor != 1 ? total / (Acc)divisor : total);
  }
  for (; i < width; ++i) to[i * stride] = finish(totals[i], divisor);
}
