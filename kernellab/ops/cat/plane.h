// One input cut into two-dimensional tiles, so that reads and writes both stay close together even
// when the input and the output run along different axes.
// The includer defines INLINE, which declares a function that its kernel can call.
#pragma once

struct Axis {
  long long length, source_stride, out_stride;
};

struct Plane {
  Axis across, down;  // the output's fastest axis, and the input's fastest of the others
  long long tile_across, tile_down, out_offset, other_count;
  Axis others[30];  // fastest first
};

struct Tile {
  long long source_offset, out_offset;
  int across, down;
};

// Takes one axis's coordinate off a tile's `number`. Gives the tile's length along that axis.
INLINE int advance(Tile& tile, long long& number, const Axis& axis, long long tile_length) {
  const long long count = (axis.length + tile_length - 1) / tile_length;
  const long long start = number % count * tile_length;
  number /= count;
  tile.source_offset += start * axis.source_stride;
  tile.out_offset += start * axis.out_stride;
  return axis.length - start < tile_length ? axis.length - start : tile_length;
}

INLINE void locate(Tile& tile, long long number, const Plane& plane) {
  tile.source_offset = 0;
  tile.out_offset = plane.out_offset;
  tile.across = advance(tile, number, plane.across, plane.tile_across);
  tile.down = advance(tile, number, plane.down, plane.tile_down);
  for (int axis = 0; axis < plane.other_count; ++axis) advance(tile, number, plane.others[axis], 1);
}
