// Plans transpose.cu and deinterleave.cu, for an input that runs along another axis than the
// output.
#pragma once
#include "join.hpp"

constexpr Size kSide = 64, kTransposeBlock = 256, kDeinterleaveBlock = 128;
// On an H100, accesses of 4 bytes were 8% faster than of 2, and wider ones gained no more.
constexpr Size kTransposeAccessBytes = 4;
// With a side shorter than this, most of a square tile's threads would be idle.
constexpr Size kMinSide = 12;
constexpr Size kMaxLoadsPerThread = 16;

// Every run across the output, and every plane of the input, starts at a multiple of this.
inline Size common_step(const Layout& out, const Piece& piece, const Plane& plane) {
  Size step = gcd(gcd(plane.across.length, plane.down.out_stride), plane.out_offset);
  step = gcd(step, gcd(piece.misalignment / piece.itemsize, out.misalignment / out.itemsize));
  for (int at = 0; at < plane.other_count; ++at)
    step = gcd(step, gcd(plane.others[at].source_stride, plane.others[at].out_stride));
  return step;
}

// For a join of one piece. False if it runs along the output, or neither kernel suits it.
inline bool plan_transposed(const Job& job, const Join& alone) {
  const Piece& piece = alone.pieces[0];
  Plane plane = alone.plane();
  const Axis across = plane.across, down = plane.down;
  if (!is_transposed(plane) || across.length < kMinSide) return false;
  const bool is_dense = down.source_stride == 1 && across.out_stride == 1;
  const bool is_square = down.length >= kMinSide;
  if (!is_square && !(is_dense && across.source_stride == down.length)) return false;

  const Size access_bytes = is_square ? kTransposeAccessBytes : kWidestAccessBytes;
  const Size max_lanes = max(access_bytes / max(piece.itemsize, alone.out.itemsize), 1);
  Size lanes = is_dense ? gcd(max_lanes, common_step(alone.out, piece, plane)) : 1;
  Launch launch(is_square ? "transpose.cu" : "deinterleave.cu");
  set_types(launch, piece, alone.out);
  if (is_square) {
    lanes = gcd(lanes, gcd(down.length, across.source_stride));
    plane.tile_across = plane.tile_down = kSide;
    launch.block_x = kTransposeBlock;
    launch.macros.set("SIDE", kSide).set("BLOCK", kTransposeBlock);
  } else {
    const Size steps = min(max_lanes / lanes, kMaxLoadsPerThread / down.length);
    plane.tile_across = kDeinterleaveBlock * steps * lanes, plane.tile_down = down.length;
    launch.block_x = kDeinterleaveBlock;
    launch.macros.set("CHANNELS", down.length).set("STEPS", steps);
  }
  launch.grid_x = tile_count(plane);
  launch.macros.set("LANES", lanes);
  launch.fields.set_struct("plane", plane);
  alone.add_to(job, launch);
  return true;
}
