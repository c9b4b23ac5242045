"""`from_lab`: a lab's variant as an operator of PyTorch's."""

from __future__ import annotations

import itertools
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.utils._python_dispatch import _disable_current_modes

from kernellab.backends.registry import canonical_name
from kernellab.harness.commands.tune.fingerprint import digest
from kernellab.harness.commands.tune.store import StorePath
from kernellab.harness.lab import Lab
from kernellab.harness.lab.loading import Target, load
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Selection
from kernellab.harness.measure.nesting import arrays_in
from kernellab.torch.arguments import is_tracked, join, key_of, split
from kernellab.torch.dispatcher import Derivatives, are_watched, define, tag_compile_cache
from kernellab.torch.execution import Executor
from kernellab.torch.signature import Signature


def from_lab(
    lab: Target,
    variant: str | None = None,
    *,
    backward: Target | Callable[..., Any] | None = None,
    takes_strides: bool = False,
    name: str | None = None,
    config: Mapping[str, Any] | None = None,
    store: StorePath = None,
    backend: str | None = None,
) -> Callable[..., Any]:
    """A `torch.library` operator that takes the lab's inputs, and returns its outputs.

    It runs `variant`, else the last one that applies on the tensors' device, at `config`, else at
    what `tune` left in `store`, else at its default. An input that is not contiguous is copied,
    unless the kernel `takes_strides`. `name` picks one of a file's labs. With `backend="emulator"`,
    CUDA variants run on CPU tensors.

    `backward` is a lab, an operator or a function. It takes a gradient for each floating output
    and then the inputs, and gives a gradient for each floating input tensor.
    """
    selection = Selection(
        labs=[name] if name else (), variants=[variant] if variant else (), config=config or {}
    )
    found = [loaded.lab for loaded in selection.choose_labs(load(lab))]
    if len(found) > 1:
        names = ", ".join(candidate.name for candidate in found)
        raise LabError(f"{lab} has several labs; choose from {names} with name=")
    if (chosen := canonical_name(backend or "cpu")) not in ("cpu", "cuda", "emulator"):
        raise ValueError(f"an operator cannot run on the {chosen} back end")
    host_backend = "emulator" if chosen == "emulator" else "cpu"
    signature = Signature(found[0])
    if not takes_strides:
        signature.refuse_copying()
    if backward is not None and not callable(backward):
        backward = from_lab(backward, store=store, backend=backend)
    executor = Executor(found[0], signature, selection, store, takes_strides, host_backend)
    return _register(executor, _Gradient(found[0], signature, backward))


def _register(executor: Executor, gradient: _Gradient) -> Callable[..., Any]:
    signature, find_plan = executor.signature, executor.plans.get

    def repeat(inputs: Sequence[Any]) -> Any:
        """A call on plain tensors like an earlier call's; NotImplemented for any other."""
        tensors: list[Tensor] = []
        outline = split(inputs, tensors)
        if forward_ad._current_level >= 0 or are_watched(tensors):
            return NotImplemented
        if (plan := find_plan(key_of(outline, tensors))) is None:
            return NotImplemented
        result = executor.execute(plan, outline, tensors)
        return gradient.record(result, outline, tensors) if is_tracked(tensors) else result

    def attach(result: Any, *inputs: Any) -> Any:
        tensors: list[Tensor] = []
        return gradient.record(result, split(inputs, tensors), tensors)

    @cache
    def traced_digest() -> str:
        """A hash of all that a compiled graph takes from this operator, besides its name."""
        shaping = executor.lab.outputs or executor.lab.reference, executor.takes_strides
        try:
            with _disable_current_modes():  # A tensor that the lab holds is a real one.
                return digest((signature.schema(), shaping, gradient.backward))
        except LabError:  # Its edits cannot be seen, so no earlier graph may serve.
            return uuid.uuid4().hex

    def describe(*inputs: Any) -> Any:
        tag_compile_cache(traced_digest())
        tensors: list[Tensor] = []
        outline = split(inputs, tensors)
        executor.refuse_tracking(tensors)
        device = tensors[0].device
        # The outputs may take their strides from the inputs, as the variant gets them.
        usable = (x if executor.takes_strides else x.contiguous() for x in tensors)
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device=device)
            for shape, strides, dtype in signature.outputs(join(outline, usable))
        ]
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    name = _unused_name(executor.lab.name)
    registered = define(name, signature.schema(), executor.run, describe, attach, repeat)

    class LabOperator(OpOverload):
        """The registered operator, whose repeated eager calls go around the dispatcher."""

        digest = staticmethod(traced_digest)

        def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
            if keywords and not is_compiling():
                named = signature.names[len(inputs) :]
                if keywords.keys() == set(named):
                    inputs, keywords = (*inputs, *map(keywords.get, named)), {}
            if is_compiling() or keywords or (result := repeat(inputs)) is NotImplemented:
                return registered(*inputs, **keywords)
            return result

    operator = object.__new__(LabOperator)
    operator.__dict__ = vars(registered)
    return operator


def _unused_name(lab_name: str) -> str:
    words = "_".join(re.findall("[a-z0-9]+", lab_name.lower()))
    base = words if words[:1].isalpha() else f"lab_{words}"
    names = itertools.chain([base], (f"{base}_{n}" for n in itertools.count(2)))
    return next(name for name in names if not hasattr(torch.ops.kernellab, name))


class _Gradient:
    """Gives an operator's results their place in autograd's graph."""

    def __init__(self, lab: Lab, signature: Signature, backward: Callable[..., Any] | None) -> None:
        self.lab, self.signature, self.backward = lab, signature, backward
        self.takes_outputs = False
        if backward is not None and lab.inplace:
            raise LabError(f"{lab.name} changes an input in place, so it cannot have a backward")
        if isinstance(backward, OpOverload):
            count, least = len(backward._schema.arguments), len(signature.names)
            least += sum(signature.is_float)
            self.takes_outputs = count > least
            if count not in (least, least + signature.output_count):
                raise LabError(
                    f"the backward of {lab.name} has {count} inputs. It needs {least}: a gradient "
                    f"for each floating output, then {', '.join(signature.names)}. "
                    "The outputs may follow"
                )

    def record(self, result: Any, outline: Sequence[Any], tensors: Sequence[Tensor]) -> Any:
        return _Node.apply((self, result, outline), *tensors)  # type: ignore[attr-defined]

    def compute(
        self, grads: Sequence[Tensor], outline: Sequence[Any], saved: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """A gradient for each input tensor. `saved` has those, and any outputs that are needed."""
        if self.backward is None:
            raise NotImplementedError(
                f"{self.lab.name} has no gradient: give from_lab a backward= lab"
            )
        count = len(saved) - self.takes_outputs * self.signature.output_count
        floating = itertools.compress(grads, self.signature.is_float)
        given = self.backward(*floating, *join(outline, iter(saved)), *saved[count:])
        return self._assign(
            given if isinstance(given, tuple | list) else [given], outline, saved[:count]
        )

    def _assign(
        self, given: Sequence[Any], outline: Sequence[Any], tensors: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """Surplus gradients are those of optional tensors that this call left out."""
        has_surplus = len(given) > sum(x.is_floating_point() for x in tensors)
        remaining, gradients = iter(given), []
        for value, kind in zip(join(outline, iter(tensors)), self.signature.types, strict=False):
            if value is None and kind == "Tensor?" and has_surplus:
                next(remaining, None)
            for x in arrays_in(value, Tensor):
                gradients.append(next(remaining, None) if x.is_floating_point() else None)
        return gradients


class _Node(Derivatives):
    """Its inputs are a finished call, and that call's tensors."""

    @staticmethod
    def forward(ctx: Any, call: tuple[_Gradient, Any, Sequence[Any]], *tensors: Tensor) -> Any:
        gradient, result, ctx.outline = call
        ctx.gradient = gradient
        if gradient.takes_outputs:
            tensors += result if type(result) is tuple else (result,)
        if gradient.backward is not None:
            ctx.save_for_backward(*tensors)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.gradient.compute(grads, ctx.outline, ctx.saved_tensors)
        for n, is_needed in enumerate(ctx.needs_input_grad[1:]):
            if is_needed and gradients[n] is None:
                raise NotImplementedError(
                    f"the backward of {ctx.gradient.lab.name} gives no gradient for its tensor "
                    f"number {n + 1}, which requires one"
                )
        return None, *gradients

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(f"{ctx.gradient.lab.name} has no forward-mode derivative")
