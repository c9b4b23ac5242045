"""What every operator does around its kernels: place the arrays, check `out`, cache the plan."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernellab.backends.base import Backend, Stream
from kernellab.backends.cache import BoundedCache
from kernellab.backends.cuda.array import DeviceArray, join_streams, release_streams
from kernellab.backends.cuda.backend import backend_of
from kernellab.backends.cuda.interop import stream_handle
from kernellab.backends.dtypes import SUPPORTED, as_dtype
from kernellab.backends.layout import Layout, dense, host_layout, is_addressable
from kernellab.backends.placement import AnyArray, as_array, choose_backend, where
from kernellab.ops.native.arrays import HOST, reader
from kernellab.ops.overlap import check_disjoint, check_disjoint_on_device, check_distinct_elements

MAX_DIMS = 32

Config = Mapping[str, Any]


@dataclass(slots=True)
class Plan:
    run: Callable[..., None]
    """Called as `run(stream, out, *inputs, *extras)`. A `Launch` fits."""
    held_bytes: int = 0
    """Of the tables that it keeps, so that the cache can bound them."""


@dataclass(frozen=True, eq=False)
class Operator:
    """`options` is the operator's own hashable summary of its arguments."""

    name: str
    result: Callable[[Sequence[Layout], Any, Layout | None], Layout]
    """`result(inputs, options, out)` refuses bad arguments, and gives the result's dense layout.
    If the operator lets `out` choose the dtype, that layout has it."""
    reference: Callable[..., None]
    """`reference(options, out, *inputs, *extras)` fills `out` with NumPy."""
    planners: Mapping[str, Callable[[Backend, Layout, Sequence[Layout], Any, Config], Plan]]
    """By language, "cuda" or "cpp": `planner(backend, out, inputs, options, config)`.
    It is not called for a result with no elements."""


# The result's layout, what makes the result, and what fills it.
Planned = tuple[Layout, Callable[[Stream], Any], Callable[..., None]]

_plans: BoundedCache[Planned] = BoundedCache(1024, 256 << 20)
_met: set[int] = set()
"""The hashes of the keys of plans that were made lately."""
_MAX_MET = 8192


def apply(
    op: Operator,
    inputs: Sequence[Any],
    options: Hashable,
    out: Any,
    backend_name: str | None,
    config: Config | None,
    stream: Any,
    extras: tuple[Any, ...] = (),
) -> Any:
    """Run `op`. `extras`, such as a seed, reach the plan with each call and do not shape it."""
    described = None
    if stream is None and backend_name != "reference":
        described = reader.describe(inputs, out)
    if described is None:
        return _apply_to_views(op, inputs, options, out, backend_name, config, stream, extras)
    # The usual calls, on NumPy arrays or on CUDA tensors, which take less time than their dispatch.
    key, device, handle = described
    if device == HOST:
        backend = choose_backend(backend_name, (), "cpu")
        is_in_place = not backend.on_device
    else:
        backend = backend_of(device)
        is_in_place = backend_name is None or backend_name == "cuda"
    if not is_in_place:
        return _apply_to_views(op, inputs, options, out, backend_name, config, stream, extras)
    _, make, run = plan_for(op, backend, key, out is not None, options, config)
    if out is None:
        out = make(handle)
    elif device != HOST:
        _announce_write(out)
    run(handle, out, *inputs, *extras)
    return out


def _apply_to_views(
    op: Operator,
    inputs: Sequence[Any],
    options: Hashable,
    out: Any,
    backend_name: str | None,
    config: Config | None,
    stream: Any,
    extras: tuple[Any, ...],
) -> Any:
    """`apply` for any library's arrays, on any stream."""
    arrays: list[Any] = [x if type(x) is DeviceArray else as_array(x) for x in inputs]
    target: Any = None
    if out is not None:
        target = _as_target(out)
        arrays.append(target)
    backend: Any = choose_backend(backend_name, arrays, "cpu")
    layouts = [x._layout for x in arrays if type(x) is DeviceArray and x.backend is backend]
    if len(layouts) < len(arrays) or not backend.on_device:
        if layouts:
            raise _devices_differ(op, arrays, target)
        result = _apply_on_host(op, arrays, target, backend, options, config, stream, extras)
        return result if out is None else out
    _, make, run = plan_for(op, backend, tuple(layouts), out is not None, options, config)
    handle, others = join_streams(arrays, None if stream is None else stream_handle(stream))
    if out is None:
        target = out = make(handle)
    else:
        del arrays[-1]
        check_disjoint_on_device(target, arrays)
    run(handle, target, *arrays, *extras)
    if others:
        release_streams(backend, handle, others)
    return out


def _apply_on_host(
    op: Operator,
    arrays: Sequence[Any],
    target: Any,
    backend: Backend,
    options: Hashable,
    config: Config | None,
    stream: Any,
    extras: tuple[Any, ...],
) -> Any:
    if stream is not None and not backend.on_device:
        raise ValueError(f"stream= is for the cuda back end, but this call runs on {backend.name}")
    inputs = arrays if target is None else arrays[:-1]
    if target is not None:
        check_disjoint(target, inputs)
    inputs = [_reachable(array, backend) for array in inputs]
    layouts = [host_layout(array) for array in inputs]
    # A result bound for the host, or for memory that kernels cannot address, is made whole first.
    is_direct = target is not None and not backend.on_device and is_addressable(target)
    if is_direct:
        layouts.append(host_layout(target))
    elif target is not None:
        check_distinct_elements(host_layout(target))
        native = target.dtype.newbyteorder("=")
        layouts.append(dense(target.shape, native, host_layout(target).order))
    _, make, run = plan_for(op, backend, tuple(layouts), target is not None, options, config)
    result = target if is_direct else make(0)
    if backend.on_device:
        run(stream_handle(stream) or 0, result, *map(backend.upload, inputs), *extras)
        result = result.get()
    else:
        run(0, result, *inputs, *extras)
    if target is not None and not is_direct:
        target[...] = result
    return result


def plan_for(
    op: Operator,
    backend: Backend,
    arrays: bytes | tuple[Layout, ...],
    has_out: bool,
    options: Hashable,
    config: Config | None,
) -> Planned:
    """`arrays` are their layouts, or the key from `reader.describe`. That of `out` comes last."""
    key = (op, backend, arrays, has_out, options, None if config is None else _freeze(config))
    known = _plans.get(key)
    if known is not None:
        return known
    if isinstance(arrays, bytes):
        layouts: Sequence[Layout] = reader.layouts(arrays)
    else:
        layouts = arrays
        for shape, _, dtype, _ in layouts:
            if dtype not in SUPPORTED:
                as_dtype(dtype)
            if len(shape) > MAX_DIMS:
                raise ValueError(f"{op.name} takes up to {MAX_DIMS} dimensions, not {len(shape)}")
    inputs, out = (layouts[:-1], layouts[-1]) if has_out else (layouts, None)
    layout = op.result(inputs, options, out)
    nbytes = math.prod(layout.shape) * layout.dtype.itemsize
    if out is None and nbytes > backend.memory_bytes:
        raise MemoryError(
            f"{op.name}'s result, {layout.shape} of {layout.dtype}, would take {nbytes:,} bytes; "
            f"the {backend.name} back end has {backend.memory_bytes:,} in all"
        )
    if out is not None:
        if out.shape != layout.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has {layout.shape}")
        if out.dtype != layout.dtype:
            raise TypeError(f"out is {out.dtype}, but the result is {layout.dtype}")
        check_distinct_elements(out)
        layout = out
    if not nbytes:
        plan = Plan(lambda *_: None)
    elif backend.name == "reference":
        plan = Plan(lambda _stream, *arrays: op.reference(options, *arrays))
    else:
        plan = op.planners[backend.language](backend, layout, inputs, options, config or {})
    planned = (layout, backend.maker(layout), plan.run)
    # Keeping a GPU's plan costs a third as much as making it, so one that is met once is not kept.
    if backend.on_device and not plan.held_bytes and (mark := hash(key)) not in _met:
        if len(_met) >= _MAX_MET:
            _met.clear()
        _met.add(mark)
        return planned
    # A key is no small thing when an operator has thousands of inputs.
    return _plans.put(key, planned, plan.held_bytes + 512 * len(layouts))


def tensor_function(op: Operator, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """A function of one tensor and the options, whose result PyTorch allocates.

    With a plan at hand it runs no Python, which is slow to share between the two cores that run a
    model's forward and backward passes. Without, it calls `otherwise(x, options, described)`.
    """
    return partial(reader.repeat, _plans.get, backend_of, op, otherwise)


def settings(config: Config, choices: Mapping[str, Sequence[int]]) -> dict[str, int]:
    """The entries of a user's `config`, with lower-case names, each checked against `choices`."""
    checked = {}
    for given, value in config.items():
        name = str(given).lower()
        if name not in choices:
            raise ValueError(f"unknown config entry {given!r}; choose from {', '.join(choices)}")
        allowed = choices[name]
        if isinstance(value, float | bool) or value not in allowed:
            shown = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else allowed
            raise ValueError(f"config {name} is {value!r}; choose from {shown}")
        checked[name] = int(value)
    return checked


def whole_number(what: str, value: Any) -> int:
    """`value` as an int. Floats and bools are refused, as NumPy refuses them for a size."""
    if type(value) is int:
        return value
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be a whole number, not {value!r}")
    return operator.index(value)


def _freeze(config: Config) -> Hashable:
    if type(config) is not dict and not isinstance(config, Mapping):
        raise TypeError(f"config must be a dict of launch settings, not {config!r}")
    if not config:
        return None
    # By repr, since 64 and 64.0 are one key to a dict, and only the first is a valid setting.
    return tuple([(name, repr(value)) for name, value in config.items()])


def _as_target(out: Any) -> Any:
    target: Any = as_array(out)
    is_on_device = type(target) is DeviceArray
    if hasattr(out, "requires_grad"):
        if target._owner is not out if is_on_device else out.is_neg():
            raise ValueError("out is a lazily negated view, which cannot be written in place")
        _announce_write(out)
    elif not is_on_device and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    elif not (target._writeable if is_on_device else target.flags.writeable):
        raise ValueError("out is read-only")
    return target


def _announce_write(tensor: Any) -> None:
    """Autograd does not see a kernel's write, so it must be told not to trust what was there."""
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError("out requires grad; use kernellab.torch, or write under no_grad()")
    torch.autograd.graph.increment_version(tensor)


def _reachable(array: Any, backend: Backend) -> Any:
    """`array`, or a copy if kernels cannot address it or its gaps would be sent to a GPU."""
    if is_addressable(array) and not (backend.on_device and host_layout(array).is_sparse):
        return array
    return array.astype(array.dtype.newbyteorder("="), "K")


def _devices_differ(op: Operator, arrays: Sequence[AnyArray], target: AnyArray | None) -> Exception:
    first = where(arrays[0])
    odd = next(array for array in arrays if where(array) != first)
    role = "out" if odd is target else "another input"
    return ValueError(f"{op.name}: the input is on {first}, but {role} is on {where(odd)}")
