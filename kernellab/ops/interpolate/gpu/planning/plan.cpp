// Chooses the CUDA kernel for a resize.
// A fused multiply-add would round coordinates otherwise than the kernels do.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif
#include "blend.hpp"
#include "flat.hpp"
#include "quads.hpp"

// The tables of one target then still fit in 48 KB.
constexpr Size kMaxTableTaps = 512;

static void plan_pool(const Problem& job) {
  Pooling p{job.resizing()};
  p.channels = job.channels, p.planes = job.planes;
  p.pixels = job.pixel.target_length, p.rows = job.row.target_length,
  p.slices = job.depth.target_length;
  p.targets = job.sheets() * p.rows.value * p.pixels.value * job.channels;
  Launch launch("pool.cu");
  launch.grid_x = min(p.targets, 1 << 30), launch.block_x = kWarp * min(job.row.taps, 32);
  launch.fields.set_struct("p", p);
  job.add(launch);
}

static void plan_flat_or_blend(const Problem& job) {
  const FlatSearch flat(job);
  if (!plan_blend(job, flat.least_cycles)) flat.add();
}

// The lengths and the mode alone decide the order of a sum, so that no layout changes a value.
static py::Object plan(PyObject* const* arguments) {
  const Problem job(arguments);
  if (max(job.depth.taps, max(job.row.taps, job.pixel.taps)) > kMaxTableTaps) plan_pool(job);
  else if (!prefers_quads(job) || !plan_quads(job)) plan_flat_or_blend(job);
  return py::share(job.launches);
}

EXPORT(plan)
