"""Random inputs of any size. Large ones repeat a tile, so that gigabytes never wait on NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from kernellab.backends.dtypes import FLOATS, DType, as_dtype
from kernellab.backends.layout import HostArray, Layout, Shape, alias, dense, host_layout, place

# A prime, so that no row length or power of two lines up with the repeats.
TILE_ELEMENTS = 262_147
_MAX_UNTILED_ELEMENTS = 1 << 20
_NOWHERE = 1 << 20


def random_array(
    rng: np.random.Generator,
    shape: int | Sequence[int],
    dtype: Any,
    order: Sequence[int] | None = None,
) -> Any:
    """Standard normal floats, or integers over the dtype's whole range.

    `order` lists the axes from slowest to fastest. Up to 2**20 elements the result is a NumPy
    array. A larger one holds no memory until the harness fills it where the kernel runs; it can be
    sliced, transposed and reshaped, and `np.asarray` gives its values.
    """
    sizes = np.broadcast_shapes(shape)
    if order is not None and sorted(order) != list(range(len(sizes))):
        raise ValueError(f"order must list each of the {len(sizes)} axes once, not {order}")
    layout = dense(sizes, as_dtype(dtype), order)
    if layout.size > _MAX_UNTILED_ELEMENTS:
        return TiledArray(_draw(rng, TILE_ELEMENTS, layout.dtype), layout.size, 0, layout)
    return place(_draw(rng, layout.size, layout.dtype), layout)


def _draw(rng: np.random.Generator, count: int, dtype: DType) -> HostArray:
    if dtype == np.float64:
        return rng.standard_normal(count)
    if dtype in FLOATS:
        return rng.standard_normal(count, np.float32).astype(dtype, copy=False)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values: HostArray = rng.integers(low, high, count, dtype, endpoint=True)
    return values


class TiledArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A view, from element `offset`, of a buffer of `base_size` elements that repeats `tile`."""

    def __init__(self, tile: HostArray, base_size: int, offset: int, layout: Layout) -> None:
        self.tile, self.base_size, self.offset, self.layout = tile, base_size, offset, layout
        self.shape: Shape = layout.shape
        self.dtype = layout.dtype
        self.strides = layout.byte_strides
        self.ndim = len(layout.shape)
        self.size = math.prod(layout.shape)
        self.itemsize = layout.dtype.itemsize
        self.nbytes = self.size * self.itemsize

    def __repr__(self) -> str:
        return f"random_array(shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if not all(_is_basic(part) for part in parts):
            return np.asarray(self)[index]
        # With an Ellipsis NumPy returns a view even of one element, and so reads nothing.
        return self._like(self._alias()[parts if Ellipsis in parts else (*parts, Ellipsis)])

    def transpose(self, *axes: Any) -> TiledArray:
        return self._like(self._alias().transpose(*axes))

    def reshape(self, *shape: Any) -> Any:
        try:
            return self._like(self._alias().reshape(*shape, copy=False))
        except ValueError:
            return np.asarray(self).reshape(*shape)

    def sum(
        self, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, **rest: Any
    ) -> Any:
        """In float64 it takes milliseconds at any size, since the sums repeat as the tile does."""
        if rest or dtype is None or np.dtype(dtype) != np.float64:
            return np.asarray(self).sum(axis, dtype, keepdims=keepdims, **rest)
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        tile = self.tile.astype(np.float64)
        for summed in axes:
            tile = _sum_shifted(tile, self.shape[summed], self.layout.strides[summed])
        shape = tuple(1 if place in axes else n for place, n in enumerate(self.shape))
        layout = Layout(shape, self.layout.strides, tile.dtype)
        totals = TiledArray(tile, self.base_size, self.offset, layout)
        if not keepdims:
            totals = totals[tuple(0 if n in axes else slice(None) for n in range(self.ndim))]
        return totals if totals.size > _MAX_UNTILED_ELEMENTS else np.array(totals)[()]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a large random_array has no attribute {name!r}")
        if name == "T":
            return self.transpose()
        return getattr(self._alias() if name == "flags" else np.asarray(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> HostArray:
        layout = self.layout
        if layout.span <= 8 * self.size:
            tile = np.roll(self.tile, -(self.offset + layout.extent[0]))
            values = place(np.resize(tile, layout.span), layout)
        else:
            axes = np.indices(self.shape, sparse=True)
            steps = (axis * stride for axis, stride in zip(axes, layout.strides, strict=True))
            values = np.asarray(self.tile[sum(steps, self.offset) % self.tile.size])
        return values if dtype is None else values.astype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **rest: Any) -> Any:
        if any(isinstance(output, TiledArray) for output in rest.get("out", ())):
            raise TypeError("a large random_array cannot be changed in place; use np.asarray first")
        values = (np.asarray(value) if isinstance(value, TiledArray) else value for value in inputs)
        return getattr(ufunc, method)(*values, **rest)

    def _alias(self) -> HostArray:
        return alias(_NOWHERE + self.offset * self.itemsize, self.layout)

    def _like(self, view: HostArray) -> TiledArray:
        offset = (view.ctypes.data - _NOWHERE) // self.itemsize
        return TiledArray(self.tile, self.base_size, offset, host_layout(view))


def _sum_shifted(tile: HostArray, count: int, step: int) -> HostArray:
    """At each place, the sum of `count` elements that lie `step` apart in the repeated tile."""
    if count < 2:
        return tile * count
    pairs = _sum_shifted(tile + np.roll(tile, -step), count // 2, 2 * step)
    return pairs + np.roll(tile, -(count - 1) * step) if count % 2 else pairs


def _is_basic(part: Any) -> bool:
    is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
    return is_integer or isinstance(part, slice) or part is None or part is Ellipsis
