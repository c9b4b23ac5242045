"""Runs a lab's variant on tensors: on the current stream, in memory that PyTorch allocates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.guards import _empty_strided_cuda  # type: ignore[attr-defined]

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
from kernellab.torch.arguments import is_lazy, is_tracked, join, key_of, split
from kernellab.torch.replay import Replay, Step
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
    replay: list[Step] | None = None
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
        self.plans: BoundedCache[Plan] = BoundedCache(_MAX_PLANS)
        self._forms: BoundedCache[list[Form]] = BoundedCache(_MAX_PLANS)
        self._config = cache(self._find_config)

    def run(self, *inputs: Any) -> Any:
        """The operator's kernel: PyTorch has checked the arguments' types, and dealt with modes."""
        tensors: list[Tensor] = []
        outline = split(inputs, tensors)
        usable = [x if self._is_usable(x) else _plain_copy(x) for x in tensors]
        self.refuse_tracking(tensors)  # Their copies would not be tracked.
        key = key_of(outline, usable)
        plan = self.plans.get(key) or self.plans.put(key, self._plan(outline, usable))
        result = self.execute(plan, outline, usable)
        originals, copies = self._updated(outline, tensors), self._updated(outline, usable)
        for given, changed in zip(originals, copies, strict=True):
            if changed is not given:
                given.copy_(changed)
        return result

    def _updated(self, outline: list[Any], tensors: Sequence[Tensor]) -> list[Tensor]:
        """Those of the tensors that the variant changes in place."""
        inputs = join(outline, iter(tensors))
        updated: list[Tensor] = []
        split([inputs[position] for position in self.lab.inplace], updated)
        return updated

    def refuse_tracking(self, tensors: Sequence[Tensor]) -> None:
        if self.lab.inplace and is_tracked(tensors):
            raise RuntimeError(f"{self.lab.name} works in place: call it under torch.no_grad()")

    def execute(self, plan: Plan, outline: list[Any], tensors: list[Tensor]) -> Any:
        device = plan.device
        outputs = [_empty(form, device) for form in plan.outputs]
        if self.lab.inplace:
            self.refuse_tracking(tensors)
            torch.autograd.graph.increment_version(self._updated(outline, tensors))
        if plan.replay is None:
            self._call_variant(plan, outputs, outline, tensors)
        else:
            used = tensors + outputs
            for form, is_zeroed in plan.scratch:
                used.append(_temporary(form, is_zeroed, device))
            stream = torch._C._cuda_getCurrentRawStream(device.index)
            for step in plan.replay:
                step(stream, used)
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _is_usable(self, x: Tensor) -> bool:
        is_plain = x.is_contiguous() and not x.data_ptr() % WIDEST_ACCESS_BYTES
        return (is_plain or self.takes_strides) and not is_lazy(x)

    def _plan(self, outline: list[Any], tensors: Sequence[Tensor]) -> Plan:
        devices = {x.device for x in tensors}
        if len(devices) > 1:
            places = " and ".join(sorted(map(str, devices)))
            raise ValueError(f"{self.lab.name} needs its tensors on one device, but got {places}")
        (device,), arrays = devices, [*map(as_array, tensors)]
        backend = getattr(arrays[0], "backend", None) or get_backend(self.host_backend)
        inputs = self.signature.as_declared(join(outline, iter(arrays)))
        variant = self._choose_variant(backend, inputs)
        call = partial(variant.function, **self._config(variant.name, backend.name, device))
        return Plan(device, backend, call, self._outputs(outline, tensors))

    def _outputs(self, outline: list[Any], tensors: Sequence[Tensor]) -> list[Form]:
        """The outputs' forms, found once even if a float such as a learning rate keeps changing."""
        ignored = None if self.signature.is_shaped_by_floats else float
        key = key_of([value for value in outline if type(value) is not ignored], tensors)
        if (forms := self._forms.get(key)) is None:
            inputs = join(outline, iter(tensors))
            self.signature.refuse_broadcasting(inputs)
            forms = self._forms.put(key, self.signature.outputs(inputs))
        return forms

    def _choose_variant(self, backend: Backend, arrays: Sequence[Any]) -> Variant:
        listed = self.selection.choose_variants(self.lab, backend.name)
        if not self.selection.variants:
            listed = [variant for variant in listed if not variant.inaccurate]
        listed = [variant for variant in listed if variant.runs_on(backend.architecture)]
        for variant in reversed(listed):
            with blame(variant.applies):
                if variant.applies is None or variant.applies(*arrays):
                    return variant
        wanted = " ".join(["variant", *self.selection.variants])
        if listed:
            raise LabError(f"no {wanted} of {self.lab.name} applies to these inputs")
        moving = '. Move the tensors to a GPU, or pass backend="emulator"'
        detail = {"cpu": moving, "cuda": f" on {backend.architecture}"}.get(backend.name, "")
        raise LabError(f"{self.lab.name} has no {wanted} for {backend.name}{detail}")

    def _find_config(self, name: str, backend: str, device: torch.device) -> Config:
        variant = self.lab.variants[name]
        default = next(iter(self.selection.choose_configs(variant)), None)
        if default is None:
            raise ValueError(f"{name} has no config entry {', '.join(self.selection.config)}")
        if self.selection.config or not variant.is_tunable or backend == "emulator":
            return default
        with torch.cuda.device(device if device.type == "cuda" else -1):
            return tuned_config(self.lab, name, backend=backend, store=self.store, default=default)

    def _call_variant(
        self, plan: Plan, outputs: list[Tensor], outline: list[Any], tensors: Sequence[Tensor]
    ) -> None:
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

        arguments = self.signature.as_declared(join(outline, map(view, tensors)))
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
                plan.scratch, plan.replay = scratch, replay.calls()
            plan.draft, plan.recordings = (replay, scratch), plan.recordings + 1


def _plain_copy(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _empty(form: Form, device: torch.device) -> Tensor:
    if device.index is not None and device.index == torch._C._cuda_getDevice():
        # What compiled code calls, at half the cost.
        return _empty_strided_cuda(*form)  # type: ignore[no-any-return]
    return torch.empty_strided(form[0], form[1], dtype=form[2], device=device)


def _temporary(form: Form, is_zeroed: bool, device: torch.device) -> Tensor:
    return _empty(form, device).zero_() if is_zeroed else _empty(form, device)
