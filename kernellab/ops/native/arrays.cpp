// Reads NumPy arrays and PyTorch tensors through their C structs, twenty times as fast as through
// their attributes. arrays.py says what each function takes and gives.
// Macro: OBJECT_HEADER_BYTES, the size of a bare Python object.
#include <vector>

#include "python.hpp"

// NumPy's ABI: what follows an ndarray's object header.
struct NumpyArray {
  char* data;
  int rank;
  const Size *shape, *byte_strides;
  PyObject *base, *dtype;
  int flags;
};

// DLPack's DLTensor, and its DLPackExchangeAPI of major version 1.
struct Tensor {
  char* data;
  int device_type, device, rank;
  unsigned char kind, bits;
  unsigned short lanes;
  const Size *shape, *strides;
  Size byte_offset;
};

struct ExchangeApi {
  unsigned major_version, minor_version;
  void *earlier_api, *allocate, *export_managed, *import_managed;
  int (*read)(PyObject* tensor, Tensor* into);
  int (*current_stream)(int device_type, int device, void** stream);
};

constexpr int kCudaDeviceType = 2, kHost = -1, kMaxDims = 32;
constexpr int kWriteable = 0x400, kWidestAccessBytes = 16;

static PyObject *ndarray_type, *exchange_apis, *type_codes, *dtypes, *layout_type, *tuple_type;

static py::Object set_up(PyObject* const* arguments) {
  PyObject** globals[] = {&ndarray_type, &exchange_apis, &type_codes,
                          &dtypes,       &layout_type,   &tuple_type};
  for (PyObject** global : globals) *global = py::share(*arguments++).new_reference();
  return py::share(py::kNone);
}

struct Array {
  char* data;
  int device, rank, type_code, itemsize;
  const Size *shape, *strides;
  int stride_shift;  // NumPy counts strides in bytes, and DLPack in elements

  Size stride(int axis) const { return strides[axis] >> stride_shift; }
  int misalignment() const { return reinterpret_cast<unsigned long>(data) % kWidestAccessBytes; }
};

static const NumpyArray& numpy_fields(PyObject* array) {
  return *reinterpret_cast<const NumpyArray*>(reinterpret_cast<char*>(array) + OBJECT_HEADER_BYTES);
}

// Reads a list of arrays, and looks a type up only when it differs from the one before.
class Reader {
 public:
  const ExchangeApi* api = nullptr;

  // False unless kernels can take `object` as it is.
  bool read(PyObject* object, Array& array) {
    const bool is_read = is_ndarray(object) ? read_ndarray(numpy_fields(object), array)
                                            : api && read_tensor(object, array);
    return is_read && array.rank <= kMaxDims && array.misalignment() % array.itemsize == 0;
  }

  Size address(PyObject* object) {
    if (is_ndarray(object)) return reinterpret_cast<Size>(numpy_fields(object).data);
    if (!api) return py::as_size(py::Object(PyObject_GetAttr(object, py::name("_pointer"))));
    Tensor tensor;
    if (api->read(object, &tensor)) throw py::Error();
    return reinterpret_cast<Size>(tensor.data + tensor.byte_offset);
  }

 private:
  PyObject* type_ = nullptr;

  bool is_ndarray(PyObject* object) {
    const py::Object type(PyObject_Type(object));
    if (type == ndarray_type || type == type_) return type == ndarray_type;
    type_ = type;
    const py::Object capsule(PyObject_GetItem(exchange_apis, type));
    api = nullptr;
    if (capsule == py::kNone) return false;
    api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
    if (!api) throw py::Error();
    if (api->major_version != 1 || !api->read) api = nullptr;
    return false;
  }

  static bool read_ndarray(const NumpyArray& fields, Array& array) {
    PyObject* known = PyDict_GetItem(type_codes, fields.dtype);
    if (!known) return false;
    const int code = py::as_size(known), itemsize = (code & 255) / 8;
    array = {fields.data, kHost,        fields.rank,         code,
             itemsize,    fields.shape, fields.byte_strides, __builtin_ctz(itemsize)};
    for (int axis = 0; axis < array.rank; ++axis)
      if (fields.byte_strides[axis] & (itemsize - 1)) return false;
    return true;
  }

  bool read_tensor(PyObject* object, Array& array) {
    Tensor tensor;
    if (api->read(object, &tensor)) return PyErr_Clear(), false;  // sparse, nested or a wrapper
    const int code = tensor.kind << 8 | tensor.bits;
    if (tensor.device_type != kCudaDeviceType || tensor.lanes != 1 || !tensor.data) return false;
    if (!PyDict_GetItem(dtypes, py::integer(code))) return false;
    array = {tensor.data + tensor.byte_offset,
             tensor.device,
             tensor.rank,
             code,
             tensor.bits / 8,
             tensor.shape,
             tensor.strides,
             0};
    const py::Object is_negated(PyObject_CallMethodObjArgs(object, py::name("is_neg"), nullptr));
    return is_negated == py::kFalse;
  }
};

struct Span {
  const char *low, *high;
};

static Span span_of(const Array& array) {
  Span span = {array.data, array.data + array.itemsize};
  for (int axis = 0; axis < array.rank; ++axis) {
    const Size reach = (array.shape[axis] - 1) * array.stride(axis) * array.itemsize;
    (reach < 0 ? span.low : span.high) += reach;
  }
  return span;
}

// A signature has, for each array: its type code, misalignment and rank in one word; then its
// shape and its strides.
static void append(std::vector<Size>& words, const Array& array) {
  const Size start = words.size();
  words.resize(start + 1 + 2 * array.rank);
  Size* word = &words[start];
  *word++ = Size(array.type_code) << 40 | Size(array.misalignment()) << 32 | array.rank;
  for (int axis = 0; axis < array.rank; ++axis) {
    word[axis] = array.shape[axis];
    word[array.rank + axis] = array.stride(axis);
  }
}

static py::Object describe(PyObject* const* arguments) {
  const py::Object inputs(PySequence_Tuple(arguments[0]));
  PyObject* out = arguments[1];
  const Size count = PyTuple_Size(inputs);
  Reader reader;
  Array input, target;
  const bool has_out = out != py::kNone;
  if (has_out ? !reader.read(out, target) : !count) return py::share(py::kNone);
  if (has_out && target.device == kHost && !(numpy_fields(out).flags & kWriteable))
    return py::share(py::kNone);
  const Span written = has_out ? span_of(target) : Span{};
  std::vector<Size> words;
  words.reserve(12 * (count + 1));
  for (Size position = 0; position < count; ++position) {
    if (!reader.read(PyTuple_GetItem(inputs, position), input)) return py::share(py::kNone);
    if (position == 0 && !has_out) target = input;
    const Span read = span_of(input);
    if (input.device != target.device || (read.low < written.high && written.low < read.high))
      return py::share(py::kNone);
    append(words, input);
  }
  if (has_out) append(words, target);
  void* stream = nullptr;
  if (target.device != kHost && reader.api->current_stream(kCudaDeviceType, target.device, &stream))
    throw py::Error();
  return py::tuple({py::bytes(words.data(), words.size() * sizeof(Size)),
                    py::integer(target.device), py::integer(reinterpret_cast<Size>(stream))});
}

static py::Object layouts(PyObject* const* arguments) {
  constexpr int kNewSlot = 65;
  const auto construct = reinterpret_cast<PyObject* (*)(PyObject*, PyObject*, PyObject*)>(
      PyType_GetSlot(tuple_type, kNewSlot));
  const Size* word = reinterpret_cast<const Size*>(PyBytes_AsString(arguments[0]));
  const Size* end = word + PyBytes_Size(arguments[0]) / sizeof(Size);
  const py::Object found(PyList_New(0));
  PyObject *dtype = nullptr, *last_strides = nullptr;
  for (const Size* last = nullptr; word < end;) {
    const Size header = *word, rank = header & 0xffffffff;
    const Size *lengths = word + 1, *steps = lengths + rank;
    // Of a thousand inputs, most differ from the one before in their shape alone.
    const bool is_alike =
        last && *last == header && !__builtin_memcmp(last + 1 + rank, steps, rank * sizeof(Size));
    const auto numbers = [&](const Size* from) {
      return py::tuple(rank, [&](Size axis) { return py::integer(from[axis]); });
    };
    if (!is_alike) dtype = PyDict_GetItem(dtypes, py::integer(header >> 40));
    const py::Object shape = numbers(lengths);
    const py::Object strides = is_alike ? py::share(last_strides) : numbers(steps);
    const py::Object fields = py::tuple({shape, strides, dtype, py::integer(header >> 32 & 255)});
    const py::Object layout(construct(layout_type, py::tuple({fields}), nullptr));
    // They hold no cycle, and thousands of them would keep the garbage collector busy.
    PyObject_GC_UnTrack(layout), PyObject_GC_UnTrack(shape);
    if (PyList_Append(found, layout)) throw py::Error();
    last = word, last_strides = strides, word = steps + rank;
  }
  return py::share(found);
}

static py::Object with_addresses(PyObject* const* arguments) {
  PyObject *parameters = arguments[0], *arrays = arguments[1];
  const Size nbytes = PyBytes_Size(parameters), count = PyTuple_Size(arrays);
  const py::Object filled = py::bytes(nullptr, nbytes);
  char* start = PyBytes_AsString(filled);
  __builtin_memcpy(start, PyBytes_AsString(parameters), nbytes);
  Reader reader;
  for (Size position = 0; position < count && 8 * position + 8 <= nbytes; ++position)
    reinterpret_cast<Size*>(start)[position] = reader.address(PyTuple_GetItem(arrays, position));
  return py::share(filled);
}

EXPORT(set_up)
EXPORT(describe)
EXPORT(layouts)
EXPORT(with_addresses)
