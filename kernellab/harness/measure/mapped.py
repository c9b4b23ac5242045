"""Arrays of any size in next to no memory, which holds only the pages that are written.

A large random draw maps one small tile over and over, and large zeros are an untouched mapping.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from kernellab.backends.layout import HostArray, Layout, host_address, place
from kernellab.harness.lab import random_arrays
from kernellab.harness.measure.buffers import base_of

_TILE_ELEMENTS = 1 << 16
_MIN_MAPPED_ELEMENTS = 1 << 20
_MAX_EXACT_INTEGERS = 1 << 25
_MAX_MAPPINGS = 1024
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_PRIVATE = mmap.MAP_PRIVATE | _MAP_NORESERVE
# Where each method of a Generator takes its `size`.
_DRAWS = dict(standard_normal=0, random=0, exponential=1, normal=2, uniform=2, integers=2)
_LIKE: dict[object, int] = {np.empty_like: 0, np.zeros_like: 0, np.ones_like: 1}

_mmap = ctypes.CDLL(None).mmap
_mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_mmap.restype = ctypes.c_void_p


class _Mapped(np.ndarray[Any, Any]):
    """Casts and elementwise arithmetic work on its first tile alone."""

    def astype(self, dtype: Any, *rest: Any, **options: Any) -> Any:
        if _repeats([self], np.dtype(dtype)):
            return mapped(self.shape, _first(self, self.shape).astype(dtype))
        return np.asarray(self).astype(dtype, *rest, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *given: Any, **options: Any) -> Any:
        is_large = max(map(np.size, given)) > _MIN_MAPPED_ELEMENTS
        if is_large and method == "__call__" and not ufunc.signature and ufunc.nout == 1:
            shape, (out,) = np.broadcast_shapes(*map(np.shape, given)), options.get("out", [None])
            parts = [_first(part, shape) if np.ndim(part) else part for part in given]
            tile = ufunc(*parts, dtype=options.get("dtype"))
            if _repeats(given, tile.dtype) and out is None:
                return mapped(shape, tile)
            if _repeats(given, tile.dtype) and isinstance(out.base, mmap.mmap):
                return _repeat_over(out, tile.astype(out.dtype))
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        plain = (np.asarray(part) if isinstance(part, _Mapped) else part for part in given)
        return getattr(ufunc, method)(*plain, **options)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function in _LIKE and len(given) == 1 and options.keys() <= {"dtype"}:
            tile = np.full(1, _LIKE[function], options.get("dtype") or self.dtype)
            if self.flags.c_contiguous:
                return mapped(self.shape, tile)
        return super().__array_function__(function, types, given, options)


def _repeats(operands: Sequence[Any], result: np.dtype[Any]) -> bool:
    """Whether a tile may stand for the result. Integers may be indices, so it seldom does there."""
    large = [part for part in operands if np.size(part) > _MIN_MAPPED_ELEMENTS]
    is_plain = all(isinstance(part, _Mapped) and part.flags.c_contiguous for part in large)
    min_size = _MAX_EXACT_INTEGERS if result.kind in "biu" else _MIN_MAPPED_ELEMENTS
    return is_plain and any(part.size > min_size for part in large)


def _first(array: Any, shape: Sequence[int]) -> HostArray:
    return np.asarray(np.broadcast_to(np.asarray(array), shape).flat[:_TILE_ELEMENTS])


def mapped(shape: Any, tile: HostArray) -> Any:
    """An array that repeats `tile`, and can be written like any other."""
    shape = np.broadcast_shapes(shape)
    memory = mmap.mmap(-1, max(math.prod(shape) * tile.itemsize, 1), _PRIVATE | mmap.MAP_ANONYMOUS)
    array = _Mapped(shape, tile.dtype, memory)
    return _repeat_over(array, tile) if any(tile.tobytes()) else array


def _repeat_over(array: HostArray, tile: HostArray) -> HostArray:
    """`array` is the whole of a mapping, whose pages are replaced."""
    period = np.resize(tile, _TILE_ELEMENTS * (array.size // (_TILE_ELEMENTS * _MAX_MAPPINGS) + 1))
    access = mmap.PROT_READ | mmap.PROT_WRITE
    with tempfile.TemporaryFile() as file:
        period.view(np.uint8).tofile(file)
        for start in range(0, array.nbytes, period.nbytes):
            at, length = host_address(array) + start, min(period.nbytes, array.nbytes - start)
            if _mmap(at, length, access, _PRIVATE | _MAP_FIXED, file.fileno(), 0) != at:
                raise MemoryError("the system allows no more mappings")
    return array


def _mapping(make: Callable[..., Any], position: int, keyword: str) -> Callable[..., Any]:
    """`make`, which for a large size makes only a tile."""

    def lazily(*given: Any, **options: Any) -> Any:
        size = given[position] if len(given) > position else options.get(keyword)
        others = [*given[:position], *given[position + 1 :]]
        is_large = size is not None and np.prod(size, dtype=float) > _MIN_MAPPED_ELEMENTS
        has_arrays = any(
            isinstance(other, np.ndarray | list)
            for other in [*others, *options.values()]
            if other is not size
        )
        if not is_large or has_arrays or "order" in options:
            return make(*given, **options)
        if keyword in options:
            tile = make(*given, **options | {keyword: _TILE_ELEMENTS})
        else:
            tile = make(*given[:position], _TILE_ELEMENTS, *others[position:], **options)
        is_plain = tile.itemsize and not tile.dtype.hasobject
        return mapped(size, tile) if is_plain else make(*given, **options)

    return lazily


class MappingGenerator(np.random.Generator):
    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng.bit_generator)
        vars(self).update(
            {name: _mapping(getattr(rng, name), at, "size") for name, at in _DRAWS.items()}
        )


def mapping_large_arrays() -> contextlib.AbstractContextManager[None]:
    """In the body `np.empty` gives zeros, and it and its kin give mappings for large arrays."""
    makers = {name: _mapping(getattr(np, name), 0, "shape") for name in ("zeros", "ones", "full")}
    return _replaced(np, empty=makers["zeros"], **makers)


def mapping_random_arrays() -> contextlib.AbstractContextManager[None]:
    """In the body a large `random_array` is a mapping, and so can be cast and scaled."""

    def tiled(tile: HostArray, size: int, offset: int, layout: Layout) -> Any:
        return place(mapped(size, tile), layout).view(_Mapped)

    return _replaced(random_arrays, TiledArray=tiled)


@contextlib.contextmanager
def _replaced(module: ModuleType, **members: object) -> Iterator[None]:
    originals = {name: getattr(module, name) for name in members}
    vars(module).update(members)
    try:
        yield
    finally:
        vars(module).update(originals)


def is_mapped(array: HostArray) -> bool:
    return isinstance(base_of(array).base, mmap.mmap)
