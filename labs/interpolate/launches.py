"""Which resizes each kernel can do, and how a resize becomes a kernel's arguments."""

import math

import numpy as np
from resizing.launches import thread_per_item

import kernellab as kl

ROUND_TOTALS = kl.Kernel("cuda/tables.cu", "round_totals")

TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "trilinear": 2, "bicubic": 4}
LENGTHS = ("batch", "channels", "depth", "height", "width")
STRIDES = ("batch_stride", "channel_stride", "depth_stride", "height_stride", "width_stride")
MAX_SHARED_COLUMNS = 2048
MAX_BAND_COLUMNS = 512


def has_tables(source, resize):
    """Whether this is a resize of floats that float32 weights and 32-bit indices can do."""
    largest = max(math.prod(resize.source_shape), math.prod(resize.target_shape))
    return source.dtype.name in ("float16", "bfloat16", "float32") and largest < 2**30


def has_formula(source, resize):
    is_simple = resize.mode in TAPS and not resize.antialias and not resize.align_corners
    return has_tables(source, resize) and is_simple


def has_short_rows(source, resize):
    fits = source.shape[-1] <= MAX_SHARED_COLUMNS
    return has_tables(source, resize) and resize.layout != "cl" and fits


def has_short_bands(source, resize):
    return has_short_rows(source, resize) and source.shape[-1] <= MAX_BAND_COLUMNS


def is_channels_last(source, resize):
    return has_tables(source, resize) and resize.layout == "cl"


def can_unroll(source, resize):
    return has_short_bands(source, resize) or is_channels_last(source, resize)


def volume(array):
    """An array's shape and strides as the kernels' `Volume`, which always has five axes."""
    missing = 5 - array.ndim
    steps = [stride // array.dtype.itemsize for stride in array.strides]
    lengths = (*array.shape[:2], *[1] * missing, *array.shape[2:])
    strides = (*steps[:2], *[0] * missing, *steps[2:])
    return dict(zip(LENGTHS + STRIDES, lengths + strides, strict=True))


def starts_of(resize, axis):
    return resize.table(axis)[0].astype(np.int32)


def weights_of(resize, axis):
    return resize.table(axis)[1].astype(np.float32)


def axis_tables(resize):
    """The kernels' `Table` for each of depth, height and width."""
    for axis in range(3):
        starts = kl.constant(starts_of, resize, axis)
        weights = kl.constant(weights_of, resize, axis)
        yield dict(starts=starts, weights=weights, taps=weights.shape[1])


def tap_counts(resize):
    """The defines that tell the compiler how many taps each axis has."""
    tables = (kl.constant(weights_of, resize, axis) for axis in range(3))
    return {f"{name}_TAPS": table.shape[1] for name, table in zip("ZYX", tables, strict=True)}


def warp_per_band(out, source, warps, rows=1):
    """A launch with a warp for each band of `rows` rows, which has shared memory to blend them."""
    height = out.shape[-2] if out.ndim > 3 else 1
    bands = out.size // (height * out.shape[-1]) * math.ceil(height / rows)
    shared = warps * rows * source.shape[-1] * 4
    return {"grid": math.ceil(bands / warps), "block": (32, warps), "shared": shared}


def gather(kernel, out, source, *arguments, defines=None, **geometry):
    """Launch a kernel in which each element of `out` has one owner."""
    defines = {"T": out.dtype, "INDEX": "int", **(defines or {})}
    kernel.launch(out, source, volume(out), volume(source), *arguments, defines=defines, **geometry)


def scatter(kernel, out, grad, *arguments, block, defines=None):
    """Launch a kernel that adds into float32 totals, since a half type would fail the check."""
    types = {"T": out.dtype, "INDEX": "int"}
    totals = kl.scratch(out.size, "float32", zeroed=True)
    arguments = (totals, grad, volume(out), volume(grad), *arguments)
    kernel.launch(*arguments, defines=types | (defines or {}), **thread_per_item(grad.size, block))
    ROUND_TOTALS.launch(out, totals, out.size, defines=types, **thread_per_item(out.size, block))
