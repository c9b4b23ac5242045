"""Compares a result with the truth, and says in words where they differ."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from kernellab.backends.dtypes import DType
from kernellab.backends.layout import HostArray

Mask = NDArray[np.bool_]

# Four roundings of a 16-bit result; for wider ones, room for a long sum in the same type.
_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-5, "float64": 1e-12}
_CHUNK_ELEMENTS = 8192
_SQUARABLE = (1e-150, 1e150)
finfo: Callable[[DType], Any] = ml_dtypes.finfo


class Comparison(NamedTuple):
    error: float
    """The largest, and if any element is bad, the largest among those."""
    bad: Mask
    worst: int = 0
    """The flat index of the bad element that has this error."""


@cache
def is_float(dtype: DType) -> bool:
    return dtype.name.startswith(("float", "bfloat"))


def is_inexact(dtype: DType) -> bool:
    return dtype.kind == "c" or is_float(dtype)


def is_numeric(dtype: DType) -> bool:
    """False for structs, text and dates."""
    return bool(np.can_cast(dtype, np.complex128, "same_kind"))


def default_tolerance(dtype: DType) -> float:
    """A float8 gets that of bfloat16, from which it is often rounded."""
    if not is_inexact(dtype):
        return 0.0
    return _TOLERANCES.get(finfo(dtype).dtype.name, _TOLERANCES["bfloat16"])


def as_comparable(array: HostArray) -> HostArray:
    """Floats as float64. Integers stay as they are, since float64 cannot hold them all."""
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    wide = np.complex128 if array.dtype.kind == "c" else np.float64
    return array.astype(wide, copy=False) if is_inexact(array.dtype) else array


def compare(
    got: HostArray, want: HostArray, tolerance: float, scale: Any = None, slack: Any = None
) -> Comparison:
    """An element is bad unless it is within `tolerance`, or is the truth rounded to its dtype.

    An error is relative to the true element or to `scale`, whichever is larger; or, if `scale` is
    an array, to its own element of that. The default is the truth's root mean square, so that an
    element which cancels to nearly zero can pass, and a result of zeros cannot. With `slack`, any
    number so near the truth may be the one that was rounded.
    """
    with np.errstate(all="ignore"):
        is_exact, none = not is_inexact(got.dtype), np.broadcast_to(np.False_, got.shape)
        if is_exact and np.array_equal(as_comparable(got), want):
            return Comparison(0.0, none)
        truth = want if is_inexact(want.dtype) else want.astype(np.float64)
        min_scale = 1.0 if is_exact else float(finfo(got.dtype).smallest_normal)
        is_per_element = isinstance(scale, np.ndarray)
        scale = np.fmax(rms(truth) if scale is None else scale, min_scale)
        is_quick = not (is_exact or is_per_element)
        if is_quick and (largest := _largest_error(got, truth, scale)) <= tolerance:
            return Comparison(largest, none)
        actual, size = as_comparable(got), scale if is_per_element else np.fmax(abs(truth), scale)
        if got.itemsize == 1 and not is_exact:  # A float8's steps are wider than any tolerance.
            slack = tolerance * size
        rounded = _rounded(want, got.dtype)
        passes = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        if slack is not None:
            low, high = (_rounded(truth + side * slack, got.dtype) for side in (-1, 1))
            passes |= (slack > 0) & (low <= actual) & (actual <= high)
        errors = abs(actual - truth) / size
        errors = np.where(np.isfinite(errors), errors, np.where(passes, 0, np.inf))
        bad = np.asarray(~(passes | (errors <= tolerance) if tolerance else passes))
        if not bad.any():
            return Comparison(float(errors.max(initial=0)), bad)
        worst = int(np.where(bad, errors, -1).argmax())
        return Comparison(float(errors.flat[worst]), bad, worst)


def _rounded(values: HostArray, dtype: DType) -> HostArray:
    if is_inexact(dtype):
        return as_comparable(values.astype(dtype))
    return np.rint(values) if is_inexact(values.dtype) else values


def _largest_error(got: HostArray, truth: HostArray, scale: float) -> float:
    """The largest error, or NaN. It works in pieces that fit the cache, since a GPU waits."""
    wide = np.result_type(truth, np.complex128 if got.dtype.kind == "c" else np.float64)
    chunks = np.nditer(
        (got, truth),
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=(wide, wide),
        buffersize=_CHUNK_ELEMENTS,
    )
    errors = (abs(chunk[0] - chunk[1]) / np.maximum(abs(chunk[1]), scale) for chunk in chunks)
    return float(np.max([0, *map(np.max, errors)]))


def rms(values: HostArray) -> float:
    """Root mean square of the finite values."""
    real = abs(values) if values.dtype.kind == "c" else values
    flat = np.ravel(real, "K").astype(np.float64, copy=False)
    root = float(np.sqrt(np.einsum("i,i", flat, flat) / max(flat.size, 1)))
    if _SQUARABLE[0] < root < _SQUARABLE[1]:
        return root
    finite = flat[np.isfinite(flat)]
    peak = float(np.abs(finite).max(initial=0))
    return peak * rms(finite / peak) if peak else 0.0


def describe_mismatch(got: HostArray, want: HostArray, found: Comparison) -> str:
    index = tuple(int(n) for n in np.unravel_index(found.worst, found.bad.shape))
    example = f"got {_number(as_comparable(got)[index])}, expected {_number(want[index])}"
    place = f"at {list(index)} " if index else ""
    return f"{locate(found.bad)} wrong; {place}{example}; error {found.error:.2g}"


def _number(value: Any) -> str:
    return str(value) if isinstance(value, np.integer) else f"{value:.8g}"


def locate(mask: Mask) -> str:
    """The marked elements as a subject with its verb, like "the last 3 columns were"."""
    count = int(np.count_nonzero(mask))
    if count == mask.size:
        return "the only element was" if count == 1 else f"all {count:,} elements were"
    axes = range(mask.ndim)
    hits = [np.flatnonzero(mask.any(tuple(set(axes) - {axis}))) for axis in axes]
    partial = [axis for axis in reversed(axes) if hits[axis].size < mask.shape[axis]]
    runs = [_run(hits[axis], mask.shape[axis], _noun(axis, mask.ndim)) for axis in partial]
    place = " of ".join(run for run in runs if run)
    if all(runs) and count == np.prod([hit.size for hit in hits]):
        return f"{place} {'was' if hits[partial[0]].size == 1 else 'were'}"
    flat = _run(np.flatnonzero(mask), mask.size, "element") or ""
    if flat.startswith("the "):
        return f"{flat} were"
    where = f", all in {place}," if place else ""
    return f"{count:,} of {mask.size:,} elements{where} were"


def _noun(axis: int, ndim: int) -> str:
    if ndim == 1:
        return "element"
    return {1: "column", 2: "row"}.get(ndim - axis, f"axis-{axis} slice")


def _run(indices: HostArray, length: int, noun: str) -> str | None:
    """Evenly spaced indices in words; else None."""
    first, last, count = int(indices[0]), int(indices[-1]), indices.size
    if count == 1:
        end = {0: "first", length - 1: "last"}.get(first)
        return f"the {end} {noun}" if end else f"{noun} {first}"
    step = int(indices[1]) - first
    if (np.diff(indices) != step).any():
        return None
    if step > 1:
        between = {2: "", 3: f", {first + step}"}.get(count, f", {first + step}, ...")
        return f"{noun}s {first}{between} and {last}"
    if first == 0 or last == length - 1:
        return f"the {'last' if first else 'first'} {count:,} {noun}s"
    return f"{noun}s {first} to {last}"
