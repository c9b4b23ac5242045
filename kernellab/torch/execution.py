"""Runs a lab's variant on tensors: on the current stream, in memory that PyTorch allocates."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from kernellab.backends.base import Backend
from kernellab.backends.cache import BoundedCache
from kernellab.backends.layout import WIDEST_ACCESS_BYTES, Layout
from kernellab.backends.placement import as_array
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.harness.commands.tune.lookup import tuned_config
from kernellab.harness.commands.tune.store import StorePath
from kernellab.harness.lab import Config, Lab, Variant
from kernellab.harness.lab.mistakes import LabError, blame
from kernellab.harness.lab.selection import Selection
from kernellab.torch.dispatcher import is_watched
from kernellab.torch.replay import Replay
from kernellab.torch.signature import Form, Signature, torch_dtype

_MAX_PLANS = 1024
_MAX_RECORDINGS = 4


@dataclass
class Plan:
    """How to serve every call with one set of shapes, strides, dtypes and numbers."""

    device: torch.device
    backend: Backend
    call: Callable[..., object]
    outputs: list[Form]
    scratch: list[tuple[Form, bool]] = field(default_factory=list)
    """Each temporary of the replay, and whether it starts as zeros."""
    replay: Replay | None = None
    draft: object = None
    """The last call's recording. A replay needs two alike, in case the variant keeps state."""
    recordings: int = 0


@dataclass(eq=False)
class Executor:
    lab: Lab
    signature: Signature
    selection: Selection
    store: StorePath
    takes_strides: bool
    host_backend: str

    def __post_init__(self) -> None:
        self._plans: BoundedCache[Plan] = BoundedCache(_MAX_PLANS)
        self._config = cache(self._find_config)

    def run(self, *inputs: Any) -> Any:
        """The operator's kernel: PyTorch has checked the arguments' types, and dealt with modes."""
        usable = tree_map_only(Tensor, self._usable, inputs) if self._needs_copy(inputs) else inputs
        key, addresses = _summary(usable)
        plan = self._plans.get(key) or self._plans.put(key, self._plan(usable))
        result = self._execute(plan, usable, addresses)
        for position in self.lab.inplace:
            if usable[position] is not inputs[position]:
                inputs[position].copy_(usable[position])
            torch.autograd.graph.increment_version(inputs[position])
        return result

    def run_again(self, inputs: Sequence[Any]) -> Any:
        """`run` for plain tensors like an earlier call's, and NotImplemented for any others."""
        key, addresses = _summary(inputs, is_watched)
        if key is None or (plan := self._plans.get(key)) is None:
            return NotImplemented
        result = self._execute(plan, inputs, addresses)
        for position in self.lab.inplace:
            torch.autograd.graph.increment_version(inputs[position])
        return result

    def refuse_tracking(self, inputs: Sequence[Any]) -> None:
        """For a lab that works in place, whose change autograd would not know of."""
        if is_tracked(inputs):
            raise RuntimeError(f"{self.lab.name} works in place: call it under torch.no_grad()")

    def _needs_copy(self, inputs: Sequence[Any]) -> bool:
        return not all(map(self._is_usable, tensors_in(inputs)))

    def _is_usable(self, x: Tensor) -> bool:
        is_plain = x.is_contiguous() and not x.data_ptr() % WIDEST_ACCESS_BYTES
        return (is_plain or self.takes_strides) and not x.is_neg()

    def _usable(self, x: Tensor) -> Tensor:
        return x if self._is_usable(x) else x.clone(memory_format=torch.contiguous_format)

    def _plan(self, inputs: Sequence[Any]) -> Plan:
        devices = {x.device for x in tensors_in(inputs)}
        if len(devices) > 1:
            places = " and ".join(sorted(map(str, devices)))
            raise ValueError(f"{self.lab.name} needs its tensors on one device, but got {places}")
        (device,) = devices
        arrays = tree_map_only(Tensor, as_array, self.signature.as_declared(inputs))
        first = as_array(tensors_in(inputs)[0])
        backend = getattr(first, "backend", None) or get_backend(self.host_backend)
        variant = self._choose_variant(backend.name, arrays)
        call = partial(variant.function, **self._config(variant.name, backend.name, device))
        return Plan(device, backend, call, self.signature.outputs(inputs))

    def _choose_variant(self, backend: str, arrays: Sequence[Any]) -> Variant:
        listed = self.selection.choose_variants(self.lab, backend)
        listed = [
            variant for variant in listed if self.selection.variants or not variant.inaccurate
        ]
        for variant in reversed(listed):
            with blame(variant.applies):
                if variant.applies is None or variant.applies(*arrays):
                    return variant
        wanted = " ".join(["variant", *self.selection.variants])
        if listed:
            raise LabError(f"no {wanted} of {self.lab.name} applies to these inputs")
        fix = '. Move the tensors to a GPU, or pass backend="emulator"' if backend == "cpu" else ""
        raise LabError(f"{self.lab.name} has no {wanted} for {backend}{fix}")

    def _find_config(self, name: str, backend: str, device: torch.device) -> Config:
        variant = self.lab.variants[name]
        default = next(iter(self.selection.choose_configs(variant)), None)
        if default is None:
            raise ValueError(f"{name} has no config entry {', '.join(self.selection.config)}")
        if (
            self.selection.config
            or not variant.space
            or variant.inaccurate
            or backend == "emulator"
        ):
            return default
        with torch.cuda.device(device if device.type == "cuda" else -1):
            return tuned_config(self.lab, name, backend=backend, store=self.store, default=default)

    def _execute(self, plan: Plan, inputs: Sequence[Any], addresses: list[int]) -> Any:
        if self.lab.inplace:
            self.refuse_tracking(inputs)
        device = plan.device
        outputs = [_empty(form, device) for form in plan.outputs]
        if plan.replay is None:
            self._call_variant(plan, outputs, inputs)
        else:
            scratch = [_temporary(*wanted, device) for wanted in plan.scratch]
            addresses += map(Tensor.data_ptr, outputs + scratch)
            plan.replay(torch._C._cuda_getCurrentRawStream(device.index), addresses)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _call_variant(self, plan: Plan, outputs: list[Tensor], inputs: Sequence[Any]) -> None:
        arrays: list[Any] = []
        scratch: list[tuple[Form, bool]] = []
        is_recorded = plan.backend.on_device and plan.recordings < _MAX_RECORDINGS

        def view(x: Tensor) -> Any:
            # An owner of its own tells a recording which argument this is, if two are one tensor.
            arrays.append(as_array(x.detach() if is_recorded else x))
            return arrays[-1]

        def allocate(layout: Layout, is_zeroed: bool = False) -> Any:
            scratch.append(((layout.shape, layout.strides, torch_dtype(layout.dtype)), is_zeroed))
            return view(_temporary(*scratch[-1], plan.device))

        arguments = [map_tensors(view, value) for value in self.signature.as_declared(inputs)]
        results = [view(output) for output in outputs]
        session = Session(plan.backend, None, allocate, partial(allocate, is_zeroed=True))
        if is_recorded:
            session.launches, session.trace = [], []
        with activate(session):
            plan.call(*results, *arguments)
        if is_recorded:
            stream = torch._C._cuda_getCurrentRawStream(plan.device.index)
            replay = Replay.of(session, stream, arrays)
            if replay is not None and (replay, scratch) == plan.draft:
                plan.scratch, plan.replay = scratch, replay
            plan.draft, plan.recordings = (replay, scratch), plan.recordings + 1


def tensors_in(inputs: Sequence[Any]) -> list[Tensor]:
    found = []
    for value in inputs:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def is_tracked(inputs: Sequence[Any]) -> bool:
    """Whether autograd records a call with these inputs."""
    return torch.is_grad_enabled() and True in [x.requires_grad for x in tensors_in(inputs)]


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, part) for part in value)
    return function(value) if isinstance(value, Tensor) else value


def _summary(
    inputs: Sequence[Any], is_refused: Callable[[Tensor], bool] | None = None
) -> tuple[Hashable, list[int]]:
    """All that a plan depends on, or None if a tensor is refused; and the tensors' addresses."""
    key: list[Hashable] = []
    addresses = []
    for x in inputs:
        if isinstance(x, Tensor):
            if is_refused and (is_refused(x) or x.is_neg() or x._is_zerotensor()):
                return None, []
            addresses.append(address := x.data_ptr())
            key += x.shape, x.stride(), x.dtype, x.get_device(), address % WIDEST_ACCESS_BYTES
        elif isinstance(x, (list, tuple)):
            inner, more = _summary(x, is_refused)
            if inner is None:
                return None, []
            key.append(inner)
            addresses += more
        else:
            key.append(repr(x))  # Unlike ==, it tells 1 from 1.0 and 0.0 from -0.0.
    return tuple(key), addresses


def _empty(form: Form, device: torch.device) -> Tensor:
    return torch.empty_strided(form[0], form[1], dtype=form[2], device=device)


def _temporary(form: Form, is_zeroed: bool, device: torch.device) -> Tensor:
    return _empty(form, device).zero_() if is_zeroed else _empty(form, device)
