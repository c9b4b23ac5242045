"""What `randperm` takes and gives, how it is checked, and who else computes it."""

import math

import numpy as np

MAX_Z_SCORE = 6
MAX_SAMPLES = 1 << 20


def inputs(rng, n, dtype="int64"):
    return n, int(rng.integers(2**63)), dtype


def reference(n, seed, dtype):
    return np.random.default_rng(seed).permutation(n).astype(dtype)


def outputs(n, seed, dtype):
    return np.empty(n, dtype)


def check(out, n, seed, dtype):
    """Say what is wrong with `out`. Any order is right that holds each number once, unpatterned."""
    if not 0 <= out.min().item() <= out.max().item() < n:
        return f"the values run from {out.min()} to {out.max()}, not from 0 to {n - 1}"
    values = out.astype(np.int64, copy=False)
    seen = np.zeros(n, bool)
    seen[values] = True
    if not seen.all() or (values != out).any():
        return f"{n - np.isin(np.arange(n), out).sum():,} of the numbers below {n:,} are missing"
    sample = values[:MAX_SAMPLES]
    rises = np.count_nonzero(sample[1:] > sample[:-1])
    if abs(rises - (sample.size - 1) / 2) > MAX_Z_SCORE * math.sqrt((sample.size + 1) / 12):
        return f"{rises:,} of the first {sample.size - 1:,} steps rise, where about half should"
    spread = values[:: n // MAX_SAMPLES + 1]
    trend = np.corrcoef(spread, np.arange(spread.size))[0, 1] if n > 1 else 0
    if abs(trend) > MAX_Z_SCORE / math.sqrt(spread.size):
        return f"values follow their positions, with a correlation of {trend:.3f}"
    return None


def torch_randperm(n, seed, dtype, device):
    import torch

    return lambda: torch.randperm(n, dtype=getattr(torch, dtype), device=device)


def cupy_permutation(n, seed, dtype):
    import cupy

    return lambda: cupy.random.permutation(n).astype(dtype, copy=False)


def numpy_permutation(n, seed, dtype):
    generator = np.random.default_rng(seed)
    return lambda: generator.permutation(n).astype(dtype, copy=False)


PEERS = {"torch": torch_randperm, "cupy": cupy_permutation, "numpy": numpy_permutation}
