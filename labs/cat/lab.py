"""Join channels-last arrays, from an element-by-element copy to one launch of wide accesses.

After PyTorch pull request 39448.
"""

import math

import kernellab as kl

from . import cases, problem
from .cpu_variants import add_cpu_variants
from .launches import (
    as_batch,
    as_rows,
    by_way_of_channels_first,
    has_odd_rows,
    has_one_layout,
    is_channels_last,
    launch_in_batches,
    per_join,
    strided_arguments,
)

STRIDED_COPY = kl.Kernel("cuda/strided_copy.cu", "strided_copy")
BLOCK_COPY = kl.Kernel("cuda/block_copy.cu", "block_copy")
BATCHED = kl.Kernel("cuda/batched.cu", "batched")
VECTOR_ACCESSES = kl.Kernel("cuda/vector_accesses.cu", "vector_accesses")
OUTPUT_ORDER = kl.Kernel("cuda/output_order.cu", "output_order")
SHARED_TILE = kl.Kernel("cuda/shared_tile.cu", "shared_tile")

lab = kl.Lab(
    "cat",
    inputs=problem.inputs,
    reference=problem.reference,
    outputs=problem.outputs,
    slices=problem.slices,
    tolerance=0,
    peers=problem.PEERS,
    checks=cases.CHECKS,
    workloads={"cuda": cases.GPU_WORKLOADS, "cpu": cases.CPU_WORKLOADS},
    headline={"cuda": cases.GPU_HEADLINE, "cpu": cases.CPU_HEADLINE},
    label=cases.label,
)


@lab.variant(configs={"block": [128, 512]})
@per_join
def strided_copy(out, arrays, dim, layout, *, block=256):
    for x, start, axes in strided_arguments(out, arrays, dim):
        launch = dict(grid=math.ceil(x.size / block), block=block, defines={"ELEMENT": x.dtype})
        STRIDED_COPY.launch(out, x, start, x.size, axes, **launch)


@lab.variant(applies=is_channels_last)
@per_join
def convert_and_join(out, arrays, dim, layout):
    by_way_of_channels_first(strided_copy, block_copy, out, arrays, dim)


@lab.variant(configs={"block": [128, 256, 512]}, applies=has_one_layout)
@per_join
def block_copy(out, arrays, dim, layout, *, block=256):
    rows, out_width, parts = as_rows(out, arrays, dim, layout)
    for x, start, width in parts:
        launch = dict(grid=math.ceil(x.size / block), block=block, defines={"ELEMENT": x.dtype})
        BLOCK_COPY.launch(out, x, rows, out_width, start, width, **launch)


@lab.variant(configs={"block": [128, 256], "per_thread": [2, 8]}, applies=has_one_layout)
@per_join
def batched(out, arrays, dim, layout, *, block, per_thread):
    launch_in_batches(BATCHED, out, arrays, dim, layout, block, per_thread)


@lab.variant(configs={"block": [128, 256], "per_thread": [8, 32]}, applies=has_one_layout)
@per_join
def vector_accesses(out, arrays, dim, layout, *, block, per_thread):
    launch_in_batches(VECTOR_ACCESSES, out, arrays, dim, layout, block, per_thread)


@lab.variant(configs={"block": [128, 256], "per_thread": [4, 16]}, applies=has_odd_rows)
@per_join
def output_order(out, arrays, dim, layout, *, block, per_thread):
    rows, out_width, parts = as_rows(out, arrays, dim, layout)
    launch = dict(grid=math.ceil(out.size / (block * per_thread)), block=block)
    defines = {"ELEMENT": out.dtype, "INPUTS": len(parts)}
    OUTPUT_ORDER.launch(out, rows, out_width, as_batch(parts), defines=defines, **launch)


@lab.variant(configs={"block": [128, 256], "tile": [8192, 16384]}, applies=has_odd_rows)
@per_join
def shared_tile(out, arrays, dim, layout, *, block, tile):
    rows, out_width, parts = as_rows(out, arrays, dim, layout)
    tile_rows = tile // (16 * out_width) * (16 // out.itemsize)
    launch = dict(grid=math.ceil(rows / tile_rows), block=block, shared=tile)
    launch["defines"] = {"ELEMENT": out.dtype, "INPUTS": len(parts)}
    SHARED_TILE.launch(out, rows, out_width, as_batch(parts), tile_rows, **launch)


@lab.variant(configs={"block": [128, 256], "unroll": [1, 4], "tile": [8192, 16384]}, default={})
@per_join
def shipped(out, arrays, dim, layout, **config):
    kl.cat(arrays, dim, config=config, out=out)


add_cpu_variants(lab)
