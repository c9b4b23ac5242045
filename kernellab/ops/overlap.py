"""Refuses an `out` that shares memory with an input or with itself."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.layout import HostArray, Layout
from kernellab.backends.placement import AnyArray

# Exact overlap is NP-hard in general; past this much work the answer is taken to be yes.
_MAX_WORK: Any = 100_000


def check_disjoint(out: AnyArray, inputs: Sequence[AnyArray]) -> None:
    for array in inputs:
        try:
            overlaps = np.shares_memory(_viewed(out), _viewed(array), max_work=_MAX_WORK)
        except np.exceptions.TooHardError:
            overlaps = True
        if overlaps:
            raise ValueError("out overlaps an input in memory; pass a separate array")


def check_disjoint_on_device(out: DeviceArray, inputs: Sequence[DeviceArray]) -> None:
    """A quick `check_disjoint`, which looks closely only at inputs whose spans meet `out`'s."""
    out_low, out_high = _byte_extent(out._layout)
    for array in inputs:
        low, high = _byte_extent(array._layout)
        if out_low - high < array._pointer - out._pointer < out_high - low:
            check_disjoint(out, [array])


def check_distinct_elements(out: Layout) -> None:
    """Every slice, transpose and reshape passes; a broadcast or sliding window does not."""
    if out.size == 0:
        return
    covered = 1
    for axis in reversed(out.order):
        length, stride = out.shape[axis], abs(out.strides[axis])
        if length > 1 and stride < covered:
            raise ValueError(f"out's strides {out.byte_strides} make its elements overlap")
        covered += (length - 1) * stride


@lru_cache(maxsize=1024)
def _byte_extent(layout: Layout) -> tuple[int, int]:
    low, high = layout.extent
    return low * layout.dtype.itemsize, high * layout.dtype.itemsize


def _viewed(array: AnyArray) -> HostArray:
    return array._alias() if isinstance(array, DeviceArray) else array
