"""`interpolate` for PyTorch models: differentiable, and deterministic in both directions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import handle_torch_function, has_torch_function_unary

from kernellab.backends.cuda.backend import backend_of
from kernellab.backends.dtypes import as_dtype
from kernellab.backends.layout import Layout, channels_last_order, dense
from kernellab.backends.placement import as_array
from kernellab.ops.dispatch import apply, plan_for, tensor_function
from kernellab.ops.interpolate import INTERPOLATE, parse, rules
from kernellab.torch.dispatcher import LIBRARY, Derivatives, define, is_watched

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """A drop-in for `torch.nn.functional.interpolate`, on CPU and CUDA tensors."""
    flags = (mode, align_corners, recompute_scale_factor, antialias)
    if not isinstance(input, Tensor):
        if has_torch_function_unary(input):  # A proxy of torch.fx.
            return handle_torch_function(interpolate, (input,), input, size, scale_factor, *flags)
        raise TypeError(f"input must be a tensor, not {type(input).__name__}; see kl.interpolate")
    if torch._C._is_any_autocast_enabled():
        input = _autocast(input, mode)
    if torch.compiler.is_compiling() or is_watched(input):
        return _dispatched(input, size, scale_factor, *flags, None)
    return _direct(input, parse(size, scale_factor, *flags))


def _autocast(x: Tensor, mode: str) -> Tensor:
    """PyTorch widens its upsampling on a GPU, and only three-dimensional pooling on a CPU."""
    is_area = mode.strip().lower() == "area"
    is_widened = not is_area if x.is_cuda else is_area and x.dim() == 5
    is_half = x.dtype in (torch.float16, torch.bfloat16)
    return x.float() if is_widened and is_half and torch.is_autocast_enabled(x.device.type) else x


def _direct(x: Tensor, options: rules.Options) -> Tensor:
    """Resize a plain tensor with no trip through the dispatcher."""
    if (x.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return _Resize.apply(x, options, _run)  # type: ignore[no-any-return, attr-defined]
    return _run(x, options)


def _plan_and_run(
    x: Tensor, options: rules.Options, described: tuple[bytes, int, int] | None
) -> Tensor:
    if described is None:  # It is on the CPU, or its memory cannot be read as it is.
        shape, strides, _, _ = _result([_layout(x)], options)
        out = x.new_empty_strided(shape, strides)
        _fill(out, x, options)
        return out
    key, device, stream = described
    (shape, strides, _, _), _, run = plan_for(
        _DROP_IN, backend_of(device), key, False, options, None
    )
    out = x.new_empty_strided(shape, strides)
    run(stream, out, x)
    return out


def _fill(out: Tensor, x: Tensor, options: rules.Options) -> None:
    # The back end is named for the host, so that a running lab cannot redirect the call.
    backend = None if x.is_cuda else "cpu"
    apply(INTERPOLATE, (as_array(x),), options, as_array(out), backend, None, None)


def _result(inputs: Sequence[Layout], options: rules.Options, _out: Layout | None = None) -> Layout:
    """The operator's result, in the layout that PyTorch would give it."""
    result, (shape, strides, dtype, _) = rules.result(inputs, options, None), inputs[0]
    is_last = _suggests_channels_last(shape, strides)
    if not is_last and result.strides[-1] == 1:
        return result
    return dense(result.shape, dtype, channels_last_order(len(shape)) if is_last else None)


def _first_run(x: Tensor, options: rules.Options) -> Tensor:
    """Replaces itself, so that an import builds no C++."""
    global _run
    run: Callable[[Tensor, rules.Options], Tensor] = tensor_function(_DROP_IN, _plan_and_run)
    _run = run
    return run(x, options)


_DROP_IN = replace(INTERPOLATE, result=_result)
_run: Callable[[Tensor, rules.Options], Tensor] = _first_run


def _suggests_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """PyTorch's rule, by which the strides of axes of length 1 count too, as in a 1×1 image."""
    if len(shape) not in _CHANNELS_LAST or strides[1] == 0 or strides[1] > strides[-1]:
        return False
    span = 0
    for axis in reversed(channels_last_order(len(shape))):
        if shape[axis] == 0 or strides[axis] < span or (axis == 0 and span == strides[1]):
            return False
        span = strides[axis] * shape[axis]
    return True


def _transposed(options: rules.Options, shape: Sequence[int]) -> rules.Options:
    """The gradient of the resize of an array of `shape`. Each direction is the other's gradient."""
    if options.input_shape is None:
        return tuple.__new__(rules.Options, (None, *options[1:-1], tuple(shape)))
    size = tuple(shape[2:]) if options.scale_factor is None else None
    return options._replace(size=size, input_shape=None)


class _Resize(Derivatives):
    @staticmethod
    def forward(ctx: Any, x: Tensor, options: rules.Options, run: Callable[..., Tensor]) -> Tensor:
        ctx.options, ctx.shape = options, x.shape
        return run(x, options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _resize(grad, _transposed(ctx.options, ctx.shape)), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return _resize(tangent, ctx.options)


def _resize(x: Tensor, options: rules.Options) -> Tensor:
    """Resize a derivative, which may be traced, batched or a subclass though its primal was not."""
    if torch.compiler.is_compiling() or is_watched(x):
        return _dispatched(x, *options)
    return _direct(x, options)


def _dispatched(x: Tensor, size: Any, scale_factor: Any, *rest: Any) -> Tensor:
    """Resize through the operator, which tracers keep whole. Lengths may be symbolic here."""
    rank = x.dim() - 2
    if size is not None:
        size = _per_axis(size, rank)
    if scale_factor is not None:
        scale_factor = [float(scale) for scale in _per_axis(scale_factor, rank)]
    return _OPERATOR(x, size, scale_factor, *rest)  # type: ignore[no-any-return]


def _per_axis(value: Any, rank: int) -> list[Any]:
    is_vector = isinstance(value, (Tensor, np.ndarray)) and value.ndim == 1
    return list(value) if is_vector or isinstance(value, (tuple, list, range)) else [value] * rank


def _compute(x: Tensor, *arguments: Any) -> Tensor:
    options = parse(*arguments)
    out = _empty_result(x, _result([_layout(x)], options).shape)
    _fill(out, x, options)
    return out


def _describe(x: Tensor, size: Any, scale_factor: Any, *rest: Any) -> Tensor:
    mode, align_corners, _, antialias, input_shape = rest
    if all(type(n) is int for n in (*x.shape, *x.stride(), *(size or ()), *(input_shape or ()))):
        return _empty_result(x, _result([_layout(x)], parse(size, scale_factor, *rest)).shape)
    # Checking a symbolic length would fix its value, so that is left to the real call.
    rules.filter_of(mode, x.dim() - 2, align_corners, antialias)
    if input_shape is not None:
        return _empty_result(x, input_shape)
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor, and not both")
    if size is None:
        pairs = zip(x.shape[2:], scale_factor, strict=True)
        size = [n * int(s) if s.is_integer() else torch.sym_int(n * s) for n, s in pairs]  # type: ignore[no-untyped-call]
    return _empty_result(x, (*x.shape[:2], *size))


def _layout(x: Tensor) -> Layout:
    return Layout(tuple(x.shape), x.stride(), as_dtype(x.dtype))


def _empty_result(x: Tensor, shape: Sequence[int]) -> Tensor:
    is_last = _suggests_channels_last(x.shape, x.stride())
    order = _CHANNELS_LAST[x.dim()] if is_last else torch.contiguous_format
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=order)


def _attach(result: Tensor, x: Tensor, *arguments: Any) -> Tensor:
    parts: list[Any] = [tuple(part) if type(part) is list else part for part in arguments]
    options = rules.Options(*parts)
    return _Resize.apply(x, options, lambda *_: result)  # type: ignore[no-any-return, attr-defined]


def _map(_: Any, dims: Any, x: Tensor, *arguments: Any) -> tuple[Tensor, int]:
    """The rule for `vmap`: the mapped axis joins the batch."""
    *arguments_before, input_shape = arguments
    x = x.movedim(dims[0], 0)
    if input_shape is not None:
        input_shape = (x.shape[0] * x.shape[1], *input_shape[1:])
    return _OPERATOR(x.flatten(0, 1), *arguments_before, input_shape).unflatten(0, x.shape[:2]), 0


_OPERATOR = define(
    "interpolate",
    "(Tensor x, SymInt[]? size, float[]? scale_factor, str mode, bool? align_corners, "
    "bool? recompute_scale_factor, bool antialias, SymInt[]? input_shape) -> Tensor",
    _compute,
    _describe,
    _attach,
)
torch.library.register_vmap(_OPERATOR, _map, lib=LIBRARY)
