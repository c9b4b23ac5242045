// Chooses the CUDA kernel for a reduction.
#include "direct.hpp"
#include "staged.hpp"

// The staged kernel takes 3 us longer to start, which an input below this cannot win back.
constexpr Size kMinStagedBytes = 4 << 20;
// With more terms, the outputs are so few that scattering them costs little.
constexpr Size kMaxScatteredTerms = 16;

// Whether threads that load for themselves would make narrow loads or scattered stores. The limits
// are where the two ways tied on an H100, over a hundred random sums.
static bool prefers_staging(const GpuReduction& job) {
  const Size itemsize = job.x.itemsize;
  if (job.x.size() * itemsize < kMinStagedBytes) return false;
  const bool is_scattered = job.kept.size() > 1 && magnitude(job.kept[0].out_stride) != 1;
  if (is_scattered && job.terms <= kMaxScatteredTerms) return true;
  const Axis& fastest = job.is_along_rows() ? job.reduced[0] : job.kept[0];
  Size bytes = fastest.length * itemsize;
  const Size load_bytes = job.aligned_pack(fastest) * itemsize;
  const bool is_packed = load_bytes == kWidestAccessBytes;
  if (job.is_along_rows()) {
    if (job.reduced.size() == 1 && load_bytes >= 8) return bytes < 48;
    return bytes <= (is_packed ? 32 : 768);
  }
  for (const Axis& axis : job.kept) bytes *= axis.stride * itemsize == bytes ? axis.length : 1;
  if (is_packed) return bytes < 64 && job.kept.size() > 1;
  return bytes < 256 || job.terms == 1 || (job.terms >= 1024 && job.x.size() * itemsize > 32 << 20);
}

static py::Object plan(PyObject* const* arguments) {
  const GpuReduction job(arguments);
  if (!job.config.get("staged", prefers_staging(job)) || !plan_staged(job))
    job.is_along_rows() ? plan_rows(job) : plan_columns(job);
  return py::share(job.launches);
}

EXPORT(plan)
