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
