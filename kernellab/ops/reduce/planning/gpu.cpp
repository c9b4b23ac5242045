// Chooses the CUDA kernel for a reduction.
#include "direct.hpp"
#include "staged.hpp"

// Whether threads that load for themselves would make narrow loads or scattered stores.
static bool prefers_staging(const GpuReduction& job) {
  const Size itemsize = job.x.itemsize;
  if (job.x.size() * itemsize < 1 << 20) return false;
  const Axis& fastest = job.is_along_rows() ? job.reduced[0] : job.kept[0];
  const Size bytes = fastest.length * itemsize;
  const bool is_packed = job.aligned_pack(fastest) * itemsize == kWidestAccessBytes;
  const bool is_scattered = job.kept.size() > 1 && magnitude(job.kept[0].out_stride) != 1;
  if (is_scattered && job.terms <= kMaxTermsPerThread) return true;
  if (job.is_along_rows()) return bytes <= (is_packed ? 256 : 2048);
  return !is_packed || (bytes < kLineBytes && job.kept.size() > 1);
}

static py::Object plan(PyObject* const* arguments) {
  const GpuReduction job(arguments);
  if (!job.config.get("staged", prefers_staging(job)) || !plan_staged(job))
    job.is_along_rows() ? plan_rows(job) : plan_columns(job);
  return py::share(job.launches);
}

EXPORT(plan)
