"""Resizing in every mode: from coordinates per element to one separable kernel over tables.

PyTorch's pull requests 51653 and 54500 replaced a loop per rank and mode with one N-dimensional
kernel over precomputed indices and weights, on the CPU. This lab takes the idea to the GPU.
"""

import math

from resizing.launches import thread_per_item
from resizing.problem import resizing_lab

import kernellab as kl

from . import cases
from .cpu_variants import add_cpu_variants
from .launches import (
    TAPS,
    axis_tables,
    can_unroll,
    gather,
    has_formula,
    has_short_bands,
    has_short_rows,
    has_tables,
    is_channels_last,
    scatter,
    tap_counts,
    warp_per_band,
)

PER_ELEMENT = kl.Kernel("cuda/per_element.cu", "gather")
PER_ELEMENT_SCATTER = kl.Kernel("cuda/per_element.cu", "scatter")
TABLES = kl.Kernel("cuda/tables.cu", "gather")
TABLES_SCATTER = kl.Kernel("cuda/tables.cu", "scatter")
SEPARABLE = kl.Kernel("cuda/separable.cu", "gather")
ROW_BANDS = kl.Kernel("cuda/row_bands.cu", "gather")
CHANNELS_LAST = kl.Kernel("cuda/channels_last.cu", "gather")

BLOCKS = {"block": [256, 512]}
BANDS = {"rows": [4, 8]}

forward = resizing_lab("interpolate", backward=False, **cases.FORWARD)
backward = resizing_lab("interpolate-backward", backward=True, **cases.BACKWARD)


@forward.variant(configs=BLOCKS, applies=has_formula)
@backward.variant(configs=BLOCKS, applies=has_formula)
def per_element(out, source, resize, *, block):
    defines = {"TAPS": TAPS[resize.mode]}
    if resize.backward:
        scatter(PER_ELEMENT_SCATTER, out, source, block=block, defines=defines)
    else:
        gather(PER_ELEMENT, out, source, defines=defines, **thread_per_item(out.size, block))


@backward.variant(configs=BLOCKS, applies=has_tables)
def atomic_scatter(out, grad, resize, *, block):
    scatter(TABLES_SCATTER, out, grad, *axis_tables(resize.forward()), block=block)


@forward.variant(configs=BLOCKS, applies=has_tables)
@backward.variant(configs=BLOCKS, applies=has_tables, name="gather_64_bit")
def tables_64_bit(out, source, resize, *, block):
    geometry = thread_per_item(out.size, block)
    gather(TABLES, out, source, *axis_tables(resize), defines={"INDEX": "long long"}, **geometry)


@forward.variant(configs=BLOCKS, applies=has_tables)
@backward.variant(configs=BLOCKS, applies=has_tables, name="gather")
def tables(out, source, resize, *, block):
    """The generic kernel. It also runs on channels-last data, to show what that costs."""
    gather(TABLES, out, source, *axis_tables(resize), **thread_per_item(out.size, block))


@forward.variant(configs={"warps": [4, 8]}, applies=has_short_rows)
@backward.variant(configs={"warps": [4, 8]}, applies=has_short_rows)
def separable(out, source, resize, *, warps):
    gather(SEPARABLE, out, source, *axis_tables(resize), **warp_per_band(out, source, warps))


@forward.variant(configs=BLOCKS, applies=is_channels_last)
@backward.variant(configs=BLOCKS, applies=is_channels_last)
def channels_last(out, source, resize, *, block=256, **defines):
    defines["PACK"] = math.gcd(out.shape[1], 16 // out.dtype.itemsize)
    geometry = thread_per_item(out.size // defines["PACK"], block)
    gather(CHANNELS_LAST, out, source, *axis_tables(resize), defines=defines, **geometry)


@forward.variant(configs=BANDS, applies=has_short_bands)
@backward.variant(configs=BANDS, applies=has_short_bands)
def row_bands(out, source, resize, *, rows=4, **defines):
    defines["ROWS"] = rows
    geometry = warp_per_band(out, source, warps=4, rows=rows)
    gather(ROW_BANDS, out, source, *axis_tables(resize), defines=defines, **geometry)


@forward.variant(applies=can_unroll)
@backward.variant(applies=can_unroll)
def unrolled_taps(out, source, resize):
    """The layout's last kernel, compiled for this resize's numbers of taps."""
    step = channels_last if resize.layout == "cl" else row_bands
    step(out, source, resize, **tap_counts(resize))


@forward.variant(configs={"block": [64, 128, 256]}, default={})
@backward.variant(configs={"block": [64, 128, 256]}, default={})
def shipped(out, source, resize, **config):
    """Wide accesses, and each load serves several target rows."""
    resize(source, out=out, config=config)


add_cpu_variants(forward)
add_cpu_variants(backward)
