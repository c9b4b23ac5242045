"""The reductions in NumPy: cast each element, combine in 64 bits, round once."""

import math

import numpy as np

from kernellab.backends.dtypes import FLOATS, DType
from kernellab.backends.layout import HostArray
from kernellab.ops.reduce.rules import Options, reduced_mask


def reference(options: Options, out: HostArray, x: HostArray) -> None:
    mask = reduced_mask(options, x.ndim)
    dims = [dim for dim in range(x.ndim) if mask >> dim & 1]
    kept = [dim for dim in range(x.ndim) if dim not in dims]
    count = math.prod(x.shape[dim] for dim in dims)
    wide = np.float64 if out.dtype in FLOATS else np.uint64 if out.dtype != bool else np.bool_
    with np.errstate(all="ignore"):
        # NumPy sums pairwise only along a contiguous last axis.
        rows: HostArray = _cast(x, out.dtype).transpose(*kept, *dims).astype(wide, "C")
        rows = rows.reshape(out.size, count)
        combine = np.multiply if options.name == "prod" else np.add
        totals = combine.reduce(rows, axis=1, dtype=wide)
        if options.name == "mean":
            totals = totals / count
        out[...] = _cast(totals, out.dtype).reshape(out.shape)


def _cast(values: HostArray, dtype: DType) -> HostArray:
    """As arithmetic.h casts."""
    if dtype in FLOATS and dtype.itemsize == 2:
        values = values.astype(np.float32)
    elif values.dtype in FLOATS and dtype.kind in "iu":
        values = values.astype(np.float64)
        values = np.where(values >= 2.0**63, values - 2.0**64, values)
        values = np.where(np.abs(values) < 2.0**63, values, -(2.0**63)).astype(np.int64)
    return values.astype(dtype)
