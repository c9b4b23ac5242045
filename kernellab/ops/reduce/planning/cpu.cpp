// Chooses the C++ kernel for a reduction, and cuts the work into tasks.
// The cuts follow from the shape alone, so the bits do not depend on the number of threads.
#include "axes.hpp"

constexpr Size kTaskBytes = 256 << 10, kEnoughTasks = 256;
constexpr Size kMaxTileBytes = 16384;  // columns.cpp's kMaxWidth
constexpr Size kMinSplitRows = 512;    // keeps the partials below a sixty-fourth of the input

// fold.hpp's Axes.
static std::vector<Size> counted(const Axes& axes) {
  std::vector<Size> words = {(Size)axes.size()};
  for (const Axis& axis : axes)
    words.insert(words.end(), {axis.length, axis.stride, axis.out_stride});
  return words;
}

static void finish(const Reduction& job, Launch& launch, const Axis& fastest, Size tiles,
                   Size width, Size splits) {
  const Size grain = kTaskBytes / job.x.itemsize * splits / max(job.terms * width, 1);
  launch.macros.set("ADJACENT", fastest.stride == 1 || fastest.length <= 1);
  launch.fields.set("end", job.origin + job.x.span()).set("grain", max(grain, 1));
  job.finish(launch, splits > 1 ? tiles * splits * width : 0, 0);
}

static void plan_rows(const Reduction& job) {
  const Axes starts = after_first(job.reduced);
  const Size runs = count(starts), affordable = job.terms / (kTaskBytes / job.x.itemsize);
  const Size wanted = max(min(ceil_div(kEnoughTasks, job.outputs), affordable), 1);
  const Size groups = max(min(wanted, runs), 1), pieces = wanted / groups;
  Launch launch("rows.cpp");
  launch.fields.set("outputs", job.outputs).set_array("kept", counted(job.kept));
  launch.fields.set_struct("run", job.reduced[0]).set("runs", runs);
  launch.fields.set_array("starts", counted(starts.empty() ? Axes{kSingle} : starts));
  launch.fields.set("groups", groups).set("pieces", pieces);
  finish(job, launch, job.reduced[0], job.outputs, 1, groups * pieces);
}

static void plan_columns(const Reduction& job) {
  const Axis across = job.kept[0];
  const Size max_width = kMaxTileBytes / job.accumulator_bytes;
  const Size width = min(min(job.config.get("tile", max_width), max_width), across.length);
  Axes tiled = job.kept;
  tiled[0] = across.in_steps_of(width);
  const Size tiles = count(tiled), task_elements = kTaskBytes / job.x.itemsize;
  const Size affordable = min(job.terms * width / task_elements, job.terms / kMinSplitRows);
  const Size splits = max(min(ceil_div(kEnoughTasks, tiles), affordable), 1);
  Launch launch("columns.cpp");
  launch.fields.set("tiles", tiles).set_array("kept", counted(tiled));
  launch.fields.set_struct("across", across).set("width", width).set("rows", job.terms);
  launch.fields.set_array("reduced", counted(job.reduced)).set("splits", splits);
  finish(job, launch, across, tiles, width, splits);
}

static py::Object plan(PyObject* const* arguments) {
  const Reduction job(arguments);
  job.is_along_rows() ? plan_rows(job) : plan_columns(job);
  return py::share(job.launches);
}

EXPORT(plan)
