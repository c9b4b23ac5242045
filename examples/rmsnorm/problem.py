"""What the forward and the backward lab share."""

import math

import torch

CHECKS = [
    dict(shape=shape, dtype=dtype)
    for shape in [(1, 3), (5, 33), (2, 3, 1000)]
    for dtype in (torch.bfloat16, torch.float32)
]
WORKLOADS = [dict(shape=(4096, 4096), dtype=torch.bfloat16)]


def inputs(rng, shape, dtype):
    return torch.randn(shape, dtype=dtype), torch.randn(shape[-1], dtype=dtype), 1e-6


def row_macros(x, block):
    """For rows.cuh: the widest access that divides a row, and how many each thread makes."""
    width = math.gcd(x.shape[-1], 16 // x.itemsize)
    return {"T": x.dtype, "WIDTH": width, "PACKS": -(-x.shape[-1] // (width * block))}
