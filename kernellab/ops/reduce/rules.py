"""Which arguments a reduction takes, and the shape and dtypes that follow from them."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernellab.backends.dtypes import FLOATS, DType, as_dtype
from kernellab.backends.layout import Layout, dense
from kernellab.ops.dispatch import whole_number


class Options(NamedTuple):
    name: str
    """"sum", "prod" or "mean"."""
    dims: tuple[int, ...]
    """As the caller gave them. None at all means every dim."""
    keepdim: bool
    dtype: DType | None


def parse(name: str, dim: Any, keepdim: Any, dtype: Any) -> Options:
    if dim is None:
        dims: tuple[int, ...] = ()
    elif type(dim) is int:
        dims = (dim,)
    elif isinstance(dim, (tuple, list, range)) or getattr(dim, "ndim", 0) > 0:
        dims = tuple([whole_number("dim", item) for item in dim])
    else:
        dims = (whole_number("dim", dim),)
    if keepdim not in (False, True):
        raise TypeError(f"keepdim must be True or False, not {keepdim!r}")
    fields = (name, dims, bool(keepdim), None if dtype is None else as_dtype(dtype))
    return tuple.__new__(Options, fields)  # Skips the constructor that is written in Python.


def reduced_mask(options: Options, ndim: int) -> int:
    """A number with a bit set for each dim that is reduced."""
    count, mask = ndim or 1, 0
    for dim in options.dims:
        if not -count <= dim < count:
            raise IndexError(
                f"{options.name}: dim {dim} is out of range for an array of {ndim} dimensions; "
                f"choose from {-count} to {count - 1}"
            )
        bit = 1 << dim % count
        if mask & bit:
            raise ValueError(f"{options.name}: dim {dim % count} is repeated in {options.dims}")
        mask |= bit
    return mask or (1 << ndim) - 1


def result(inputs: Sequence[Layout], options: Options, out: Layout | None) -> Layout:
    (x,) = inputs
    mask, shape = reduced_mask(options, len(x.shape)), []
    for length in x.shape:
        if not mask & 1:
            shape.append(length)
        elif options.keepdim:
            shape.append(1)
        mask >>= 1
    return dense(shape, _result_dtype(x.dtype, options, out))


def _result_dtype(given: DType, options: Options, out: Layout | None) -> DType:
    if options.dtype is not None:
        dtype = options.dtype
    elif out is not None:
        dtype = out.dtype
    else:
        dtype = given if given in FLOATS or options.name == "mean" else np.dtype(np.int64)
    if options.name == "mean" and dtype not in FLOATS:
        raise TypeError(f'mean cannot give {dtype}; pass a floating dtype, as in dtype="float32"')
    return dtype


@cache
def accumulator_dtype(dtype: DType) -> DType:
    """What partial results are kept in. Integers are unsigned, so that they wrap in C++ too."""
    if dtype in FLOATS:
        return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    return np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
