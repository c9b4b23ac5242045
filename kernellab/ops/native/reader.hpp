// Reads NumPy arrays and PyTorch tensors through their C structs, many times as fast as through
// their attributes.
// Macro: OBJECT_HEADER_BYTES, the size of a bare Python object.
#pragma once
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

static PyObject *ndarray_type, *exchange_apis, *type_codes, *dtypes;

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
    if (!api) return py::size_attribute(object, "_pointer");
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
