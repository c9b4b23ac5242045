// What planners written in C++ share: layouts come in from Python, and launches go back to it.
#pragma once
#include <vector>

#include "python.hpp"

constexpr Size kWidestAccessBytes = 16, kWarp = 32, kMaxDims = 32;
constexpr Size kNever = 0x7fffffffffffffff;

inline Size min(Size a, Size b) { return a < b ? a : b; }
inline Size max(Size a, Size b) { return a > b ? a : b; }
inline Size magnitude(Size n) { return n < 0 ? -n : n; }
inline Size ceil_div(Size count, Size by) { return (count + by - 1) / by; }
inline Size gcd(Size a, Size b) { return b ? gcd(b, a % b) : magnitude(a); }
inline int bit_length(Size n) { return n > 0 ? 64 - __builtin_clzll(n) : 0; }
inline Size power_above(Size n) { return Size(1) << bit_length(n - 1); }
inline Size power_below(Size n) { return Size(1) << max(bit_length(n) - 1, 0); }

// Stable. The lists are of a few axes, and <algorithm> would double the time to build.
template <class Item, class Before> void sort(std::vector<Item>& items, Before before) {
  for (unsigned next = 1; next < items.size(); ++next)
    for (unsigned at = next; at && before(items[at], items[at - 1]); --at)
      std::swap(items[at], items[at - 1]);
}

// device.cuh's kl::Divisor, by Granlund and Montgomery's round-up method.
struct Divisor {
  Size value;
  unsigned multiplier, shift;

  Divisor(Size by) : value(by), shift(bit_length(by - 1)) {
    multiplier = shift > 31 ? 0 : (((1ull << shift) - by) << 32) / by + 1;
  }
};

inline Size itemsize_of(PyObject* dtype) {
  return py::as_size(py::Object(PyObject_GetAttr(dtype, py::name("itemsize"))));
}

// layout.py's Layout.
struct Layout {
  int rank;
  Size shape[kMaxDims], strides[kMaxDims];
  PyObject* dtype;
  Size itemsize, misalignment;

  explicit Layout(PyObject* layout) : dtype(PyTuple_GetItem(layout, 2)) {
    PyObject *lengths = PyTuple_GetItem(layout, 0), *steps = PyTuple_GetItem(layout, 1);
    rank = PyTuple_Size(lengths);
    for (int axis = 0; axis < rank; ++axis) {
      shape[axis] = py::as_size(PyTuple_GetItem(lengths, axis));
      strides[axis] = py::as_size(PyTuple_GetItem(steps, axis));
    }
    itemsize = itemsize_of(dtype);
    misalignment = py::as_size(PyTuple_GetItem(layout, 3));
  }

  bool has_dtype_of(const Layout& other) const { return py::are_equal(dtype, other.dtype); }

  Size size() const {
    Size count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }

  // Elements from the lowest address to the highest, gaps included.
  Size span() const {
    Size reach = 1;
    for (int axis = 0; axis < rank; ++axis) reach += (shape[axis] - 1) * magnitude(strides[axis]);
    return size() ? reach : 0;
  }
};

// A dict, whose keys are string literals.
class Dict {
 public:
  operator PyObject*() const { return dict_; }

  Size get(const char* key, Size otherwise) const {
    PyObject* value = PyDict_GetItem(dict_, py::name(key));
    return value ? py::as_size(value) : otherwise;
  }

  Dict& set(const char* key, Size value) { return set_object(key, py::integer(value)); }
  Dict& set_text(const char* key, const char* literal) {
    return set_object(key, py::name(literal));
  }

  // An array, or a struct that holds one. If it is short, the rest is zeros.
  template <class Item> Dict& set_array(const char* key, const std::vector<Item>& items) {
    return set_object(key, py::bytes(items.data(), items.size() * sizeof(Item)));
  }

  template <class Struct> Dict& set_struct(const char* key, const Struct& value) {
    return set_object(key, py::bytes(&value, sizeof value));
  }

  Dict& set_object(const char* key, PyObject* value) {
    if (PyDict_SetItem(dict_, py::name(key), value)) throw py::Error();
    return *this;
  }

  Dict() : dict_(PyDict_New()) {}
  explicit Dict(PyObject* borrowed) : dict_(py::share(borrowed)) {}

 private:
  py::Object dict_;
};

struct Launch {
  const char* file;  // The kernel has its stem for a name.
  Dict macros, fields;
  Size grid_x = 1, grid_y = 1, block_x = 1, block_y = 1, shared = 0;

  explicit Launch(const char* kernel_file) : file(kernel_file) {}
};

// The arguments that planner.py passes to `plan`, and the list that goes back.
struct Job {
  Layout out;
  PyObject *inputs, *options;
  Dict config;
  Size multiprocessors, max_shared_bytes;
  py::Object launches{PyList_New(0)};

  explicit Job(PyObject* const* arguments)
      : out(arguments[0]),
        inputs(arguments[1]),
        options(arguments[2]),
        config(arguments[3]),
        multiprocessors(py::as_size(arguments[4])),
        max_shared_bytes(py::as_size(arguments[5])) {}

  // `needs` tells the operator what arrays to pass.
  void add(const Launch& launch, PyObject* needs) const {
    const py::Object step(Py_BuildValue("OO(LLi)(LLi)LOO", py::name(launch.file),
                                        (PyObject*)launch.macros, launch.grid_x, launch.grid_y, 1,
                                        launch.block_x, launch.block_y, 1, launch.shared,
                                        (PyObject*)launch.fields, needs));
    if (PyList_Append(launches, step)) throw py::Error();
  }
};
