// What the GPU kernels share: a thread's own loop, and the hand-over between blocks.
// Macros: those of arithmetic.h, and INDEX, a signed type that holds every count and offset.
#pragma once
#include <kernellab/device.cuh>

#define INLINE __device__ __forceinline__
#include "arithmetic.h"

using Index = INDEX;

constexpr int kWarp = 32;
constexpr int kMaxThreads = 1024;
// A thread starts a fresh subtotal this often, so that rounding error grows as in a tree.
constexpr int kRoundsPerSubtotal = 32;

extern __shared__ uint4 shared_vectors[];

struct Offsets {
  Index in, out;
};

// Fastest first.
template <int kRank> struct Axes {
  struct {
    kl::Divisor length;
    long long stride, out_stride;
  } axes[kRank];

  INLINE Offsets locate(Index flat) const {
    Offsets at = {0, 0};
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      const Index step = axis + 1 < kRank ? kl::peel(flat, axes[axis].length) : flat;
      at.in += step * (Index)axes[axis].stride;
      at.out += step * (Index)axes[axis].out_stride;
    }
    return at;
  }
};

template <int kCount> struct Totals {
  Acc values[kCount];

  static INLINE Totals identity() {
    Totals totals;
#pragma unroll
    for (int i = 0; i < kCount; ++i) totals.values[i] = kIdentity;
    return totals;
  }

  INLINE void absorb(const Totals& other) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = combine(values[i], other.values[i]);
  }

  // Folds the upper half onto the lower until kLeft values remain.
  template <int kLeft> INLINE Totals<kLeft> halved_to() const {
    if constexpr (kLeft == kCount) {
      return *this;
    } else {
      Totals<kCount / 2> half;
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i)
        half.values[i] = combine(values[i], values[i + kCount / 2]);
      return half.template halved_to<kLeft>();
    }
  }
};

// NumPy takes any byte but zero as true, where C++ counts on 1.
template <class Bits> INLINE bool is_true(Bits bits) { return bits != 0; }

// kPacks loads of kPack input elements each. They stay whole words until all have been issued:
// taking one apart would wait for it, and the compiler does so early if it sees the elements.
template <int kPack, int kPacks = 1> struct Elements {
  static constexpr int kCount = kPack * kPacks, kBytes = kPack * sizeof(In);
  static constexpr int kWordBytes = kBytes < 4 ? kBytes : sizeof(In) < 4 ? 4 : sizeof(In);
  static constexpr bool kIsNarrow = kBytes < 8;
  static constexpr int kPerWord = kWordBytes / sizeof(In);
  using Word = typename kl::BitsOf<kWordBytes>::Type;
  using Bits = typename kl::BitsOf<sizeof(In)>::Type;
  kl::Pack<Word, kPack / kPerWord> packs[kPacks];

  INLINE Elements() {
    In identities[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) identities[i] = cast<In>(kIdentity);
    memcpy(packs, identities, sizeof packs);
  }

  INLINE void load(const In* from, int pack = 0) {
    packs[pack] = kl::load_pack<kPack / kPerWord>(reinterpret_cast<const Word*>(from));
  }

  INLINE void widen(Acc* terms) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Bits bits = part(packs[i / kPack].lanes[i % kPack / kPerWord], i % kPerWord);
      In element;
      if constexpr (kSame<In, bool>) element = is_true(bits);
      else memcpy(&element, &bits, sizeof element);
      terms[i] = term(element);
    }
  }

  template <class Whole> static INLINE Bits part(Whole word, int position) {
    if constexpr (kPerWord > 1) return word >> position * 8 * sizeof(In);
    else return word;
  }
};

// Totals that other blocks of this launch wrote.
template <int kValues> struct Partials {
  static constexpr int kCount = kValues;
  static constexpr bool kIsNarrow = false;
  Totals<kValues> totals = Totals<kValues>::identity();

  // Volatile, because the L1 cache is not coherent between multiprocessors.
  INLINE void load(const volatile Acc* from, int value = 0) { totals.values[value] = *from; }

  INLINE void widen(Acc* terms) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) terms[i] = totals.values[i];
  }
};

template <class Loaded, int kUnroll, int kWidth, bool kIsWhole, class Fetch>
INLINE Totals<kWidth> fold_round(Index item, Index step, Index count, Fetch fetch) {
  Loaded loaded[kUnroll];
#pragma unroll
  for (int u = 0; u < kUnroll; ++u, item += step) {
    if (kIsWhole || item < count) fetch(loaded[u], item);
  }
  Totals<kUnroll * Loaded::kCount> terms;
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) loaded[u].widen(terms.values + u * Loaded::kCount);
  return terms.template halved_to<kWidth>();
}

// Combines items `item`, item + step, ... below count, with kUnroll in flight, into kWidth totals.
// `fetch(loaded, item)` fills a Loaded, which holds the identity until then.
template <class Loaded, int kUnroll, int kWidth, class Fetch>
INLINE Totals<kWidth> fold(Index item, Index step, Index count, Fetch fetch) {
  // Narrow loads cannot afford a bounds check each, so their last round is a second copy of the
  // code. Wide ones do without: a small sum spends much of its time fetching instructions.
  constexpr bool kPeels = Loaded::kIsNarrow;
  const Index loop_end = kPeels ? count - (kUnroll - 1) * step : count;
  auto total = Totals<kWidth>::identity(), subtotal = total;
#pragma unroll 1
  for (int round = 1; item < loop_end; item += kUnroll * step, ++round) {
    subtotal.absorb(fold_round<Loaded, kUnroll, kWidth, kPeels>(item, step, count, fetch));
    if (round % kRoundsPerSubtotal == 0) {
      total.absorb(subtotal);
      subtotal = Totals<kWidth>::identity();
    }
  }
  total.absorb(subtotal);
  if (kPeels && item < count)
    total.absorb(fold_round<Loaded, kUnroll, kWidth, false>(item, step, count, fetch));
  return total;
}

// Each group of `lanes` adjacent threads, or each warp if that is fewer, gets its total.
INLINE Acc across_lanes(Acc value, int lanes) {
#pragma unroll 1
  for (int distance = min(lanes, kWarp) / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
  }
  return value;
}

// A block's threads stand in `rows` rows of `width`. Those of row 0 get their columns' totals.
template <int kWidth>
INLINE void down_block(Totals<kWidth>& totals, int column, int width, int row, int rows) {
  const int threads = width * rows;
  Acc* own = reinterpret_cast<Acc*>(shared_vectors) + row * width + column;
  // Each row writes its own place once, as it drops out, so one barrier a step is enough.
  while (rows > 1) {
    const int staying = (rows + 3) / 4;
    if (row >= staying && row < rows) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) own[i * threads] = totals.values[i];
    }
    __syncthreads();  // Or a row could read totals that the rows below have yet to write.
#pragma unroll
    for (int below = 1; below < 4; ++below) {
      if (row >= staying || row + below * staying >= rows) break;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        totals.values[i] = combine(totals.values[i], own[i * threads + below * staying * width]);
      }
    }
    rows = staying;
  }
}

// True in the last of the gridDim.y blocks of a tile to get here. That block then combines all
// their partials in a fixed order, so the bits do not depend on which block it is.
INLINE bool is_last_to_arrive(unsigned* arrivals) {
  __shared__ bool is_last;
  __syncthreads();  // Or the block could report in before its other threads have written.
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    __threadfence();  // Or the count could be seen before the partials.
    // The increment wraps to zero, ready for the stream's next launch.
    is_last = atomicInc(arrivals + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
    __threadfence();  // Or the partials could be read before the count.
  }
  __syncthreads();  // Or a thread could read is_last before it is set.
  return is_last;
}
