"""A lab written in PyTorch, made to look like one written in NumPy, over the same memory.

PyTorch is never imported for a lab that does not use it.
"""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from kernellab.backends.layout import HostArray
from kernellab.harness.lab import Lab, Parameters
from kernellab.harness.measure.nesting import arrays_in, as_tuple, map_arrays

_FUNCTIONS = ("outputs", "check", "tolerance", "slices", "bytes", "flops")
# Below this, running the reference on the host is quicker than setting up for anywhere else.
_MIN_LARGE_ELEMENTS = 1 << 18


def seeded_inputs(lab: Lab, parameters: Parameters, seed: int) -> tuple[Any, ...]:
    """What `inputs` gives with its `rng` and PyTorch's generators seeded. Those are put back."""
    generators = _generators()
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed % 2**64)
        given = lab.inputs(np.random.default_rng(seed), **parameters)
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
    if len(_generators()) > len(generators):  # It imported PyTorch, or first used a GPU.
        return seeded_inputs(lab, parameters, seed)
    return as_tuple(given)


def _generators() -> list[Any]:
    torch = sys.modules.get("torch")
    return [torch.default_generator, *torch.cuda.default_generators] if torch else []


def holds_tensors(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and arrays_in(value, torch.Tensor))


def is_large(inputs: Any) -> bool:
    return sum(array.size for array in arrays_in(inputs)) >= _MIN_LARGE_ELEMENTS


def large_floats_on_meta() -> contextlib.AbstractContextManager[Any]:
    """In the body, large new tensors of floats get no memory. As arrays they are zeros."""
    if (torch := sys.modules.get("torch")) is None:
        return contextlib.nullcontext()

    def dispatch(_: Any, function: Any, types: Any, given: Any = (), options: Any = None) -> Any:
        options = options or {}
        if function in (torch.randn, torch.rand, torch.empty, torch.zeros, torch.ones):
            meta = function(*given, **options | {"device": "meta"})
            if meta.numel() > 4 * _MIN_LARGE_ELEMENTS and meta.is_floating_point():
                return meta
        return function(*given, **options)

    mode = type("Mode", (torch.overrides.TorchFunctionMode,), {"__torch_function__": dispatch})
    return mode()  # type: ignore[no-any-return]


def lacks_integers(value: Any) -> bool:
    """Whether a tensor with no values holds what may be indices."""
    found = arrays_in(value, sys.modules["torch"].Tensor) if holds_tensors(value) else []
    return any(tensor.is_meta and not tensor.is_floating_point() for tensor in found)


def to_arrays(value: Any) -> Any:
    """`value` with host arrays for its tensors. Views of one storage stay views of one buffer."""
    import torch

    buffers: dict[tuple[Any, int], HostArray] = {}

    def convert(tensor: Any) -> HostArray:
        tensor = tensor.detach().resolve_conj().resolve_neg()
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
        storage = tensor.untyped_storage()
        if not tensor.numel():
            return np.empty(tensor.shape, dtype)
        strides, offset = [n * dtype.itemsize for n in tensor.stride()], tensor.storage_offset()
        if tensor.is_meta:  # It has no values, and no address.
            whole = np.zeros(storage.nbytes(), np.uint8)
            return np.ndarray(tensor.shape, dtype, whole, offset * dtype.itemsize, strides)
        if (key := (tensor.device, storage.data_ptr())) not in buffers:
            raw = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
            buffers[key] = raw.cpu().numpy()
        return np.ndarray(tensor.shape, dtype, buffers[key], offset * dtype.itemsize, strides)

    return map_arrays(convert, value, torch.Tensor)


def to_tensors(value: Any, device: str = "cpu") -> Any:
    """`value` with tensors for its host arrays, which on the CPU share their memory."""
    import torch

    def convert(given: Any) -> Any:
        array = np.asarray(given)
        if not array.flags.writeable or min(array.strides, default=0) < 0:
            array = array.copy()
        # PyTorch does not know NumPy's bfloat16 and float8, so they travel as integers.
        carrier = array if array.dtype.isbuiltin == 1 else array.view(f"i{array.itemsize}")
        return torch.from_numpy(carrier).view(getattr(torch, array.dtype.name)).to(device)

    return map_arrays(convert, value)


def in_numpy(lab: Lab, *, on_gpu: bool) -> Lab:
    """A copy of the lab whose functions take and give arrays, and hand the user's own tensors."""
    twin = copy.copy(lab)
    for name in _FUNCTIONS:
        if callable(function := getattr(lab, name)):
            setattr(twin, name, _in_place_of(function, partial(_call, function, "cpu")))
    twin.reference = _in_place_of(lab.reference, partial(_reference, lab.reference, on_gpu))
    return twin


def meta_outputs(lab: Lab, inputs: Sequence[Any]) -> list[Any]:
    """Tensors like the lab's outputs, found with no arithmetic on PyTorch's meta device."""
    import torch

    def stand_in(like: Any) -> Any:
        return torch.empty_strided(like.shape, like.stride(), dtype=like.dtype)

    with torch.device("meta"):
        given = (lab.outputs or lab.reference)(*map_arrays(stand_in, tuple(inputs), torch.Tensor))
    results = to_tensors(list(as_tuple(given)))
    if lab.outputs is not None:
        return results  # type: ignore[no-any-return]
    return [result.new_empty(result.shape) for result in results[: len(results) - len(lab.inplace)]]


def quick_outputs(lab: Lab, inputs: Sequence[Any]) -> tuple[HostArray, ...] | None:
    """Arrays like a large case's outputs, unless the reference needs values or lies in NumPy."""
    import torch

    def like(array: Any) -> Any:
        strides = [stride // array.itemsize for stride in array.strides]
        dtype = getattr(torch, array.dtype.name)
        return torch.empty_strided(array.shape, strides, dtype=dtype, device="meta")

    with contextlib.suppress(Exception):
        return tuple(to_arrays(meta_outputs(lab, map_arrays(like, inputs))))
    return None


def _reference(reference: Callable[..., Any], on_gpu: bool, *inputs: Any) -> Any:
    import torch

    if on_gpu and is_large(inputs) and torch.cuda.is_available():
        # A reference that does not fit there, or is tied to the host, runs on the host.
        try:
            with contextlib.suppress(RuntimeError, TypeError), torch.device("cuda"):
                return _call(reference, "cuda", *inputs)
        finally:
            torch.cuda.empty_cache()
    return _call(reference, "cpu", *inputs)


def _call(function: Callable[..., Any], device: str, *arguments: Any) -> Any:
    given = function(*to_tensors(arguments, device))
    return to_arrays(list(given) if isinstance(given, GeneratorType) else given)


def _in_place_of(function: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, whose mistakes are reported at the definition of `function`."""
    if isinstance(function, FunctionType):
        call.__code__ = function.__code__
    return call
