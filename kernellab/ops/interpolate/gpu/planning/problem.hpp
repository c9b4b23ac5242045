// Any rank and layout as the six axes that the kernels know, with bounds on each axis's taps.
#pragma once
#include "../../../native/planner.hpp"
// The kernels' parameters need the Divisor above.
#include "../../methods.h"
#include "../parameters.h"

constexpr Size kSmallBytes = 28 << 20, kSmallImageBytes = 128 << 20;
// What an H100's L2 cache keeps of a result while the source streams past.
constexpr Size kCachedResultBytes = 32 << 20;
constexpr Size kMaxBlock = 256, kSectorBytes = 32, kMaxAxisLength = 1 << 27;
// Threads past the last element still compute their offset, so 32 bits need some headroom.
constexpr Size kMax32BitBytes = (1LL << 31) - (1 << 16);
// As in rules.py: a float32 sum of many more terms than this drifts visibly.
constexpr Size kLongestFloat32Sum = 1024;

inline Size round_up(Size count, Size multiple) { return ceil_div(count, multiple) * multiple; }
inline Size clamp(Size n, Size low, Size high) { return max(min(n, high), low); }

inline Axes<int> narrowed(const Axes<Size>& axes) {
  return {int(axes.channel), int(axes.pixel), int(axes.row), int(axes.depth), int(axes.plane)};
}

struct PlannedAxis : Axis {
  double step;  // Sources from one target to the next.
  int readers;  // The most targets that a source has.

  bool is_copied() const { return source_length == target_length; }
  bool grows() const { return target_length > source_length; }
  // How many targets read a source, on average.
  double uses() const { return taps / most(step, 0.01); }

  // The most sources that `targets` neighbours span, with one to spare for rounding.
  Size sources_of(Size targets) const {
    if (is_copied()) return min(targets + taps - 1, source_length);
    const double drift = step * source_length * 0x1p-22;  // Of the nearest modes' float32.
    return min(Size((targets - 1) * step + least(drift, 2 * step + 2)) + taps + 3, source_length);
  }
};

struct Problem : Job {
  Layout x;
  Method method;
  Filter filter;
  bool backward, selects, has_long_sums = false;
  // Only Hopper and later have so much, and before them the kernel falls back on single accesses.
  bool has_bulk_copies = max_shared_bytes > 200 << 10;
  Size batch, planes = 1, channels = 1, itemsize;
  Strides source{}, target{};
  PlannedAxis depth, row, pixel;

  explicit Problem(PyObject* const* arguments)
      : Job(arguments),
        x(PyTuple_GetItem(inputs, 0)),
        method{Kind(option(0)), option(1) != 0, option(2) != 0},
        backward(option(3)),
        batch(x.shape[0]),
        itemsize(x.itemsize) {
    Size longest = 0;
    for (int axis = 2; axis < x.rank; ++axis)
      if (x.shape[axis] != out.shape[axis])
        longest = max(longest, max(x.shape[axis], out.shape[axis]));
    if (!longest) method = {Kind::kNearest, false, false}, backward = false;
    filter = method.filter(longest);
    selects = filter < Filter::kArea && !backward;

    depth = row = planned(1, 1, 0);
    pixel = resized(x.rank - 1, &Strides::pixel);
    if (x.rank > 3) row = resized(x.rank - 2, &Strides::row);
    if (x.rank > 4) depth = resized(2, &Strides::depth);
    take_strides(0, &Strides::batch);
    if (x.rank == 3 && max(batch, x.shape[1]) <= kMaxAxisLength) stack_lines();
    else if (option(4) && x.shape[1] <= kMaxAxisLength)
      channels = take_strides(1, &Strides::channel);
    else planes = take_strides(1, &Strides::plane);
    join_planes();
    if (is_small() && filter > Filter::kArea) {
      pad_taps(pixel), pad_taps(depth);
      if (!row.is_copied()) pad_taps(row);
    }
    if (selects) join_channels();
  }

  // A data loader's images are such, and it would wait for every build that their sizes called for.
  bool is_small() const {
    const bool is_one_image = x.rank == 4 && x.shape[0] * x.shape[1] <= 4;
    return source_bytes() + target_bytes() < (is_one_image ? kSmallImageBytes : kSmallBytes);
  }
  Size source_bytes() const { return x.size() * x.itemsize; }
  Size target_bytes() const { return out.size() * x.itemsize; }
  Size row_elements() const { return channels * pixel.target_length; }
  Size sheets() const { return batch * planes * depth.target_length; }
  bool has_depth() const { return depth.source_length > 1 || depth.target_length > 1; }
  bool is_narrow() const { return itemsize <= 2; }
  bool is_cubic() const { return diameter_of(filter) == 4; }
  bool is_fixed_point() const { return itemsize == 1 && !selects; }
  Size real_bytes() const { return selects ? itemsize : itemsize == 8 || has_long_sums ? 8 : 4; }
  Axes<Size> source_lengths() const {
    return {channels, pixel.source_length, row.source_length, depth.source_length, planes};
  }
  Axes<Size> target_lengths() const {
    return {channels, pixel.target_length, row.target_length, depth.target_length, planes};
  }
  Resizing resizing() const { return {source, target, depth, row, pixel}; }

  // Whether the channels of a row's `pixels` lie one after another.
  bool has_dense_rows(const Strides& strides, Size pixels) const {
    return (channels == 1 || strides.channel == 1) && (pixels == 1 || strides.pixel == channels);
  }

  // A few channels in dense rows make the step to the next pixel a constant. Otherwise 0.
  Size known_channels() const {
    return has_dense_rows(source, pixel.source_length) && channels <= 4 ? channels : 0;
  }

  // Lines that no other warp needs are best evicted first, if that leaves L2 room for the result.
  bool reads_once() const {
    return most(row.uses(), depth.uses()) <= 1.1 && pixel.uses() < 1.6 && !pixel.grows() &&
           target_bytes() <= kCachedResultBytes;
  }

  // Elements in the widest access that the config's `key` allows.
  Size widest(const char* key) const {
    return clamp(config.get(key, kWidestAccessBytes) / itemsize, 1, 8);
  }

  // How many elements, up to `count`, can move as one: within a pixel, or else along a dense row.
  Size source_pack(Size count) const { return pack(source, x, pixel.source_length, count); }
  Size target_pack(Size count) const { return pack(target, out, pixel.target_length, count); }

  // How many of a store's elements are channels of one pixel that can be read as one.
  Size gather_for(Size store) const {
    return gcd(gcd(store, channels), source_pack(widest("load_bytes")));
  }

  // With the macros of common.cuh.
  void add(Launch& launch) const {
    const char* bits = itemsize == 1   ? "unsigned char"
                       : itemsize == 2 ? "unsigned short"
                       : itemsize == 4 ? "unsigned"
                                       : "unsigned long long";
    const char* real = is_fixed_point() ? "int" : real_bytes() == 8 ? "double" : "float";
    const bool is_large = max(x.span(), out.span()) * x.itemsize > kMax32BitBytes;
    launch.macros.set_object("T", selects ? py::name(bits) : x.dtype);
    launch.macros.set_text("REAL", selects ? bits : real);
    launch.macros.set_text("INDEX",
                           is_large || config.get("index_bits", 32) > 32 ? "long long" : "int");
    launch.macros.set("FILTER", Size(filter)).set("BACKWARD", backward);
    Job::add(launch);
  }

 private:
  Size option(int position) const { return py::as_size(PyTuple_GetItem(options, position)); }

  // An axis of one element may have any stride, even one that overflows when multiplied.
  Size take_strides(int axis, long long Strides::* role) {
    source.*role = x.shape[axis] > 1 ? x.strides[axis] : 0;
    target.*role = out.shape[axis] > 1 ? out.strides[axis] : 0;
    return x.shape[axis];
  }

  PlannedAxis resized(int axis, long long Strides::* role) {
    const Size sources = take_strides(axis, role), targets = out.shape[axis];
    const bool adds_all = backward || method.antialias || filter == Filter::kArea;
    has_long_sums |= adds_all && itemsize > 1 && sources > kLongestFloat32Sum * targets;
    return planned(sources, targets,
                   PyFloat_AsDouble(PyTuple_GetItem(PyTuple_GetItem(options, 5), axis - 2)));
  }

  PlannedAxis planned(int sources, int targets, double scale) const {
    const Resampling axis = backward ? method.resampling(targets, sources, scale)
                                     : method.resampling(sources, targets, scale);
    if (backward)
      return {{axis, sources, targets, most_readers(filter, axis)},
              least(axis.inverse, 1.0 * sources),
              most_sources(filter, axis)};
    const int bits = is_fixed_point() ? fraction_bits_of(filter, axis) : 0;
    return {{axis, sources, targets, most_sources(filter, axis), bits},
            axis.ratio,
            most_readers(filter, axis)};
  }

  // Lines have no rows, so their channels, their batch or both stand in as a height that is copied.
  void stack_lines() {
    Size rows = take_strides(1, &Strides::row);
    const bool are_even = rows == 1 || batch == 1 ||
                          (source.batch == rows * source.row && target.batch == rows * target.row);
    if (are_even && rows * batch <= kMaxAxisLength) {
      const Size lines = rows * batch, stride = rows > 1 ? source.row : source.batch;
      target.row = rows > 1 ? target.row : target.batch, source.row = stride;
      batch = stacks_of(lines), rows = lines / batch;
      source.batch = batch > 1 ? rows * source.row : 0,
      target.batch = batch > 1 ? rows * target.row : 0;
    } else if (rows < min(batch, 8)) {
      std::swap(rows, batch), std::swap(source.batch, source.row),
          std::swap(target.batch, target.row);
    }
    row = planned(rows, rows, 0);
  }

  // Taps of no weight let many sizes share a build.
  void pad_taps(PlannedAxis& axis) const {
    const int diameter = diameter_of(filter), padded = round_up(axis.taps, diameter);
    if (padded > min(2 * diameter, axis.source_length)) return;
    axis.taps = padded, axis.readers = most(axis.readers, diameter);
  }

  // Short lines fill a block only if several equal stacks of them stand side by side.
  Size stacks_of(Size lines) const {
    constexpr Size kColumns = 512, kTries = 48;
    const Size wanted = min(ceil_div(kColumns, pixel.target_length), lines);
    for (Size stacks = wanted; stacks < wanted + kTries; ++stacks)
      if (lines % stacks == 0) return stacks;
    for (Size stacks = wanted; stacks > max(wanted / 8, wanted - kTries); --stacks)
      if (lines % stacks == 0) return stacks;
    Size height = kTries;
    while (lines % height) --height;
    return lines / height;
  }

  // The planes become the longest run that is evenly spaced.
  void join_planes() {
    if (source.batch == planes * source.plane && target.batch == planes * target.plane) {
      planes *= batch, batch = 1;
    } else if (planes < batch) {
      std::swap(planes, batch);
      std::swap(source.plane, source.batch), std::swap(target.plane, target.batch);
    }
  }

  // Elements that are only moved may as well be wider ones.
  void join_channels() {
    const Size count = gcd(channels, min(source_pack(8 / itemsize), target_pack(8 / itemsize)));
    if (count == 1) return;
    itemsize *= count, channels /= count;
    for (Strides* s : {&source, &target})
      *s = {{1, s->pixel / count, s->row / count, s->depth / count, s->plane / count},
            s->batch / count};
  }

  Size pack(const Strides& s, const Layout& layout, Size pixels, Size count) const {
    for (; count > 1; count /= 2) {
      const bool is_aligned = layout.misalignment % (count * itemsize) == 0 &&
                              (s.batch | s.plane | s.depth | s.row) % count == 0;
      const bool fits_pixel = s.channel == 1 && (channels | s.pixel) % count == 0;
      if (is_aligned &&
          (fits_pixel || (has_dense_rows(s, pixels) && pixels * channels % count == 0)))
        return count;
    }
    return 1;
  }
};

// Lays tables out in a block's shared memory.
struct SharedMemory {
  Size bytes = 0;

  int take(Size count) {
    const Size start = bytes;
    bytes += round_up(count, kWidestAccessBytes);
    return int(start);
  }
};
