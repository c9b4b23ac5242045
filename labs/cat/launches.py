"""Which joins each kernel can do, and how a join becomes a kernel's arguments."""

import functools
import itertools
import math

import kernellab as kl

from .problem import axis_order

MAX_BATCH_INPUTS = 8
MAX_TILE_WIDTH = 512


def per_join(function):
    """Make a variant, which gets all of a workload's joins, from a function of one join."""

    @functools.wraps(function)
    def variant(*arguments, **config):
        *outs, joins, dim, layout = arguments
        for out, arrays in zip(outs, joins, strict=True):
            function(out, arrays, dim, layout, **config)

    return variant


def has_one_layout(joins, dim, layout):
    return "+" not in layout


def is_channels_last(joins, dim, layout):
    return layout == "cl"


def has_odd_rows(joins, dim, layout):
    """Whether each join has a few inputs with short rows, which are not all whole vectors."""

    def is_odd(arrays):
        widths = [row_width(x, dim, layout) for x in arrays]
        is_small = len(arrays) <= MAX_BATCH_INPUTS and sum(widths) <= MAX_TILE_WIDTH
        fits_indices = 0 < sum(x.size for x in arrays) < 2**31
        return is_small and fits_indices and math.gcd(*widths) * arrays[0].itemsize % 16 != 0

    return has_one_layout(joins, dim, layout) and all(map(is_odd, joins))


def row_width(x, dim, layout):
    """The number of elements along `dim` and every axis that is faster in memory."""
    order = axis_order(layout, x.ndim)
    return math.prod(x.shape[axis] for axis in order[order.index(dim) :])


def with_starts(arrays, dim):
    """A (start, input) pair for each input that has elements. `start` counts along `dim`."""
    starts = itertools.accumulate((x.shape[dim] for x in arrays), initial=0)
    return [(start, x) for start, x in zip(starts, arrays, strict=False) if x.size]


def strided_arguments(out, arrays, dim):
    """For each input: itself, where it starts in `out`, and the kernels' `Axes`."""
    out_strides = [stride // out.itemsize for stride in out.strides]
    for start, x in with_starts(arrays, dim):
        in_strides = [stride // x.itemsize for stride in x.strides]
        fields = dict(lengths=x.shape, in_strides=in_strides, out_strides=out_strides)
        axes = {name: [*[1] * (5 - x.ndim), *values] for name, values in fields.items()}
        yield x, start * out_strides[dim], axes


def as_rows(out, arrays, dim, layout):
    """The join in memory order: the number of rows, their width, and each (input, start, width)."""
    out_width = row_width(out, dim, layout)
    inner = out_width // out.shape[dim]
    parts = [(x, start * inner, x.shape[dim] * inner) for start, x in with_starts(arrays, dim)]
    return out.size // out_width, out_width, parts


def by_way_of_channels_first(copy, join, out, arrays, dim):
    """Join channels-last arrays with two variants: `copy` changes layout, and `join` joins."""
    converted = [kl.scratch(x.shape, x.dtype) for x in arrays]
    for target, x in zip(converted, arrays, strict=True):
        copy(target, [[x]], dim, "cf")
    joined = kl.scratch(out.shape, out.dtype)
    join(joined, [converted], dim, "cf")
    copy(out, [[joined]], dim, "cl")


def as_batch(parts):
    """Up to eight (input, start, width) as the kernels' `Batch`."""
    inputs, starts, widths = zip(*parts, strict=True)
    return dict(inputs=list(inputs), starts=[*starts, starts[-1] + widths[-1]])


def launch_in_batches(kernel, out, arrays, dim, layout, block, per_thread):
    """Launch `kernel` once for every eight inputs, with a row of the grid for each."""
    rows, out_width, parts = as_rows(out, arrays, dim, layout)
    for first in range(0, len(parts), MAX_BATCH_INPUTS):
        batch = parts[first : first + MAX_BATCH_INPUTS]
        largest = max(x.size for x, _, _ in batch)
        grid = (math.ceil(largest / (block * per_thread)), len(batch))
        launch = dict(grid=grid, block=block, defines={"ELEMENT": out.dtype})
        kernel.launch(out, rows, out_width, as_batch(batch), **launch)
