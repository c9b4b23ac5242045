"""Which sums each kernel can do, and the launches that several variants share."""

import math

import numpy as np

import kernellab as kl


def folded(x, dims):
    """The shape as (outer, length, inner), if `x` is contiguous float16 and `dims` are adjacent."""
    if x.dtype != np.float16 or dims != tuple(range(dims[0], dims[-1] + 1)):
        return None
    for axis, (length, stride) in enumerate(zip(x.shape, x.strides, strict=True)):
        if length > 1 and stride != x.itemsize * math.prod(x.shape[axis + 1 :]):
            return None
    parts = (x.shape[: dims[0]], x.shape[dims[0] : dims[-1] + 1], x.shape[dims[-1] + 1 :])
    return tuple(math.prod(part) for part in parts)


def can_fold(x, dims):
    return folded(x, dims) is not None


def has_long_rows(x, dims):
    shape = folded(x, dims)
    return shape is not None and shape[1] >= 256 and shape[2] == 1


def has_short_sums(x, dims):
    shape = folded(x, dims)
    return shape is not None and shape[1] <= 16384 and not has_long_rows(x, dims)


def has_columns(x, dims):
    shape = folded(x, dims)
    return has_short_sums(x, dims) and min(shape[1:]) >= 32


def has_wide_columns(x, dims):
    return has_columns(x, dims) and folded(x, dims)[2] % 8 == 0


def row_grid(out, x, block, blocks):
    """A grid of about `blocks` blocks in all, or fewer if the rows are too short to feed them."""
    rows, length = out.size, x.size // out.size
    return rows, max(min(blocks // rows, length // (16 * block)), 1)


def in_two_launches(first, second, out, x, block, blocks):
    """Sum the rows with `first`. Blocks cannot wait for each other, so `second` adds them up."""
    rows, splits = grid = row_grid(out, x, block, blocks)
    partials = kl.scratch(grid, np.float32) if splits > 1 else out
    first.launch(partials, x, x.size // rows, grid=grid, block=block, defines={"IN": x.dtype})
    if splits > 1:
        second.launch(out, partials, splits, grid=rows, block=block, defines={"IN": np.float32})


def down_columns(first, second, out, x, dims, *, block, splits, columns=1):
    """Sum each column in `splits` parts with `first`, whose threads own `columns` columns each.

    The parts' totals are the columns of a short array, which `second` adds up.
    """
    _, length, inner = folded(x, dims)
    splits = min(splits, length // 8)
    partials = kl.scratch((splits, out.size), np.float32)
    grid = (math.ceil(out.size / (block * columns)), splits)
    first.launch(partials, x, out.size, length, inner, grid=grid, block=block)
    grid = math.ceil(out.size / block)
    second.launch(out, partials, out.size, splits, out.size, grid=grid, block=block)
