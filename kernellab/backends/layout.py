"""Where an array's elements lie in memory, apart from which memory that is."""

import ctypes
import math
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernellab.backends.dtypes import DType

HostArray = NDArray[Any]
Shape = tuple[int, ...]

WIDEST_ACCESS_BYTES = 16
_OBJECT_HEADER_BYTES = object.__basicsize__
_word_at = ctypes.c_size_t.from_address
_LEAST_WASTED_BYTES = 4 << 20


class Layout(NamedTuple):
    """All that a launch plan may depend on. A tuple, because every call hashes one."""

    shape: Shape
    strides: Shape
    """In elements; they may be negative or zero."""
    dtype: DType
    misalignment: int = 0
    """Bytes by which the first element lies past a 16-byte boundary."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_strides(self) -> Shape:
        itemsize = self.dtype.itemsize
        return tuple([stride * itemsize for stride in self.strides])

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest element offset, and one past the highest. (0, 0) if there are no elements."""
        if 0 in self.shape:
            return 0, 0
        low, high = 0, 1
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high

    @property
    def span(self) -> int:
        """Elements from the lowest address to the highest, gaps included."""
        low, high = self.extent
        return high - low

    @property
    def is_sparse(self) -> bool:
        """Whether packing the elements is quicker than moving their whole span to or from a GPU."""
        gaps = self.span - self.size
        return gaps > 3 * self.size and gaps * self.dtype.itemsize > _LEAST_WASTED_BYTES

    @property
    def order(self) -> Shape:
        """The axes from the largest stride to the smallest."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))


def dense(shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> Layout:
    """A layout with no gaps. `order` lists the axes from slowest to fastest; the default is C's."""
    strides, stride = [0] * len(shape), 1
    for axis in range(len(shape) - 1, -1, -1) if order is None else reversed(order):
        strides[axis] = stride
        stride *= shape[axis] or 1
    return tuple.__new__(Layout, (tuple(shape), tuple(strides), dtype, 0))  # With no Python call.


def is_channels_last(layout: Layout) -> bool:
    """Whether a 4-D or 5-D array keeps the channels of a pixel closer than any two pixels."""
    shape, strides = layout.shape, layout.strides
    if len(shape) not in (4, 5) or shape[1] <= 1 or (strides[-1] == 1 and shape[-1] > 1):
        return False
    spatial = [abs(stride) for n, stride in zip(shape[2:], strides[2:], strict=True) if n > 1]
    return bool(spatial) and 0 < abs(strides[1]) < min(spatial)


def channels_last_order(ndim: int) -> Shape:
    return (0, *range(2, ndim), 1)


def host_address(array: HostArray) -> int:
    """`array.ctypes.data`, ten times as fast: NumPy's ABI puts it right after the object header."""
    return _word_at(id(array) + _OBJECT_HEADER_BYTES).value


def layout_at(address: int, shape: Shape, byte_strides: Shape, dtype: DType) -> Layout:
    itemsize = dtype.itemsize
    strides = tuple([stride // itemsize for stride in byte_strides])
    return Layout(shape, strides, dtype, address % WIDEST_ACCESS_BYTES)


def host_layout(array: HostArray) -> Layout:
    return layout_at(host_address(array), array.shape, array.strides, array.dtype)


def is_addressable(array: HostArray) -> bool:
    """Whether a kernel can reach it as it is: as whole, aligned, native-endian elements."""
    dtype = array.dtype
    return array.flags.aligned and dtype.isnative and not dtype.hasobject


@lru_cache(maxsize=1024)
def footprint(layout: Layout) -> tuple[int, Shape]:
    """The bytes that a dense array takes, and its strides in bytes."""
    return layout.size * layout.dtype.itemsize, layout.byte_strides


def host_bounds(array: HostArray) -> tuple[int, int]:
    """The lowest address, and one past the highest."""
    return np.lib.array_utils.byte_bounds(array) if array.size else (array.ctypes.data,) * 2


def place(memory: HostArray, layout: Layout) -> HostArray:
    """A view with `layout` of the bytes in `memory`, which start at its lowest address."""
    offset = -layout.extent[0] * layout.dtype.itemsize
    return np.ndarray(layout.shape, layout.dtype, memory, offset, layout.byte_strides)


def alias(address: int, layout: Layout, owner: object = None) -> HostArray:
    """A NumPy array at any address, which keeps `owner` alive.

    Over device memory it lends NumPy's view arithmetic, and its elements must not be read.
    """
    interface = {
        "version": 3,
        "shape": layout.shape,
        "strides": layout.byte_strides,
        "typestr": f"|V{layout.dtype.itemsize}",
        # NumPy refuses a null pointer even for an empty array.
        "data": (address or WIDEST_ACCESS_BYTES, False),
    }
    holder = SimpleNamespace(__array_interface__=interface, owner=owner)
    return np.asarray(holder).view(layout.dtype)
