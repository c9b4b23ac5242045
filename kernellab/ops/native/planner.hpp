// What planners written in C++ share: layouts come in from Python, and launches go back to it.
#pragma once
#include <vector>

#include "python.hpp"

constexpr Size kWidestAccessBytes = 16, kLineBytes = 128, kWarp = 32, kMaxDims = 32;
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

  Divisor(Size by = 1) : value(by), shift(bit_length(by - 1)) {
    multiplier = shift > 31 ? 0 : (((1ull << shift) - by) << 32) / by + 1;
  }
};

// The last answer is kept, since a thousand inputs tend to have one dtype.
inline Size itemsize_of(PyObject* dtype) {
  static PyObject* last_dtype;
  static Size last_itemsize;
  if (dtype == last_dtype) return last_itemsize;
  const Size itemsize = py::size_attribute(dtype, "itemsize");
  Py_DecRef(last_dtype), Py_IncRef(last_dtype = dtype);
  return last_itemsize = itemsize;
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

// A launch's macros, which with its file make the key of a build. Names are string literals, and a
// file's launches set the same ones in the same order.
class Macros {
 public:
  explicit Macros(const char* file) {
    names_.reserve(kUsualCount), key_.reserve(kUsualCount);
    key_.push_back(reinterpret_cast<Size>(file));
  }

  // The key holds a number as an odd word, and an object as its address.
  Macros& set(const char* name, Size value) { return add(name, 2 * value + 1); }
  Macros& set_object(const char* name, PyObject* value) { return add(name, (Size)value); }
  Macros& set_text(const char* name, const char* literal) {
    return set_object(name, py::name(literal));
  }

  py::Object key() const { return py::bytes(key_.data(), key_.size() * sizeof(Size)); }

  py::Object as_dict() const {
    const py::Object dict(PyDict_New());
    for (unsigned at = 0; at < names_.size(); ++at) {
      const Size word = key_[at + 1];
      const py::Object value = word & 1 ? py::integer(word >> 1) : py::share((PyObject*)word);
      if (PyDict_SetItem(dict, py::name(names_[at]), value)) throw py::Error();
    }
    return py::share(dict);
  }

 private:
  static constexpr int kUsualCount = 32;
  std::vector<const char*> names_;
  std::vector<Size> key_;

  Macros& add(const char* name, Size word) {
    return names_.push_back(name), key_.push_back(word), *this;
  }
};

// A launch's parameters, by name. A value that is too long is cut, which suits a narrow integer on
// a little-endian machine, and one that is too short ends in zeros.
class Fields {
 public:
  Fields() { fields_.reserve(32), bytes_.reserve(1024); }

  Fields& set(const char* name, Size value) { return set_struct(name, value); }

  template <class Struct> Fields& set_struct(const char* name, const Struct& value) {
    return add(name, &value, sizeof value);
  }

  template <class Item> Fields& set_array(const char* name, const std::vector<Item>& items) {
    return add(name, items.data(), items.size() * sizeof(Item));
  }

  py::Object names() const {
    return py::tuple(fields_.size(),
                     [&](Size at) { return py::share(py::name(fields_[at].name)); });
  }

  // `places` are those of planner.py's _Build.
  py::Object packed(const Size* places) const {
    const Size total = *places++;
    const py::Object buffer = py::bytes(nullptr, total);
    char* start = PyBytes_AsString(buffer);
    __builtin_memset(start, 0, total);
    const char* from = bytes_.data();
    for (const Field& field : fields_) {
      __builtin_memcpy(start + places[0], from, min(field.size, places[1]));
      from += field.size, places += 2;
    }
    return py::share(buffer);
  }

 private:
  struct Field {
    const char* name;
    Size size;
  };
  std::vector<Field> fields_;
  std::vector<char> bytes_;

  Fields& add(const char* name, const void* value, Size size) {
    fields_.push_back({name, size});
    bytes_.insert(bytes_.end(), (const char*)value, (const char*)value + size);
    return *this;
  }
};

struct Launch {
  const char* file;  // The kernel has its stem for a name.
  Macros macros{file};
  Fields fields;
  Size grid_x = 1, grid_y = 1, block_x = 1, block_y = 1, shared = 0;

  explicit Launch(const char* kernel_file) : file(kernel_file) {}
};

// The entries of a user's config, which Python has checked.
struct Config {
  PyObject* dict;

  Size get(const char* name, Size otherwise) const {
    PyObject* value = PyDict_GetItem(dict, py::name(name));
    return value ? py::as_size(value) : otherwise;
  }
};

// The arguments that planner.py passes to `plan`, and the list that goes back.
struct Job {
  Layout out;
  PyObject *inputs, *options;
  Config config;
  PyObject *backend, *builders;
  Size multiprocessors = py::size_attribute(backend, "multiprocessors");
  Size max_shared_bytes = py::size_attribute(backend, "max_shared_bytes");
  py::Object launches{PyList_New(0)};

  explicit Job(PyObject* const* arguments)
      : out(arguments[0]),
        inputs(arguments[1]),
        options(arguments[2]),
        config{arguments[3]},
        backend(arguments[4]),
        builders(arguments[5]) {}

  // `needs` tells the operator what arrays to pass.
  void add(const Launch& launch, PyObject* needs = py::kNone) const {
    const py::Object build = build_of(launch);
    const char* places = PyBytes_AsString(PyTuple_GetItem(build, 1));
    const py::Object packed = launch.fields.packed(reinterpret_cast<const Size*>(places));
    const py::Object grid = py::integers({launch.grid_x, launch.grid_y, 1});
    const py::Object block = py::integers({launch.block_x, launch.block_y, 1});
    const py::Object step =
        py::tuple({build, grid, block, py::integer(launch.shared), packed, needs});
    if (PyList_Append(launches, step)) throw py::Error();
  }

 private:
  py::Object build_of(const Launch& launch) const {
    const py::Object key = py::tuple({backend, launch.macros.key()});
    const py::Object known = py::call(PyTuple_GetItem(builders, 0), {key});
    if (known != py::kNone) return py::share(known);
    return py::call(PyTuple_GetItem(builders, 1),
                    {key, py::name(launch.file), launch.macros.as_dict(), launch.fields.names()});
  }
};
