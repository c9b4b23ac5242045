// A join with its axes in the output's memory order, and merged wherever every array allows it.
// This makes channels-last inputs as fast as contiguous ones: either way, the kernels see rows that
// are laid side by side.
#pragma once
#include "../../native/planner.hpp"

#define INLINE inline
#include "../plane.h"

// One input, and where it goes along the joined axis.
struct Piece : Layout {
  Size position;  // in the list of inputs
  Size start = 0;

  Piece(PyObject* layout, Size at) : Layout(layout), position(at) {}
};

// Some or all of the inputs, with the output.
struct Join {
  Layout out;
  int axis;
  std::vector<Piece> pieces;

  // The inputs that have elements, with the slowest of the output's axes first.
  explicit Join(const Job& job) : out(job.out) {
    const Size count = PyTuple_Size(job.inputs);
    pieces.reserve(count);
    for (Size position = 0; position < count; ++position) {
      pieces.emplace_back(PyTuple_GetItem(job.inputs, position), position);
      if (pieces.back().size() == 0) pieces.pop_back();
    }
    std::vector<int> order, kept;
    for (int dim = 0; dim < out.rank; ++dim) order.push_back(dim);
    sort(order,
         [&](int a, int b) { return magnitude(out.strides[a]) > magnitude(out.strides[b]); });
    // A lone input can be said to be joined along any axis, and the slowest merges best.
    const int joined =
        pieces.size() > 1 ? (py::as_size(job.options) + out.rank) % out.rank : order[0];
    for (const int dim : order) {
      if (dim == joined) axis = kept.size();
      if (dim == joined || out.shape[dim] > 1) kept.push_back(dim);
    }
    each_array([&](Layout& array) {
      Size shape[kMaxDims], strides[kMaxDims];
      array.rank = kept.size();
      for (int to = 0; to < array.rank; ++to) {
        shape[to] = array.shape[kept[to]];
        // An axis of length one gets the stride that stands in the way of no wide access.
        strides[to] = shape[to] > 1 ? array.strides[kept[to]] : to == array.rank - 1;
      }
      for (int to = 0; to < array.rank; ++to)
        array.shape[to] = shape[to], array.strides[to] = strides[to];
    });
    for (unsigned next = 1; next < pieces.size(); ++next)
      pieces[next].start = end_of(pieces[next - 1]);
  }

  Join(const Join& whole, const Piece* first, Size count)
      : out(whole.out), axis(whole.axis), pieces(first, first + count) {}

  template <class Visit> void each_array(Visit visit) {
    visit(out);
    for (Piece& piece : pieces) visit(piece);
  }

  template <class Test> bool all_arrays(Test test) const {
    for (const Piece& piece : pieces)
      if (!test(piece)) return false;
    return test(out);
  }

  template <class Test> void drop(Test test) {
    auto kept = pieces.begin();
    for (auto piece = kept; piece != pieces.end(); ++piece) {
      if (test(*piece)) continue;
      if (kept != piece) *kept = *piece;
      ++kept;
    }
    pieces.erase(kept, pieces.end());
  }

  Size length_of(const Piece& piece) const { return piece.shape[axis]; }
  Size end_of(const Piece& piece) const { return piece.start + length_of(piece); }
  int last() const { return out.rank - 1; }

  bool has_unit_strides() const {
    return all_arrays([&](const Layout& array) { return array.strides[last()] == 1; });
  }

  // Whether it only lays contiguous rows side by side, with no cast.
  bool is_rows() const {
    return out.rank == 2 && axis == 1 && has_unit_strides() &&
           all_arrays([&](const Layout& array) { return array.has_dtype_of(out); });
  }

  // Leaves as few axes as it can have.
  void merge() {
    for (int inner = last(); inner > 0; --inner) {
      const int outer = inner - 1;
      const Size length = out.shape[inner];
      const auto follows = [&](const Layout& array) {
        return array.shape[outer] == 1 || array.strides[outer] == array.strides[inner] * length;
      };
      if (inner == axis || !all_arrays(follows)) continue;
      for (Piece& piece : pieces) piece.start *= outer == axis ? length : 1;
      each_array([&](Layout& array) {
        array.shape[inner] *= array.shape[outer];
        for (int to = outer; to + 1 < array.rank; ++to)
          array.shape[to] = array.shape[to + 1], array.strides[to] = array.strides[to + 1];
        --array.rank;
      });
      axis -= axis > outer;
    }
  }

  // Adds leading axes of length one, up to `rank` axes.
  void pad(int rank) {
    const int missing = rank - out.rank;
    if (missing <= 0) return;
    each_array([&](Layout& array) {
      for (int to = rank - 1; to >= 0; --to) {
        array.shape[to] = to < missing ? 1 : array.shape[to - missing];
        array.strides[to] = to < missing ? 0 : array.strides[to - missing];
      }
      array.rank = rank;
    });
    axis += missing;
  }

  // Calls `plan` on the fewest joins of at most `capacity` pieces, all of about one size.
  template <class Plan> void in_batches(Size capacity, Plan plan) {
    const Size count = pieces.size(), size = ceil_div(count, ceil_div(count, capacity));
    if (count <= capacity) return plan(*this);
    for (Size first = 0; first < count; first += size) {
      Join batch(*this, &pieces[first], min(size, count - first));
      plan(batch);
    }
  }

  // The launch needs these pieces' inputs: their positions, or None for all of them.
  void add_to(const Job& job, const Launch& launch) const {
    if ((Size)pieces.size() == PyTuple_Size(job.inputs)) return job.add(launch, py::kNone);
    job.add(launch,
            py::tuple(pieces.size(), [&](Size at) { return py::integer(pieces[at].position); }));
  }

  // For a join of one piece. Its tiles' sides are left to the caller.
  Plane plane() const {
    // As the only piece of its own part of the output, it can merge any of its axes.
    Join part = *this;
    part.out.shape[axis] = length_of(pieces[0]);
    part.axis = 0;
    part.merge();
    std::vector<Axis> axes;
    for (int at = part.last(); at >= 0; --at)
      if (part.out.shape[at] > 1)
        axes.push_back({part.out.shape[at], part.pieces[0].strides[at], part.out.strides[at]});
    while (axes.size() < 2) axes.push_back({1, 0, 0});
    Plane plane = {axes[0]};
    axes.erase(axes.begin());
    const auto pace = [](const Axis& of) {
      return of.source_stride ? magnitude(of.source_stride) : kNever;
    };
    sort(axes, [&](const Axis& a, const Axis& b) { return pace(a) < pace(b); });
    plane.down = axes[0];
    plane.out_offset = pieces[0].start * out.strides[axis];
    for (unsigned at = 1; at < axes.size(); ++at) plane.others[plane.other_count++] = axes[at];
    return plane;
  }
};

inline bool is_transposed(const Plane& plane) {
  const Size down = magnitude(plane.down.source_stride);
  return 0 < down && down < magnitude(plane.across.source_stride);
}

inline Size tile_count(const Plane& plane) {
  Size count = ceil_div(plane.across.length, plane.tile_across) *
               ceil_div(plane.down.length, plane.tile_down);
  for (int at = 0; at < plane.other_count; ++at) count *= plane.others[at].length;
  return count;
}

inline const char* bits_type(Size bytes) {
  const char* names[] = {"unsigned char", "unsigned short", "unsigned", "unsigned long long",
                         "uint4"};
  return names[bit_length(bytes) - 1];
}

// Sets convert.h's macros for moving `run` elements at a time, and gives how many of those types
// that is. A plain copy moves bits, so that one build serves every dtype and no NaN is altered.
inline Size set_types(Launch& launch, const Layout& source, const Layout& out, Size run = 1) {
  if (!source.has_dtype_of(out)) {
    launch.macros.set_object("SOURCE", source.dtype).set_object("TARGET", out.dtype);
    return run;
  }
  const char* bits = bits_type(run * out.itemsize);
  launch.macros.set_text("SOURCE", bits).set_text("TARGET", bits);
  return 1;
}
