// The part of Python's stable ABI that the call path uses. It is declared here so that building
// needs no Python headers, which distributions leave out by default.
#pragma once
#include <initializer_list>
#include <new>

using Size = long long;

struct PyObject;
using PyFastCall = PyObject* (*)(PyObject* self, PyObject* const* arguments, long count);

struct PyMethodDef {
  const char* name;
  PyFastCall call;
  int flags;
  const char* doc;
};

constexpr int kFastCall = 0x80;

#pragma GCC visibility push(default)
extern "C" {
extern char _Py_NoneStruct, _Py_FalseStruct;
void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
void PyErr_Clear();
PyObject* PyErr_NoMemory();
PyObject* PyErr_Occurred();
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
PyObject* PyBytes_FromStringAndSize(const char*, long);
char* PyBytes_AsString(PyObject*);
long PyBytes_Size(PyObject*);
void* PyCapsule_GetPointer(PyObject*, const char* name);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject* self, PyObject* module);
PyObject* PyDict_New();
PyObject* PyDict_GetItem(PyObject*, PyObject* key);
int PyDict_SetItem(PyObject*, PyObject* key, PyObject* value);
double PyFloat_AsDouble(PyObject*);
PyObject* PyList_New(long);
int PyList_Append(PyObject*, PyObject*);
Size PyLong_AsLongLong(PyObject*);
PyObject* PyLong_FromLongLong(Size);
PyObject* PyObject_CallObject(PyObject*, PyObject* arguments);
PyObject* PyObject_CallMethodObjArgs(PyObject*, PyObject* name, ...);
void PyObject_GC_UnTrack(void*);
PyObject* PyObject_GetAttr(PyObject*, PyObject* name);
PyObject* PyObject_GetItem(PyObject*, PyObject* key);
int PyObject_RichCompareBool(PyObject*, PyObject*, int comparison);
PyObject* PyObject_Type(PyObject*);
PyObject* PySequence_Tuple(PyObject*);
PyObject* PyTuple_New(long);
PyObject* PyTuple_GetItem(PyObject*, long);
int PyTuple_SetItem(PyObject*, long, PyObject*);
long PyTuple_Size(PyObject*);
void* PyType_GetSlot(PyObject*, int slot);
PyObject* PyUnicode_InternFromString(const char*);
}
#pragma GCC visibility pop

namespace py {

// Thrown once Python's error indicator is set.
struct Error {};

inline PyObject* const kNone = reinterpret_cast<PyObject*>(&_Py_NoneStruct);
inline PyObject* const kFalse = reinterpret_cast<PyObject*>(&_Py_FalseStruct);

inline bool are_equal(PyObject* a, PyObject* b) {
  constexpr int kEqual = 2;
  return a == b || PyObject_RichCompareBool(a, b, kEqual) == 1;
}

// An owned reference.
class Object {
 public:
  explicit Object(PyObject* fresh) : object_(fresh) {
    if (!fresh) throw Error();
  }
  Object(const Object&) = delete;
  ~Object() { Py_DecRef(object_); }
  operator PyObject*() const { return object_; }
  PyObject* new_reference() const { return Py_IncRef(object_), object_; }

 private:
  PyObject* object_;
};

inline Object share(PyObject* borrowed) { return Py_IncRef(borrowed), Object(borrowed); }
inline Object integer(Size value) { return Object(PyLong_FromLongLong(value)); }

inline Object bytes(const void* start, Size count) {
  return Object(PyBytes_FromStringAndSize(static_cast<const char*>(start), count));
}

inline Size as_size(PyObject* number) {
  const Size value = PyLong_AsLongLong(number);
  if (value == -1 && PyErr_Occurred()) throw Error();
  return value;
}

// The str for a string literal, which is made once and found again by the literal's address.
inline PyObject* name(const char* literal) {
  constexpr unsigned kSlots = 509;
  static struct {
    const char* literal;
    PyObject* text;
  } slots[kSlots];
  unsigned at = reinterpret_cast<unsigned long>(literal) % kSlots;
  while (slots[at].literal && slots[at].literal != literal) at = (at + 1) % kSlots;
  if (!slots[at].literal)
    slots[at] = {literal, Object(PyUnicode_InternFromString(literal)).new_reference()};
  return slots[at].text;
}

// A tuple of `count` items, each the Object that `item(position)` gives.
template <class Item> Object tuple(Size count, Item item) {
  const Object made(PyTuple_New(count));
  for (Size at = 0; at < count; ++at) PyTuple_SetItem(made, at, item(at).new_reference());
  return share(made);
}

inline Object tuple(std::initializer_list<PyObject*> items) {
  return tuple(items.size(), [&](Size at) { return share(items.begin()[at]); });
}

inline Object integers(std::initializer_list<Size> values) {
  return tuple(values.size(), [&](Size at) { return integer(values.begin()[at]); });
}

inline Object call(PyObject* function, std::initializer_list<PyObject*> arguments) {
  return Object(PyObject_CallObject(function, tuple(arguments)));
}

inline Object attribute(PyObject* owner, const char* literal) {
  return Object(PyObject_GetAttr(owner, name(literal)));
}

inline Size size_attribute(PyObject* owner, const char* literal) {
  return as_size(attribute(owner, literal));
}

template <Object (*function)(PyObject* const*)>
PyObject* guarded(PyObject*, PyObject* const* arguments, long) {
  try {
    return function(arguments).new_reference();
  } catch (const Error&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

}  // namespace py

// Offers `py::Object function(PyObject* const* arguments)` to Python, which must pass them all.
#define EXPORT(function)                                                           \
  extern "C" __attribute__((visibility("default"))) PyObject* kl_##function() {    \
    static PyMethodDef definition = {#function, py::guarded<function>, kFastCall}; \
    return PyCFunction_NewEx(&definition, nullptr, nullptr);                       \
  }
