"""Resizing along one to three axes, and its gradient."""

import numbers
from collections.abc import Sequence
from typing import Any

from kernellab.backends.layout import HostArray, Shape
from kernellab.ops.dispatch import Config, Operator, apply, whole_number
from kernellab.ops.interpolate import rules, tables
from kernellab.ops.interpolate.cpu.plan import plan as plan_cpu
from kernellab.ops.interpolate.gpu.planning import plan as plan_gpu
from kernellab.ops.interpolate.reference import reference

INTERPOLATE = Operator("interpolate", rules.result, reference, {"cuda": plan_gpu, "cpp": plan_cpu})


def interpolate(
    x: Any,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    out: Any = None,
    backend: str | None = None,
    config: Config | None = None,
    stream: Any = None,
) -> Any:
    """Resize the spatial axes of an N, C, spatial... array, as PyTorch's `interpolate` does.

    `mode` is nearest, nearest-exact, linear, bilinear, trilinear, bicubic or area. The result is
    channels-last if `x` is.
    """
    options = parse(size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
    return apply(INTERPOLATE, (x,), options, out, backend, config, stream)


def interpolate_backward(
    grad: Any,
    input_shape: Sequence[int],
    *,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    out: Any = None,
    backend: str | None = None,
    config: Config | None = None,
    stream: Any = None,
) -> Any:
    """The gradient of `interpolate` for an input of `input_shape`: the same bits on every run.

    Pass the forward call's options. Its `size` is not needed, since `grad` has it.
    """
    if not _is_sequence(input_shape):
        raise TypeError(f"input_shape must be the input's whole shape, not {input_shape!r}")
    options = parse(
        None, scale_factor, mode, align_corners, recompute_scale_factor, antialias, input_shape
    )
    return apply(INTERPOLATE, (grad,), options, out, backend, config, stream)


def interpolation_table(
    input_length: int,
    output_length: int,
    mode: str = "nearest",
    align_corners: bool | None = None,
    antialias: bool = False,
    backward: bool = False,
) -> tuple[HostArray, HostArray]:
    """How `interpolate` with `size=` resizes one axis: `start` (int64) and `weights` (float64).

    Element d of the result is the sum over k of `weights[d, k] * source[start[d] + k]`, where
    every index is inside the source. With `backward`, the source is the gradient.
    """
    lengths = _lengths("a length", (input_length, output_length))
    rules.check_lengths("axis", lengths)
    kind = rules.filter_of(mode, None, align_corners, antialias)
    flags = (bool(align_corners), bool(antialias), bool(backward))
    start, weights = tables.table(rules.Axis(kind, lengths[0], lengths[1], None, *flags))
    return start, weights


def parse(
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    input_shape: Any = None,
) -> rules.Options:
    if size is not None and type(size) is not int:
        size = _lengths("size", size) if _is_sequence(size) else whole_number("size", size)
    if input_shape is not None:
        input_shape = _lengths("input_shape", input_shape)
    scales = _scales(scale_factor)
    fields = (size, scales, mode, align_corners, recompute_scale_factor, antialias, input_shape)
    # Twice as quick as the constructor that NamedTuple writes in Python.
    return tuple.__new__(rules.Options, fields)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) == 1


def _lengths(what: str, values: Any) -> Shape:
    return tuple([n if type(n) is int else whole_number(what, n) for n in values])


def _scales(value: Any) -> float | tuple[float, ...] | None:
    if value is None or type(value) is float:
        return value
    return tuple([_scale(scale) for scale in value]) if _is_sequence(value) else _scale(value)


def _scale(value: Any) -> float:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"scale_factor must be a number or one per axis, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError("scale_factor must be positive and finite") from None
