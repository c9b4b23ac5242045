"""Which arrays can be joined, and the shape, dtype and layout of the result."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from operator import attrgetter, itemgetter

import numpy as np

from kernellab.backends.dtypes import FLOATS, DType
from kernellab.backends.layout import Layout, Shape, channels_last_order, dense, is_channels_last

# An array of this shape joins any other, so that a result can be grown from nothing.
PLACEHOLDER = (0,)
FLOAT32: DType = np.dtype(np.float32)
_SHAPE, _DTYPE = attrgetter("shape"), attrgetter("dtype")


def result(inputs: Sequence[Layout], dim: int, out: Layout | None) -> Layout:
    # There may be thousands of inputs, so no loop over them is written in Python.
    shapes, dtypes = [*map(_SHAPE, inputs)], [*map(_DTYPE, inputs)]
    dtype = dtypes[0] if dtypes.count(dtypes[0]) == len(dtypes) else promote(set(dtypes))
    if out is not None:
        if _category(out.dtype) < _category(dtype):
            raise TypeError(f"the result is {dtype}, which cannot be written to {out.dtype} out")
        dtype = out.dtype
    joined, ranks = shapes, {*map(len, shapes)}
    if 1 in ranks and PLACEHOLDER in shapes:
        joined = [shape for shape in shapes if shape != PLACEHOLDER]
        ranks = {*map(len, joined)}
    if not joined:
        return dense(PLACEHOLDER, dtype)
    if 0 in ranks:
        raise ValueError(f"array {shapes.index(())} is a scalar, and has no axis to join along")
    model = joined[0]
    ndim = len(model)
    if not -ndim <= dim < ndim:
        raise IndexError(f"dim {dim} is out of range for arrays of {ndim} dimensions")
    dim %= ndim
    if len(ranks) > 1 or len({*map(_all_but(dim, ndim), joined)}) > 1:
        raise _mismatch(shapes, model, dim)
    shape = [*model]
    shape[dim] = sum(map(itemgetter(dim), joined))
    is_last = ndim in (4, 5) and all(map(_keeps_channels_last, inputs))
    return dense(shape, dtype, channels_last_order(ndim) if is_last else None)


@cache
def _all_but(dim: int, ndim: int) -> Callable[[Shape], object]:
    """What picks from a shape the lengths that must match."""
    return itemgetter(*[axis for axis in range(ndim) if axis != dim]) if ndim > 1 else len


def _mismatch(shapes: Sequence[Shape], model: Shape, dim: int) -> ValueError:
    def others(shape: Shape) -> object:
        return len(shape), shape[:dim], shape[dim + 1 :]

    odd = next(shape for shape in shapes if shape != PLACEHOLDER and others(shape) != others(model))
    return ValueError(
        f"shapes must match except along dim {dim}, but array {shapes.index(model)} is {model} "
        f"and array {shapes.index(odd)} is {odd}"
    )


def promote(dtypes: Collection[DType]) -> DType:
    """As in PyTorch, a float wins over an integer of any width."""
    floats = FLOATS.intersection(dtypes)
    if floats:
        widest = max(floats, key=lambda dtype: dtype.itemsize)
        return FLOAT32 if len(floats) > 1 and widest.itemsize == 2 else widest
    dtype = np.result_type(*dtypes)
    if dtype in FLOATS:
        raise TypeError("no integer dtype holds both uint64 and signed values; cast one of them")
    return dtype


def cast_route(source: DType, target: DType) -> DType:
    """The dtype that a cast passes through. PyTorch converts half types by way of float32."""
    has_half = any(dtype in FLOATS and dtype.itemsize == 2 for dtype in (source, target))
    return FLOAT32 if has_half and source != target else target


def _category(dtype: DType) -> int:
    return 2 if dtype in FLOATS else int(dtype.kind != "b")


def _keeps_channels_last(layout: Layout) -> bool:
    shape = layout.shape
    if len(shape) not in (4, 5) or 0 in shape:
        return False
    if shape[1] > 1 and (shape[-1] > 1 or max(shape[2:]) > 1):
        return is_channels_last(layout)
    # One channel or one pixel lies the same way in both layouts. Like PyTorch, take the strides of
    # the axes of length one as a sign of which was meant.
    channel, *spatial = map(abs, layout.strides[1:])
    reach = max(stride * length for stride, length in zip(spatial, shape[2:], strict=True))
    return 0 < channel <= min(spatial) and channel < reach
