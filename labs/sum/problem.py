"""What a sum takes and gives, how it is checked, and who else computes it."""

import math

import numpy as np

import kernellab as kl

MAX_CHECKED_OUTPUTS = 1 << 16


def inputs(rng, shape, dim=None, dtype="float16", fill=None, order=None, skip=0):
    """An array and the dims to sum. `order` lists the axes from slowest to fastest in memory.

    `skip` drops the start of the last axis, which misaligns the rows.
    """
    x = kl.random_array(rng, (*shape[:-1], shape[-1] + skip), dtype, order)[..., skip:]
    if fill is not None:
        x[...] = fill
    dims = range(len(shape)) if dim is None else np.atleast_1d(dim).tolist()
    return x, tuple(dims)


def reference(x, dims):
    return x.sum(dims, np.float64)


def outputs(x, dims):
    return np.empty([n for axis, n in enumerate(x.shape) if axis not in dims], np.float32)


def slices(rng, x, dims):
    """Parts of a large sum to check. Each output needs a whole row, so rows are added up here."""
    totals = x.sum(dims, np.float64, keepdims=True)
    if totals.size <= 16 * MAX_CHECKED_OUTPUTS:
        yield (totals, dims), ...
        return
    axis = next(axis for axis in range(x.ndim) if axis not in dims)
    length = x.shape[axis]
    count = max(MAX_CHECKED_OUTPUTS * length // totals.size, 1)
    for start in (0, int(rng.integers(length - count + 1)), length - count):
        part = slice(start, start + count)
        yield (totals[(slice(None),) * axis + (part,)], dims), part


def tolerance(x, dims):
    """The default tolerance, widened for a lone sum of random signs that is near zero by luck.

    Errors are relative to the result, so such a sum is judged as one of the usual size, sqrt(n).
    """
    if outputs(x, dims).size != 1:
        return None
    total = abs(x.sum(dims, np.float64).item())
    return 2e-5 * max(math.sqrt(x.size) / total, 1) if total else None


def torch_sum(x, dims):
    import torch

    return lambda: torch.sum(x, dims, dtype=torch.float32)


def array_sum(x, dims):
    return lambda: x.sum(dims, np.float32)


PEERS = {"torch": torch_sum, "cupy": array_sum, "numpy": array_sum}
