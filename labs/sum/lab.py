"""Sum float16 into float32, from casting the whole array first to casting on load.

After PyTorch pull request 14580.
"""

import math

import numpy as np

import kernellab as kl

from . import cases, problem
from .cpu_variants import add_cpu_variants
from .launches import (
    down_columns,
    folded,
    has_columns,
    has_long_rows,
    has_short_sums,
    has_wide_columns,
    in_two_launches,
    row_grid,
)

HALF_ACCUMULATOR = kl.Kernel("cuda/half_accumulator.cu", "half_accumulator<IN>")
CAST = kl.Kernel("cuda/cast_then_reduce.cu", "cast")
FUSED_CAST = kl.Kernel("cuda/fused_cast.cu", "fused_cast<IN>")
WARP_SHUFFLE = kl.Kernel("cuda/warp_shuffle.cu", "warp_shuffle<IN>")
VECTOR_LOADS = kl.Kernel("cuda/vector_loads.cu", "vector_loads")
SINGLE_LAUNCH = kl.Kernel("cuda/single_launch.cu", "single_launch")
THREAD_PER_OUTPUT = kl.Kernel("cuda/thread_per_output.cu", "thread_per_output")
SPLIT_COLUMNS = kl.Kernel("cuda/split_columns.cu", "split_columns<__half>")
ADD_SPLITS = kl.Kernel("cuda/split_columns.cu", "split_columns<float>")
WIDE_COLUMNS = kl.Kernel("cuda/wide_columns.cu", "wide_columns")

ROW_CONFIGS = {"block": [256, 128, 1024], "blocks": [1024, 4096]}
COLUMN_CONFIGS = {"block": [128, 256], "splits": [64, 16]}

lab = kl.Lab(
    "sum",
    inputs=problem.inputs,
    reference=problem.reference,
    outputs=problem.outputs,
    slices=problem.slices,
    tolerance=problem.tolerance,
    peers=problem.PEERS,
    checks=cases.CHECKS,
    workloads={"cuda": cases.GPU_WORKLOADS, "cpu": cases.CPU_WORKLOADS},
    headline={"cuda": cases.GPU_HEADLINE, "cpu": cases.CPU_HEADLINE},
    label=cases.label,
)


@lab.variant(configs=ROW_CONFIGS, applies=has_long_rows, inaccurate=True)
def half_accumulator(out, x, dims, *, block, blocks):
    in_two_launches(HALF_ACCUMULATOR, HALF_ACCUMULATOR, out, x, block, blocks)


@lab.variant(configs=ROW_CONFIGS, applies=has_long_rows)
def cast_then_reduce(out, x, dims, *, block, blocks):
    copy = kl.scratch(x.shape, np.float32)
    CAST.launch(copy, x, x.size, grid=math.ceil(x.size / (8 * block)), block=block)
    # With float32 in, that kernel has nothing left to cast.
    in_two_launches(FUSED_CAST, FUSED_CAST, out, copy, block, blocks)


@lab.variant(configs=ROW_CONFIGS, applies=has_long_rows)
def fused_cast(out, x, dims, *, block, blocks):
    in_two_launches(FUSED_CAST, FUSED_CAST, out, x, block, blocks)


@lab.variant(configs=ROW_CONFIGS, applies=has_long_rows)
def warp_shuffle(out, x, dims, *, block, blocks):
    in_two_launches(WARP_SHUFFLE, WARP_SHUFFLE, out, x, block, blocks)


@lab.variant(configs=ROW_CONFIGS, applies=has_long_rows)
def vector_loads(out, x, dims, *, block, blocks):
    in_two_launches(VECTOR_LOADS, WARP_SHUFFLE, out, x, block, blocks)


@lab.variant(configs=ROW_CONFIGS, applies=has_long_rows)
def single_launch(out, x, dims, *, block, blocks):
    grid = row_grid(out, x, block, blocks)
    partials = kl.scratch(grid, np.float32) if grid[1] > 1 else None
    SINGLE_LAUNCH.launch(out, x, x.size // out.size, partials, grid=grid, block=block)


@lab.variant(configs={"block": [256, 64]}, applies=has_short_sums)
def thread_per_output(out, x, dims, *, block):
    _, length, inner = folded(x, dims)
    grid = math.ceil(out.size / block)
    THREAD_PER_OUTPUT.launch(out, x, out.size, length, inner, grid=grid, block=block)


@lab.variant(configs=COLUMN_CONFIGS, applies=has_columns)
def split_columns(out, x, dims, **config):
    down_columns(SPLIT_COLUMNS, ADD_SPLITS, out, x, dims, **config)


@lab.variant(configs=COLUMN_CONFIGS, applies=has_wide_columns)
def wide_columns(out, x, dims, **config):
    down_columns(WIDE_COLUMNS, ADD_SPLITS, out, x, dims, columns=8, **config)


@lab.variant(configs={"block": [128, 256, 512, 1024]}, default={})
def shipped(out, x, dims, **config):
    kl.sum(x, dims, config=config, out=out)


add_cpu_variants(lab)
