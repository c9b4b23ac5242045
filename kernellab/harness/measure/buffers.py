"""A host array's whole base buffer on a back end, between two guard zones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kernellab.backends.base import Array
from kernellab.backends.layout import (
    WIDEST_ACCESS_BYTES,
    HostArray,
    Layout,
    alias,
    dense,
    host_address,
    host_layout,
)
from kernellab.harness.lab.random_arrays import TiledArray
from kernellab.harness.measure.memory import BYTE, HostMemory
from kernellab.harness.measure.nesting import map_arrays

GUARD_BYTES = 4096
_ALIGNMENT_BYTES = 256
POISON = 0xFF
"""In every float type these bytes are a NaN, and not the one that arithmetic makes."""


def base_of(array: Any) -> HostArray:
    """What all the views of one buffer have in common."""
    if isinstance(array, TiledArray):
        return array.tile
    while array.size and isinstance(array.base, np.ndarray):
        array = array.base
    return array  # type: ignore[no-any-return]


def layout_of(array: Any) -> Layout:
    return array.layout if isinstance(array, TiledArray) else host_layout(array)


def copy_buffers(value: Any, is_kept: Callable[[HostArray], bool] = lambda _: False) -> Any:
    """`value` over copies of its arrays' buffers, aligned as on a GPU. Views stay views."""
    copies: dict[int, HostArray] = {}

    def moved(array: Any) -> Any:
        if isinstance(array, TiledArray) or not array.size or is_kept(base := base_of(array)):
            return array
        low, contents = _bytes_of(base)
        if id(base) not in copies:
            room = np.empty(contents.size + 2 * _ALIGNMENT_BYTES, BYTE)
            start = -host_address(room) % _ALIGNMENT_BYTES + low % WIDEST_ACCESS_BYTES
            # Through a memoryview, so that the copy is the base and `room` is not.
            copies[id(base)] = np.asarray(room[start : start + contents.size].data)
            copies[id(base)][:] = contents
        offset = host_address(array) - low
        return np.ndarray(array.shape, array.dtype, copies[id(base)], offset, array.strides)

    return map_arrays(moved, value)


def _bytes_of(base: HostArray) -> tuple[int, HostArray]:
    """The lowest address of an array, and all the bytes from there to its highest."""
    low, high = byte_bounds(base) if base.size else (0, 0)
    return low, alias(low, dense((high - low,), BYTE), base)


class Buffer:
    """Memory between guard zones, which holds nothing in particular until loaded or poisoned."""

    def __init__(self, memory: HostMemory, array: Any, guard_bytes: int) -> None:
        self._memory = memory
        self._low, self._contents = _bytes_of(base_of(array))
        is_tiled = isinstance(array, TiledArray)
        nbytes = array.base_size * array.itemsize if is_tiled else self._contents.size
        self._start = guard_bytes + self._low % WIDEST_ACCESS_BYTES
        self._end = self._start + nbytes
        self.span = memory.allocate(self._end + guard_bytes)
        self.body = slice(self._start, self._end)
        self._pristine: Array | None = None

    def view(self, array: Any) -> Array:
        """`array`, which shares this buffer's base, with its offset and strides kept."""
        return self._memory.view(self.span, self._offset(array), layout_of(array))

    def load(self, twin: Any = None) -> None:
        """Fill it from its own array's base, or from that of a twin which is laid out alike."""
        self._memory.fill(self.span, POISON)
        contents = self._contents if twin is None else _bytes_of(base_of(twin))[1]
        self._memory.repeat(self.span[self.body], contents)

    def keep_copy(self) -> None:
        if self._pristine is None:
            self._pristine = self._memory.allocate(self.span.size)
        self._memory.copy(self._pristine, self.span)

    def restore(self) -> None:
        self._memory.copy(self.span, self._pristine)

    def poison(self, byte: int = POISON) -> None:
        self._memory.fill(self.span, byte)

    def clear_guards(self) -> None:
        """Gives the guard zones the usual poison, so that equal results have equal hashes."""
        for zone in (self.span[: self._start], self.span[self._end :]):
            if zone.size:
                self._memory.fill(zone, POISON)

    def loaded_bytes(self) -> HostArray:
        """What `load` leaves in the span."""
        expected = np.full(self.span.size, POISON, BYTE)
        if self._contents.size:
            expected[self.body] = np.resize(self._contents, self._end - self._start)
        return expected

    def within(self, span: HostArray, array: Any) -> HostArray:
        """The elements of `array` in a host copy of the span."""
        return np.ndarray(array.shape, array.dtype, span, self._offset(array), array.strides)

    def guard_changes(self, byte: int = POISON) -> HostArray:
        """Offsets of the bytes in the guard zones that no longer hold `byte`."""
        before, after = map(self._memory.read, (self.span[: self._start], self.span[self._end :]))
        return np.append(np.flatnonzero(before != byte), self._end + np.flatnonzero(after != byte))

    def describe_strays(self, changed: HostArray, array: Any) -> str:
        """`changed` are offsets of bytes in the span that belong to no element of `array`."""
        elements = np.unique((changed - self._offset(array)) // array.itemsize)
        low, high = layout_of(array).extent
        count = "1 element was" if elements.size == 1 else f"{elements.size:,} elements were"
        if elements[-1] >= high:
            return f"{count} written past its end, the furthest by {elements[-1] - high + 1:,}"
        if elements[0] < low:
            return f"{count} written before its start, the furthest by {low - elements[0]:,}"
        return f"{count} written in the gaps between its own, the first at offset {elements[0]:,}"

    def _offset(self, array: Any) -> int:
        if isinstance(array, TiledArray):
            return self._start + array.offset * array.itemsize
        return self._start + (host_address(array) - self._low if array.size else 0)
