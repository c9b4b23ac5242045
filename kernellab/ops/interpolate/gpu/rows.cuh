// Three ways for a thread to take its columns down a run of target rows.
#pragma once
#include "columns.cuh"

// A source row on its way to being blended along the width. With few taps it is read early.
struct SourceRow {
  static constexpr bool kIsReadEarly = PIXEL_TAPS && kDepthTaps;
  Pack<Read, GATHER> packs[kIsReadEarly ? PIXEL_TAPS * kDepthTaps : 1][kColumns];
  int row;

  __device__ __forceinline__ void read(const Columns& columns, int source_row) {
    row = source_row;
#pragma unroll
    for (int place = 0; place < PIXEL_TAPS * kDepthTaps; ++place) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        packs[place][c] = columns.read(c, row, place / (kDepthTaps + !kDepthTaps),
                                       place % (kDepthTaps + !kDepthTaps));
      }
    }
  }

  __device__ __forceinline__ void blend(Line& blended, const Columns& columns) const {
    const auto add_taps = [&](auto tests) {
      constexpr bool kTests = decltype(tests)::value;
#pragma unroll
      for (int v = 0; v < kValues; ++v) blended[v] = 0;
      for_each_tap<PIXEL_TAPS>(columns.t.pixel.taps, [&](int tap) {
        Line line;
        columns.blend_depth<kTests>(line, [&](int c, int slice) {
          return kIsReadEarly ? packs[tap * kDepthTaps + slice][c]
                              : columns.read(c, row, tap, slice);
        });
        columns.add_across<kTests>(blended, tap, line);
      });
    };
    if constexpr (PIXEL_TAPS > 1 && GATHER == 1 && !kIsFixedPoint) {
      add_taps(Flag<false>());
      bool has_nan = false;
#pragma unroll
      for (int v = 0; v < kValues; ++v) has_nan |= blended[v] != blended[v];
      if (!has_nan) return;
    }
    add_taps(Flag<true>());
#pragma unroll
    for (int v = 0; v < kValues; ++v) blended[v] = end_pass(blended[v], columns.t.pixel);
  }
};

// For a height that grows: each source row is blended along the width once, and stays in a window
// of registers while targets need it. The window turns rather than shifts.
__device__ __forceinline__ void slide(const Columns& columns, const Tile& tile, int row, int end) {
  constexpr int kTaps = ROW_TAPS + !ROW_TAPS;
  const int origin = STAGES ? tile.row_starts[0] : 0;
  const int last_source = tile.row_starts[end - 1] + kTaps - 1 - origin;
  int top = tile.row_starts[row], start = top;
  Line window[kTaps];
  SourceRow next;
#pragma unroll
  for (int k = 0; k < kTaps - 1; ++k) {
    next.read(columns, top + k - origin);
    next.blend(window[k], columns);
  }
  if (!STAGES) next.read(columns, top + kTaps - 1);
  while (true) {
#pragma unroll
    for (int turn = 0; turn < kTaps; ++turn, ++top) {
      if (STAGES) next.read(columns, top + kTaps - 1 - origin);
      next.blend(window[(turn + kTaps - 1) % kTaps], columns);
      if (!STAGES) next.read(columns, min(top + kTaps, last_source));
#pragma unroll 1
      while (start == top) {
        Pack<Real, kRowPitch + !kRowPitch> weights = {};
        if (!kSelects) weights = ((const decltype(weights)*)tile.row_weights)[row];
        start = tile.row_starts[row + 1];
        Line totals = {};
#pragma unroll
        for (int place = 0; place < kTaps * kValues; ++place) {
          const int k = place / kValues, v = place % kValues;
          add_tap(totals[v], weights.lanes[k], window[(turn + k) % kTaps][v]);
        }
        columns.store(row, totals);
        if (++row == end) return;
      }
    }
  }
}

// For taps that few targets share: ROWS targets at a time read all of theirs from memory. Floats
// blend the height first, as staged bands do. uint8 is defined to blend the width first.
__device__ __forceinline__ void gather(const Columns& columns, const Tile& tile, int first,
                                       int end) {
  const Tiling& t = columns.t;
#pragma unroll 1
  for (; first < end; first += ROWS) {
    int starts[ROWS];
    Weights<ROW_TAPS> down[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const int row = min(first + r, end - 1);
      starts[r] = COPIES_ROWS ? tile.first_row + row : tile.row_starts[row];
      if (!COPIES_ROWS)
        down[r].point_at(tile.row_weights + row * (ROW_TAPS ? kRowPitch : t.row.taps), 1);
    }
    Line totals[ROWS] = {};
    const auto add_row = [&](int k) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        SourceRow source;
        Line line;
        source.read(columns, starts[r] + k);
        source.blend(line, columns);
#pragma unroll
        for (int v = 0; v < kValues; ++v) add_tap(totals[r][v], down[r][k], line[v]);
      }
    };
    const auto add_column = [&](int tap) {
      Line lines[ROWS] = {};
      for_each_tap<ROW_TAPS>(t.row.taps, [&](int k) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
          Line line;
          columns.blend_depth<true>(
              line, [&](int c, int slice) { return columns.read(c, starts[r] + k, tap, slice); });
#pragma unroll
          for (int v = 0; v < kValues; ++v) {
            if (COPIES_ROWS) lines[r][v] = line[v];
            else add_tap(lines[r][v], down[r][k], line[v]);
          }
        }
      });
#pragma unroll
      for (int r = 0; r < ROWS; ++r) columns.add_across<true>(totals[r], tap, lines[r]);
    };
    if constexpr (kIsFixedPoint) for_each_tap<ROW_TAPS>(t.row.taps, add_row);
    else for_each_tap<PIXEL_TAPS>(t.pixel.taps, add_column);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      if (r == 0 || first + r < end) columns.store(first + r, totals[r]);
    }
  }
}

#if BANDS
// The staged bands have only their width left to blend.
__device__ __forceinline__ void blend_bands(const Columns& columns, int first, int end) {
  const Tiling& t = columns.t;
#pragma unroll 1
  for (; first < end; first += kBandRows) {
    const int band = t.staged_at + (unsigned)first / kBandRows * t.staged_pitch;
    Line totals[kBandRows] = {};
    for_each_tap<PIXEL_TAPS, 4>(t.pixel.taps, [&](int tap) {
      Line lines[kBandRows];
#pragma unroll
      for (int v = 0; v < kValues; ++v) {
        const int slot = slot_of(columns.sources[v / GATHER] + tap * (int)columns.tap_stride);
        const Band column = (&shared_at<Band>(band + slot))[v % GATHER];
#pragma unroll
        for (int r = 0; r < kBandRows; ++r) lines[r][v] = column.lanes[r];
      }
#pragma unroll
      for (int r = 0; r < kBandRows; ++r) columns.add_across<true>(totals[r], tap, lines[r]);
    });
#pragma unroll
    for (int r = 0; r < kBandRows; ++r) {
      if (r == 0 || first + r < end) columns.store(first + r, totals[r]);
    }
  }
}
#endif
