// A planned launch as a builtin function, which goes straight to the driver in the usual case.
// Python's part of a launch costs most when the forward and backward passes run it on two cores.
#pragma once
#include <pthread.h>

#include "reader.hpp"

// The words that planner.py's _driver_site packs.
struct DriverSite {
  void *function, *context;
  int (*launch)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                unsigned y, unsigned z, unsigned shared, void* stream, void**, void** extra);
  int (*get_context)(void** context);
  int (*is_capturing)(void* stream, int* status);
};

// Positions in planner.py's _Build, and in the steps that planner.hpp's Job makes.
enum BuildField { kProgram, kPlaces, kMacros, kBackend, kDriverSite };
enum StepField { kBuild, kGrid, kBlock, kShared, kPacked };

constexpr Size kMaxParameterBytes = 32 << 10;

static PyObject *current_session, *launch_in_python;
static bool is_forked;
static const int fork_handler = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

static bool is_recording() {
  const py::Object session = py::attribute(current_session, "session");
  return session != py::kNone && py::attribute(session, "launches") != py::kNone;
}

// Whether there is more to a launch than calling the driver: a DeviceArray's order among streams
// to keep, a graph that must keep the kernel alive, or a context to enter.
static bool needs_python(PyObject* build, const DriverSite& site, void* stream, bool is_tracked) {
  void* context = nullptr;
  if (is_forked || site.get_context(&context) || context != site.context) return true;
  int is_capturing = 0;
  if (stream) return is_tracked || site.is_capturing(stream, &is_capturing) || is_capturing;
  if (!is_tracked) return false;
  const py::Object streams = py::attribute(PyTuple_GetItem(build, kBackend), "streams");
  return py::attribute(streams, "has_foreign") != py::kFalse;
}

static bool launch_directly(PyObject* step, PyObject* const* arguments, long count) {
  PyObject *build = PyTuple_GetItem(step, kBuild), *packed = PyTuple_GetItem(step, kPacked);
  const auto& site =
      *reinterpret_cast<const DriverSite*>(PyBytes_AsString(PyTuple_GetItem(build, kDriverSite)));
  void* stream = reinterpret_cast<void*>(py::as_size(arguments[0]));
  Size nbytes = PyBytes_Size(packed), parameters[kMaxParameterBytes / sizeof(Size)];
  __builtin_memcpy(parameters, PyBytes_AsString(packed), nbytes);
  Reader reader;
  bool is_tracked = false;
  for (long position = 1; position < count && 8 * position <= nbytes; ++position) {
    parameters[position - 1] = reader.address(arguments[position]);
    is_tracked |= !reader.api;
  }
  if (is_recording() || needs_python(build, site, stream, is_tracked)) return false;

  const auto side = [&](StepField field, int axis) {
    return py::as_size(PyTuple_GetItem(PyTuple_GetItem(step, field), axis));
  };
  const Size grid_x = side(kGrid, 0), grid_y = side(kGrid, 1), x = side(kBlock, 0);
  const Size y = side(kBlock, 1), shared = py::as_size(PyTuple_GetItem(step, kShared));
  void *const kBuffer = (void*)1, *const kBufferSize = (void*)2;
  void* extra[] = {kBuffer, parameters, kBufferSize, &nbytes, nullptr};
  void* thread = PyEval_SaveThread();  // The driver waits when its queue is full.
  const int status =
      site.launch(site.function, grid_x, grid_y, 1, x, y, 1, shared, stream, nullptr, extra);
  PyEval_RestoreThread(thread);
  return status == 0;  // If not, Python's own try will name the error.
}

// Called as `launch(stream, *arrays)`.
static PyObject* launch(PyObject* step, PyObject* const* arguments, long count) {
  try {
    if (launch_directly(step, arguments, count)) return py::share(py::kNone).new_reference();
    const py::Object given = py::tuple(count, [&](Size at) { return py::share(arguments[at]); });
    return py::call(launch_in_python, {step, given}).new_reference();
  } catch (const py::Error&) {
    return nullptr;
  }
}

static py::Object as_function(PyObject* const* arguments) {
  static PyMethodDef definition = {"launch", launch, kFastCall};
  return py::Object(PyCFunction_NewEx(&definition, arguments[0], nullptr));
}
