// Plans `cat` on the GPU: which inputs share a launch, and which kernel moves them.
#include "join.hpp"
#include "transposed.hpp"

// A launch costs by the size of its parameters, so kernels are built for these numbers of inputs.
constexpr Size kFew = 8, kSome = 128, kMany = 1024;
constexpr Size kMaxPieceParameterBytes = 31 << 10;
// 32-bit indices leave room for a last block that runs past the end.
constexpr Size kMaxNarrowIndex = (1ll << 31) - (1 << 20);
// A smaller input is better off sharing a launch with the others.
constexpr Size kMinTransposedSize = 1 << 20;
// On an H100, 16 KB tiles were fastest for large joins, and 2 KB for those that cannot fill the
// GPU.
constexpr Size kMinTileBytes = 2048, kTileBytes = 16384, kTilesPerMultiprocessor = 2;
// From so many inputs in a tile, twice and then four times the size was faster.
constexpr Size kSeveral = 4, kCrowded = 64;
// Inputs narrower than so many vectors on average were staged faster than gathered, by up to 5x,
// in joins that wrote 32 MB. In those that wrote 2 MB, most were slower.
constexpr Size kMinGatheredVectors = 12, kMinStagedVectorBytes = 8 << 20;

// How a launch of gather.cu or staged.cu finds its inputs.
struct Directory {
  Size index_bytes, capacity;
  std::vector<Size> starts = {0};  // of the pieces, laid end to end; then their end

  // The most inputs for one launch. Each takes an address, a start, a bucket and its kernel's own.
  static Size max_capacity(Size rank, Size index_bytes) {
    const Size own_bytes = max((rank + 1) * index_bytes, sizeof(Divisor));
    return min(kMany, power_below(kMaxPieceParameterBytes / (8 + index_bytes + 2 + own_bytes)));
  }

  Directory(const Join& join, Size bytes) : index_bytes(bytes) {
    const Size count = join.pieces.size();
    capacity = min(count <= kFew    ? kFew
                   : count <= kSome ? kSome
                                    : kMany,
                   max_capacity(join.out.rank, bytes));
    for (const Piece& piece : join.pieces) starts.push_back(starts.back() + join.length_of(piece));
  }

  Size end() const { return starts.back(); }

  void set_indices(Launch& launch, const char* name, const std::vector<Size>& values) const {
    if (index_bytes == 8) launch.fields.set_array(name, values);
    else launch.fields.set_array(name, std::vector<int>(values.begin(), values.end()));
  }

  // pieces.cuh's macros and parameters.
  void fill(Launch& launch) const {
    const int shift = bit_length((end() - 1) / capacity);
    std::vector<unsigned short> buckets;
    for (Size along = 0, piece = 0; capacity > kFew && along < end(); along += Size(1) << shift) {
      while (along >= starts[piece + 1]) ++piece;
      buckets.push_back(piece);
    }
    std::vector<Size> padded = starts;
    padded.resize(capacity + 1, end());
    launch.macros.set_text("INDEX", index_bytes == 8 ? "long long" : "int")
        .set("CAPACITY", capacity);
    launch.fields.set_array("buckets", buckets).set("bucket_shift", shift);
    set_indices(launch, "starts", padded);
  }
};

// How many elements at a time can be moved by aligned accesses, everywhere in every array.
static Size widest_run(Join& join) {
  if (!join.has_unit_strides()) return 1;
  Size run = kWidestAccessBytes;
  const auto divide = [&](Size count) { run = count ? min(run, count & -count) : run; };
  join.each_array([&](const Layout& array) {
    divide(kWidestAccessBytes / array.itemsize), divide(array.misalignment / array.itemsize);
    for (int axis = 0; axis < join.last(); ++axis) divide(array.strides[axis]);
  });
  for (const Piece& piece : join.pieces) {
    divide(piece.shape[join.last()]);
    if (join.axis == join.last()) divide(piece.start);
  }
  return run;
}

// Counts every length and stride in runs of `run` elements.
static void count_in_runs(Join& join, Size run) {
  const int last = join.last(), shift = bit_length(run) - 1;
  for (Piece& piece : join.pieces) piece.start >>= join.axis == last ? shift : 0;
  join.each_array([&](Layout& array) {
    array.shape[last] = (array.shape[last] + run - 1) >> shift;
    for (int axis = 0; axis < last; ++axis) array.strides[axis] >>= shift;
  });
}

// Whether the pieces are contiguous matrices that together fill one stretch of the output.
static bool is_dense_rows(const Join& join, Size width) {
  if (!join.is_rows() || width != join.end_of(join.pieces.back()) - join.pieces[0].start)
    return false;
  const auto has_no_gaps = [&](const Layout& array) { return array.strides[0] == array.shape[1]; };
  return join.out.shape[0] == 1 || (join.out.shape[1] == width && join.all_arrays(has_no_gaps));
}

// Gathering loses to staging where its accesses are narrow, and where one warp spans many inputs:
// lanes that read different parameters take turns.
static bool prefers_staging(const Join& join, Size width, Size run_bytes) {
  const Size pieces = join.pieces.size();
  return run_bytes < kWidestAccessBytes ||
         (pieces > kSeveral && width < kMinGatheredVectors * pieces &&
          join.out.shape[0] * width * run_bytes >= kMinStagedVectorBytes);
}

static void plan_gather(const Job& job, const Join& join, const Directory& directory, Size run) {
  struct Axis {  // gather.cu's
    Divisor length;
    Size out_stride;
  };
  const Layout &out = join.out, &source = join.pieces[0];
  std::vector<Axis> axes;
  Size count = 1;
  for (int axis = 0; axis < out.rank; ++axis) {
    axes.push_back({axis == join.axis ? directory.end() : out.shape[axis], out.strides[axis]});
    count *= axes.back().length.value;
  }
  std::vector<Size> pieces;
  for (unsigned at = 0; at < join.pieces.size(); ++at) {
    const Piece& piece = join.pieces[at];
    pieces.push_back((piece.start - directory.starts[at]) * out.strides[join.axis]);
    for (int axis = 0; axis < out.rank; ++axis) pieces.push_back(piece.strides[axis]);
  }
  // On an H100, one full-width load per thread matched a copy, and more were up to 1% slower.
  // Narrower loads need more in flight, and so do those that first search for their input.
  const bool is_full_width = run * max(source.itemsize, out.itemsize) == kWidestAccessBytes;
  const bool searches = is_full_width && directory.capacity > kFew;
  const Size block = job.config.get("block", searches ? 128 : 256);
  const Size unroll = job.config.get("unroll", searches ? 2 : is_full_width ? 1 : 4);

  Launch launch("gather.cu");
  launch.grid_x = ceil_div(count, block * unroll), launch.block_x = block;
  const Size lanes = set_types(launch, source, out, run);
  launch.macros.set("LANES", lanes).set("RANK", out.rank).set("UNROLL", unroll);
  launch.fields.set_array("axes", axes).set("joined_axis", join.axis).set("count", count);
  directory.set_indices(launch, "pieces", pieces);
  directory.fill(launch);
  join.add_to(job, launch);
}

static void plan_staged(const Job& job, const Join& join, const Directory& directory,
                        Size element_bytes) {
  const Size width = directory.end(), height = join.out.shape[0], pieces = join.pieces.size();
  const Size lanes = kWidestAccessBytes / element_bytes;
  // The more inputs a tile draws on, the larger it must be to take whole vectors from each.
  const Size crowd = min(pieces, ceil_div(kTileBytes / element_bytes * pieces, width));
  const Size growth = crowd >= kCrowded ? 4 : crowd >= kSeveral ? 2 : 1;
  const Size share =
      width * height * element_bytes / (kTilesPerMultiprocessor * job.multiprocessors);
  const Size largest = min(growth * kTileBytes, power_below(job.max_shared_bytes * 7 / 8));
  const Size tile_bytes =
      job.config.get("tile", min(max(power_below(share), kMinTileBytes), largest));
  const Size tile = tile_bytes / element_bytes;
  // Dealing single bytes is bound by arithmetic, not by memory: on an H100 it did best with every
  // thread on every input.
  const bool is_bytes = element_bytes == 1;
  const Size block = job.config.get("block", growth > 1 ? 128 * growth : is_bytes ? 128 : 256);
  const Size unroll = job.config.get("unroll", is_bytes ? 2 : 4);
  // A team covers what a tile takes from one input. With several inputs it has four rounds of loads
  // to do so, or about two if it is smaller than a warp: teams in one warp wait for each other.
  const Size touched = min(pieces, ceil_div(tile * pieces, width));
  const Size vectors = tile / lanes / touched;
  Size team = touched >= kSeveral ? max(vectors / 4, min((2 * vectors + 4) / 3, kWarp))
                                  : min(block / min(is_bytes ? 1 : 2, touched), vectors);
  team = min(job.config.get("team", max(team, 1)), block);
  std::vector<Divisor> widths;
  for (const Piece& piece : join.pieces) widths.push_back(piece.shape[1]);

  const Size offset = join.pieces[0].start,
             lead = (join.out.misalignment / element_bytes + offset) % lanes;
  Launch launch("staged.cu");
  launch.grid_x = ceil_div(lead + width * height, tile), launch.block_x = block;
  launch.shared = tile_bytes + tile_bytes / 128 * max(element_bytes, 4);
  launch.macros.set_text("ELEMENT", bits_type(element_bytes)).set("UNROLL", unroll);
  launch.fields.set_array("widths", widths).set("pieces", pieces).set("height", height);
  launch.fields.set_struct("out_width", Divisor(width)).set("out_offset", offset);
  launch.fields.set("tile_size", tile).set("team_shift", bit_length(team) - 1);
  directory.fill(launch);
  join.add_to(job, launch);
}

// Inputs of one dtype share a launch, as far as they fit in its parameters.
static void plan_together(const Job& job, Join& join) {
  join.merge();
  // Rows side by side are the common case. Other joins share few builds, by padding.
  join.pad(join.out.rank <= 2 && join.axis == join.last() ? 2 : ceil_div(join.out.rank, 4) * 4);
  const auto is_narrow = [](const Layout& array) { return array.span() <= kMaxNarrowIndex; };
  const Size index_bytes = join.all_arrays(is_narrow) ? job.config.get("index_bits", 32) / 8 : 8;
  join.in_batches(Directory::max_capacity(join.out.rank, index_bytes), [&](Join& batch) {
    const Size run = widest_run(batch), run_bytes = run * batch.out.itemsize;
    count_in_runs(batch, run);
    const Directory directory(batch, index_bytes);
    if (is_dense_rows(batch, directory.end()) &&
        job.config.get("staged", prefers_staging(batch, directory.end(), run_bytes)))
      plan_staged(job, batch, directory, run_bytes);
    else plan_gather(job, batch, directory, run);
  });
}

static py::Object plan(PyObject* const* arguments) {
  const Job job(arguments);
  Join rest(job);
  const Size asks_staged = job.config.get("staged", -1);
  rest.drop([&](const Piece& piece) {
    const bool is_wanted = asks_staged < 0 ? piece.size() >= kMinTransposedSize : asks_staged;
    return is_wanted && piece.strides[rest.last()] != 1 &&
           plan_transposed(job, Join(rest, &piece, 1));
  });
  while (!rest.pieces.empty()) {
    const Piece first = rest.pieces[0];
    Join others(rest, nullptr, 0);
    rest.drop([&](const Piece& piece) {
      return !piece.has_dtype_of(first) && (others.pieces.push_back(piece), true);
    });
    plan_together(job, rest);
    rest = others;
  }
  return py::share(job.launches);
}

EXPORT(plan)
