"""Which resizes each kernel can do, and how a resize becomes a kernel's arguments and grid."""

import math

import numpy as np

import kernellab as kl

FLOATS = ("float32", "float16")
MAX_GRID_Z = 65535
MAX_WIDTH = 8192


def both_directions(file):
    """A file's two kernels, by the value of `resize.backward`."""
    return {False: kl.Kernel(file, "forward"), True: kl.Kernel(file, "backward")}


def is_plain(source, resize):
    """Whether this is a nearest resize of contiguous floats that 32-bit indices can reach."""
    largest = max(math.prod(resize.source_shape), math.prod(resize.target_shape))
    is_nearest = resize.mode in ("nearest", "nearest-exact")
    fits_grid = max(*resize.axes[0], *resize.axes[1]) <= MAX_GRID_Z
    is_float = source.dtype.name in FLOATS
    return (
        resize.layout == "cf" and largest < 2**31 - 1024 and is_nearest and fits_grid and is_float
    )


def is_image(source, resize):
    return is_plain(source, resize) and len(resize.size) == 2


def has_wide_rows(source, resize):
    width = resize.size[-1]
    return (
        is_plain(source, resize) and width * source.dtype.itemsize % 16 == 0 and width <= MAX_WIDTH
    )


def axis_table(resize, axis):
    """Along one axis: each output's source or, backward, each input's first copy and the end."""
    sources, _ = resize.forward().table(axis)
    if resize.backward:
        sources = np.searchsorted(sources, np.arange(resize.axes[axis][0] + 1))
    return sources.astype(np.int32)


def kernel_arguments(out, source, resize, *, tables):
    extents = (dict(depth=d, height=h, width=w) for d, h, w in zip(*resize.axes, strict=True))
    coordinates = (
        [kl.constant(axis_table, resize, axis) for axis in range(3)]
        if tables
        else [0.5 * (resize.mode == "nearest-exact")]
    )
    return (out, source, math.prod(out.shape[:2]), *extents, *coordinates)


def launch(kernels, out, source, resize, *, tables=False, **geometry):
    arguments = kernel_arguments(out, source, resize, tables=tables)
    kernels[resize.backward].launch(*arguments, defines={"T": out.dtype}, **geometry)


def shaped(out, width, block, planes_per_thread):
    """A launch whose blocks are as wide as a row of `width` threads, and as tall as then fits."""
    depth, height = (1, 1, *out.shape[2:-1])[-2:]
    block_x = min(1 << (width - 1).bit_length(), block)
    block_y = min(block // block_x, height)
    planes = min(-(-math.prod(out.shape[:2]) // planes_per_thread), MAX_GRID_Z // depth)
    grid = (-(-width // block_x), -(-height // block_y), depth * planes)
    return {"grid": grid, "block": (block_x, block_y)}
