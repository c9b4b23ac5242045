// Any dims of any layout, as the fewest axes that walk memory forwards, fastest first.
#pragma once
#include "../../native/planner.hpp"

struct Axis {
  Size length, stride, out_stride;

  // The same axis, stepping over `count` elements at a time.
  Axis in_steps_of(Size count) const {
    return {ceil_div(length, count), stride * count, out_stride * count};
  }

  // A broadcast axis is best walked last.
  Size pace() const { return stride ? stride : kNever; }
};

using Axes = std::vector<Axis>;

constexpr Axis kSingle = {1, 0, 0};

inline Size count(const Axes& axes) {
  Size product = 1;
  for (const Axis& axis : axes) product *= axis.length;
  return product;
}

inline Axes after_first(const Axes& axes) { return Axes(axes.begin() + 1, axes.end()); }

inline Axes merged(Axes axes) {
  sort(axes, [](const Axis& a, const Axis& b) {
    if (a.pace() != b.pace()) return a.pace() < b.pace();
    return magnitude(a.out_stride) < magnitude(b.out_stride);
  });
  Axes fewest;
  for (const Axis& axis : axes) {
    Axis* last = fewest.empty() ? nullptr : &fewest.back();
    if (last && axis.stride == last->length * last->stride &&
        axis.out_stride == last->length * last->out_stride)
      last->length *= axis.length;
    else fewest.push_back(axis);
  }
  if (fewest.empty()) fewest.push_back(kSingle);
  return fewest;
}

struct Reduction : Job {
  Layout x{PyTuple_GetItem(inputs, 0)};
  Axes kept, reduced;               // Each has at least one axis: kSingle if there was none.
  Size origin = 0, out_origin = 0;  // Offsets of the elements at which the walks start.
  Size outputs, terms;              // Each output has so many terms.
  Size divisor, accumulator_bytes;

  // The options are: a bit for each reduced dim, whether it is a mean or a product, and the
  // accumulator's dtype.
  explicit Reduction(PyObject* const* arguments) : Job(arguments) {
    const Size dims = py::as_size(PyTuple_GetItem(options, 0));
    const bool is_empty = x.size() == 0, keeps_dims = out.rank == x.rank;
    for (int dim = 0, out_dim = 0; dim < x.rank; ++dim) {
      const bool is_reduced = dims >> dim & 1;
      Axis axis = {x.shape[dim], is_empty ? 0 : x.strides[dim],
                   is_reduced ? 0 : out.strides[out_dim]};
      out_dim += keeps_dims || !is_reduced;
      if (axis.stride < 0) {
        origin += (axis.length - 1) * axis.stride;
        out_origin += (axis.length - 1) * axis.out_stride;
        axis = {axis.length, -axis.stride, -axis.out_stride};
      }
      if (axis.length != 1) (is_reduced ? reduced : kept).push_back(axis);
    }
    kept = merged(kept), reduced = merged(reduced);
    outputs = count(kept), terms = count(reduced);
    divisor = py::as_size(PyTuple_GetItem(options, 1)) ? terms : 1;
    accumulator_bytes = itemsize_of(accumulator());
  }

  PyObject* accumulator() const { return PyTuple_GetItem(options, 3); }

  // Whether the closest elements in memory belong to one output.
  bool is_along_rows() const { return reduced[0].pace() <= kept[0].pace(); }

  // Adds arithmetic.h's macros and the fields that every kernel has. The launch will get so many
  // accumulators of scratch, and so many counters.
  void finish(Launch& launch, Size partials, Size counters) const {
    launch.macros.set_object("IN", x.dtype).set_object("ACC", accumulator());
    launch.macros.set_object("OUT", out.dtype).set_object("PRODUCT", PyTuple_GetItem(options, 2));
    launch.fields.set("origin", origin).set("out_origin", out_origin).set("divisor", divisor);
    add(launch, py::integers({partials, counters}));
  }
};
