"""What the last step adds: a tile to suit the shape, and rows that the copy engine can take."""

import math

import kernellab as kl

from .launches import has_aligned_rows, sizes, tiles_of

COPY_ROWS = kl.Kernel("cuda/copy_rows.cu", "copy_rows")

# A block's time for one tile, relative to the largest: tma_store at 4096^3 on an H100.
TILE_COSTS = {(128, 256): 1.0, (128, 128): 0.63, (64, 128): 0.38, (64, 64): 0.28}
STAGES = {(128, 256): 4, (128, 128): 6, (64, 128): 8, (64, 64): 8}


def best_tile(c):
    """Large tiles are the most efficient, but too few of them leave multiprocessors idle."""

    def cost(tile):
        waves = math.ceil(math.prod(tiles_of(c, *tile)) / kl.multiprocessors())
        return waves * TILE_COSTS[tile]

    return min(TILE_COSTS, key=cost)


def waits_for_l2(a, b):
    """Whether multicast repays its two blocks' keeping in step.

    On an H100 it loses 8% at 2048^3, ties at 4096^3, and gains from 1% at 8192^3. It gains 26% at
    3000 x 5000 x 2000, whose boxes' rows each lie across two lines of the cache.
    """
    return math.prod(sizes(a, b)) > 10**11 or b.strides[0] % 128 != 0


def padded_like(matrix):
    """Room for the matrix, in rows that are whole lines of 128 bytes."""
    rows, columns = matrix.shape
    return kl.scratch((rows, 64 * math.ceil(columns / 64)), matrix.dtype)


def with_aligned_rows(matrix):
    if has_aligned_rows(matrix):
        return matrix
    copy = padded_like(matrix)[:, : matrix.shape[1]]
    copy_rows(copy, matrix)
    return copy


def copy_rows(target, source):
    rows, columns = target.shape
    to_pitch, from_pitch = (matrix.strides[0] // matrix.itemsize for matrix in (target, source))
    grid = rows, math.ceil(columns / (8 * 128))
    COPY_ROWS.launch(target, to_pitch, source, from_pitch, columns, grid=grid, block=128)
