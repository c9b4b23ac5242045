// Idea: when neighbours in memory belong to different outputs, add whole rows of them, pairwise.
// Mapping: a task is a tile of adjacent outputs, or one of its splits. The shape alone sets those.
// Traffic: the input once, eight rows per pass over the tile's totals, which stay in the L1 cache.
// Needs: `width` at most kMaxWidth; `partials` for tiles * splits * width, unless splits is 1.
#include "fold.hpp"

constexpr int kMaxWidth = 16384 / sizeof(Acc);
constexpr int kRowsPerPass = 8;
// No total takes more than 16 passes in a row; longer stretches are halved.
constexpr int kMaxRows = 16 * kRowsPerPass;
constexpr int kMaxNarrowWidth = 64;
constexpr int kPrefetchBytes = 512;

template <int kRows, class Load> INLINE Terms fold_rows(const In* from, Index stride, Load load) {
  if constexpr (kRows == 1) {
    return load(from);
  } else {
    const Terms earlier = fold_rows<kRows / 2>(from, stride, load);
    return combine(earlier, fold_rows<kRows / 2>(from + kRows / 2 * stride, stride, load));
  }
}

// Adds the most rows that are a power of two, up to `rows`, and says how many that was.
template <int kRows>
INLINE int pass(Terms* totals, const Reader reader, const In* from, Index stride, int rows,
                int width) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return pass<kRows / 2>(totals, reader, from, stride, rows, width);
  }
  const auto whole = [&](const In* at) {
    __builtin_prefetch(reinterpret_cast<const char*>(at) + kPrefetchBytes);
    return reader.whole(at);
  };
  for (; width >= kLanes; width -= kLanes, from = reader.skip(from, kLanes), ++totals)
    *totals = combine(*totals, fold_rows<kRows>(from, stride, whole));
  const auto first = [&](const In* at) { return reader.first(at, width); };
  if (width > 0) *totals = combine(*totals, fold_rows<kRows>(from, stride, first));
  return kRows;
}

// The next `rows` rows of a tile, which start where `row` leads from `tile`.
void fold_tile(Terms* totals, const Reader& reader, const In* tile, int width, Cursor& row,
               Index rows) {
  const int vectors = (width + kLanes - 1) / kLanes;
  if (rows > kMaxRows) {
    const Index half = (rows / 2 + kMaxRows - 1) / kMaxRows * kMaxRows;
    Terms later[vectors];
    fold_tile(totals, reader, tile, width, row, half);
    fold_tile(later, reader, tile, width, row, rows - half);
    for (int i = 0; i < vectors; ++i) totals[i] = combine(totals[i], later[i]);
    return;
  }
  for (int i = 0; i < vectors; ++i) totals[i] = identities();
  for (int added; rows > 0; rows -= added, row.advance(added))
    added = pass<kRowsPerPass>(totals, reader, tile + row.in, row.all.axes[0].stride,
                               row.straight(rows), width);
}

// Rows narrower than a few vectors that lie back to back are taken kLanes at a time, as one row of
// whole vectors. Its kLanes parts are merged at the end.
void fold_narrow(Terms* totals, const Reader& reader, const In* tile, int width, Index rows) {
  Axes joined;
  joined.rank = 1;
  joined.axes[0] = {rows / kLanes, width * kLanes, 0};
  Cursor row(joined, 0);
  fold_tile(totals, reader, tile, width * kLanes, row, rows / kLanes);
  pass<1>(totals, reader, tile + rows / kLanes * kLanes * width, 0, 1, rows % kLanes * width);
  Acc parts[kMaxNarrowWidth * kLanes];
  __builtin_memcpy(parts, totals, width * sizeof(Terms));
  merge_partials(parts, kLanes, width);
  __builtin_memcpy(totals, parts, width * sizeof(Acc));
}

// The first axis of `kept` counts tiles, of `width` steps along `across`.
void columns(Out* out, const In* x, Acc* partials, Index origin, Index out_origin, Index end,
             long long divisor, Index grain, Index tiles, Axes kept, Axis across, int width, Index rows,
             Axes reduced, Index splits) {
  const Reader reader = {across.stride, x + end};
  const auto width_at = [&](const Cursor& tile) {
    const Index left = across.length - tile.steps[0] * width;
    return left < width ? int(left) : width;
  };
  const auto emit = [&](const Cursor& tile, const void* totals) {
    store(out + out_origin + tile.out, across.out_stride, static_cast<const Acc*>(totals),
          width_at(tile), divisor);
  };
  const bool is_narrow = ADJACENT && reduced.rank == 1 && rows >= kMaxRows &&
                         width <= kMaxNarrowWidth && width == across.length &&
                         width == reduced.axes[0].stride;
  const auto fold = [&](Terms* totals, const Cursor& tile, Cursor& row, Index count) {
    const In* first = x + origin + tile.in;
    if (is_narrow) fold_narrow(totals, reader, first + row.in, width, count);
    else fold_tile(totals, reader, first, width_at(tile), row, count);
  };

  // Tiles run fastest, so that a thread's tasks follow each other in memory.
  kl::parallel_for(splits * tiles, grain, [&](Index begin, Index stop) {
    Terms totals[kMaxWidth / kLanes];
    Cursor tile(kept, begin % tiles), row(reduced, 0);
    for (Index task = begin; task < stop; ++task, tile.advance(1)) {
      if (splits == 1) {
        fold(totals, tile, row, rows);
        emit(tile, totals);
        continue;
      }
      const Index split = task / tiles, first_row = boundary(rows, split, splits);
      Cursor start(reduced, first_row);
      fold(totals, tile, start, boundary(rows, split + 1, splits) - first_row);
      Acc* own = partials + task % tiles * splits * width + split * width_at(tile);
      __builtin_memcpy(own, totals, width_at(tile) * sizeof(Acc));
    }
  });
  if (splits == 1) return;
  Cursor tile(kept, 0);
  for (Index n = 0; n < tiles; ++n, tile.advance(1), partials += splits * width) {
    merge_partials(partials, splits, width_at(tile));
    emit(tile, partials);
  }
}
