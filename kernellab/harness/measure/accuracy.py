"""Compares a result with the truth, and says in words where they differ."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from kernellab.backends.dtypes import BFLOAT16, DType
from kernellab.backends.layout import HostArray

Mask = NDArray[np.bool_]

# Four roundings of a 16-bit result; for wider ones, room for a long sum in the same type.
_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 2e-5, "float64": 1e-12}
_CHUNK_ELEMENTS = 8192
_SQUARABLE = (1e-150, 1e150)
_finfo: Callable[[DType], Any] = ml_dtypes.finfo


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc" or dtype == BFLOAT16


def default_tolerance(dtype: DType) -> float:
    return _TOLERANCES[_finfo(dtype).dtype.name] if is_inexact(dtype) else 0.0


def as_comparable(array: HostArray) -> HostArray:
    """Floats as float64. Integers stay as they are, since float64 cannot hold them all."""
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    wide = np.complex128 if array.dtype.kind == "c" else np.float64
    return array.astype(wide, copy=False) if is_inexact(array.dtype) else array


def compare(got: HostArray, want: HostArray, tolerance: float) -> tuple[float, Mask]:
    """The largest error, and which elements are neither within `tolerance` nor correctly rounded.

    An error is relative to the true element or to the result's root mean square, whichever is
    larger. So an element that cancels to nearly zero can pass, and a result of zeros cannot.
    """
    with np.errstate(all="ignore"):
        is_float = is_inexact(got.dtype)
        if not is_float and np.array_equal(as_comparable(got), want):
            return 0.0, np.broadcast_to(np.False_, got.shape)
        truth = want if is_inexact(want.dtype) else want.astype(np.float64)
        scale = max(_rms(truth), float(_finfo(got.dtype).smallest_normal) if is_float else 1.0)
        if is_float and (largest := _largest_error(got, truth, scale)) <= tolerance:
            return largest, np.broadcast_to(np.False_, got.shape)
        actual = as_comparable(got)
        if is_float:
            exact = actual == as_comparable(want.astype(got.dtype))
        else:
            exact = actual == (np.rint(want) if is_inexact(want.dtype) else want)
        errors = _errors(actual, truth, scale)
        # Infinities that agree are no error, and NaN is never a match.
        errors = np.where(np.isfinite(errors), errors, np.where(exact, 0, np.inf))
        passes = exact | (errors <= tolerance) if tolerance else exact
        return float(errors.max(initial=0)), np.asarray(~passes)


def _errors(actual: HostArray, truth: HostArray, scale: float) -> Any:
    return np.abs(actual - truth) / np.maximum(np.abs(truth), scale)


def _largest_error(got: HostArray, truth: HostArray, scale: float) -> float:
    """NaN if any is. In pieces that fit the cache, since a benchmark's GPU waits for this."""
    wide = np.result_type(truth, np.complex128 if got.dtype.kind == "c" else np.float64)
    chunks = np.nditer(
        (got, truth),
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=(wide, wide),
        buffersize=_CHUNK_ELEMENTS,
    )
    return float(np.max([0, *(_errors(chunk[0], chunk[1], scale).max() for chunk in chunks)]))


def _rms(values: HostArray) -> float:
    """Root mean square of the finite values."""
    flat = np.abs(values).ravel() if values.dtype.kind == "c" else values.ravel("K")
    rms = float(np.sqrt(np.einsum("i,i", flat, flat) / max(flat.size, 1)))
    if _SQUARABLE[0] < rms < _SQUARABLE[1]:
        return rms
    finite = flat[np.isfinite(flat)]
    peak = float(np.abs(finite).max(initial=0))
    return peak * _rms(finite / peak) if peak else 0.0


def describe_mismatch(got: HostArray, want: HostArray, bad: Mask) -> str:
    first = tuple(int(n) for n in np.unravel_index(bad.argmax(), bad.shape))
    actual, expected = as_comparable(got)[first], want[first]
    example = f"got {_number(actual)}, expected {_number(expected)}"
    if np.isnan(expected):
        example += " (NaN never matches: choose inputs whose result is a number)"
    return f"{locate(bad)} wrong; " + (f"at {list(first)} {example}" if first else example)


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
    return (
        f"{count:,} of {mask.size:,} elements" + (f", all in {place}," if place else "") + " were"
    )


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
