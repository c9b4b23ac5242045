"""The same two algorithms in Triton, tuned by its own autotuner."""

import torch
import triton
import triton.language as tl

WARPS = [triton.Config({}, num_warps=warps) for warps in (4, 8, 16)]
PROGRAMS_PER_MULTIPROCESSOR = 2


@triton.autotune(WARPS, key=["dim"])
@triton.jit
def forward_kernel(out, x, weight, eps, dim, PADDED: tl.constexpr):
    columns = tl.arange(0, PADDED)
    inside, at = columns < dim, tl.program_id(0).to(tl.int64) * dim + columns
    row = tl.load(x + at, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / dim + eps)
    tl.store(out + at, row * scale * tl.load(weight + columns, inside, 0), inside)


@triton.autotune(WARPS, key=["dim"])
@triton.jit
def backward_kernel(dx, shares, grad, x, weight, eps, rows, dim, PADDED: tl.constexpr):
    columns = tl.arange(0, PADDED)
    inside = columns < dim
    weights = tl.load(weight + columns, inside, 0).to(tl.float32)
    share = tl.zeros([PADDED], tl.float32)
    for r in range(tl.program_id(0), rows, tl.num_programs(0)):
        at = r.to(tl.int64) * dim + columns
        row = tl.load(x + at, inside, 0).to(tl.float32)
        slopes = tl.load(grad + at, inside, 0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(row * row) / dim + eps)
        normed, weighted = row * scale, slopes * weights
        share += slopes * normed
        tl.store(dx + at, scale * (weighted - normed * tl.sum(weighted * normed) / dim), inside)
    tl.store(shares + tl.program_id(0) * dim + columns, share, inside)


def forward(x, weight, eps):
    out, dim = torch.empty_like(x), len(weight)
    forward_kernel[(x.numel() // dim,)](out, x, weight, eps, dim, triton.next_power_of_2(dim))
    return out


def backward(grad, x, weight, eps):
    dx, dim = torch.empty_like(x), len(weight)
    multiprocessors = torch.cuda.get_device_properties(x.device).multi_processor_count
    shares = x.new_empty(PROGRAMS_PER_MULTIPROCESSOR * multiprocessors, dim, dtype=torch.float32)
    arguments = (dx, shares, grad, x, weight, eps, x.numel() // dim, dim)
    backward_kernel[(len(shares),)](*arguments, triton.next_power_of_2(dim))
    return dx, shares.sum(0).to(weight.dtype)
