// Plans `cat` on the CPU: rows of bytes if the inputs allow it, else each input by strides.
#include "join.hpp"

constexpr Size kCapacity = 128, kTileBytes = 2048, kBytesPerThread = 512 << 10;
constexpr Size kTransposedSide = 32;

// rows.cpp's Piece.
struct RowPiece {
  Size start, width, pitch;
};

static void plan_rows(const Job& job, const Join& join, Size tile_bytes) {
  const Size itemsize = join.out.itemsize, height = join.out.shape[0];
  std::vector<RowPiece> pieces;
  Size width = 0;
  for (const Piece& piece : join.pieces) {
    pieces.push_back(
        {piece.start * itemsize, piece.shape[1] * itemsize, piece.strides[0] * itemsize});
    width += pieces.back().width;
  }
  const Size tile_rows = max(tile_bytes / width, 1), tile_width = min(width, kBytesPerThread);
  const Size across = ceil_div(width, tile_width);
  Launch launch("rows.cpp");
  launch.macros.set("CAPACITY", kCapacity);
  launch.fields.set_array("pieces", pieces).set("piece_count", pieces.size());
  launch.fields.set("height", height).set("out_pitch", join.out.strides[0] * itemsize);
  launch.fields.set("tile_rows", tile_rows).set("tile_width", tile_width);
  launch.fields.set("tiles_across", across).set("tiles", across * ceil_div(height, tile_rows));
  launch.fields.set("tiles_per_thread", kBytesPerThread / (tile_rows * tile_width));
  join.add_to(job, launch);
}

static void plan_strided(const Job& job, const Join& alone, Size tile_bytes) {
  const Piece& piece = alone.pieces[0];
  Plane plane = alone.plane();
  const Size area = 8 * tile_bytes / max(piece.itemsize, alone.out.itemsize);
  const Size across = min(plane.across.length, is_transposed(plane) ? kTransposedSide : area);
  plane.tile_down = min(plane.down.length, area / across);
  plane.tile_across = min(plane.across.length, area / plane.tile_down);
  const Size written_bytes = plane.tile_across * plane.tile_down * alone.out.itemsize;
  Launch launch("strided.cpp");
  set_types(launch, piece, alone.out);
  launch.fields.set_struct("plane", plane).set("tiles", tile_count(plane));
  launch.fields.set("tiles_per_thread", kBytesPerThread / 4 / written_bytes);
  alone.add_to(job, launch);
}

static py::Object plan(PyObject* const* arguments) {
  const Job job(arguments);
  const Size tile_bytes = job.config.get("tile", kTileBytes);
  Join join(job);
  join.merge();
  join.pad(2);
  if (join.is_rows())
    join.in_batches(kCapacity, [&](const Join& batch) { plan_rows(job, batch, tile_bytes); });
  else join.in_batches(1, [&](const Join& alone) { plan_strided(job, alone, tile_bytes); });
  return py::share(job.launches);
}

EXPORT(plan)
