"""A lab's operator as PyTorch declares it: its schema, and the shapes of its results."""

from __future__ import annotations

import contextlib
import inspect
import keyword
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, zip_longest
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._guards import active_fake_mode
from torch.utils._pytree import tree_map_only

from kernellab.backends.dtypes import as_dtype
from kernellab.backends.layout import Shape
from kernellab.harness.lab import Lab
from kernellab.harness.lab.mistakes import LabError, blame
from kernellab.harness.measure import tensors
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.nesting import arrays_in, as_tuple

Form = tuple[Sequence[int], Sequence[int], torch.dtype]
"""A tensor's shape, strides and dtype."""

_SCALARS = (
    (bool | np.bool_, "bool"),
    (Integral, "SymInt"),
    (Real, "float"),
    (str, "str"),
    (torch.dtype, "ScalarType"),
)


class Signature:
    """An operator's arguments and results, learnt from the lab's checks."""

    def __init__(self, lab: Lab) -> None:
        if not lab.checks:
            raise LabError(f"{lab.name} needs checks=, from which an operator learns its arguments")
        self._lab = lab
        cases = [Case(lab, parameters, 0) for parameters in lab.checks]
        example = max(cases, key=lambda case: sum(x.size for x in arrays_in(case.inputs)))
        self._has_tensors = example.has_tensors
        self.output_count = len(example.outputs)
        if len({(len(case.inputs), len(case.outputs)) for case in cases}) > 1:
            raise LabError(f"an operator cannot vary its number of arrays, as {lab.name} does")
        self.is_float = [
            any(torch_dtype(out.dtype).is_floating_point for out in column)
            for column in zip(*[case.outputs for case in cases], strict=True)
        ]
        """Whether each output is floating."""
        self.names = self._names(len(example.inputs))
        columns = zip(*[case.inputs for case in cases], strict=True)
        self.types = [self._type(*pair) for pair in zip(self.names, columns, strict=True)]
        self._are_tuples = [type(value) is tuple for value in example.inputs]
        if not any(kind.startswith("Tensor") for kind in self.types):
            raise LabError(
                f"{lab.name} has no array among its inputs, to tell an operator's device"
            )
        self._unchecked_as_copies = [
            name
            for n, name in enumerate(self.names)
            if not _has_contiguous(arrays_in([case.inputs[n] for case in cases]))
        ]
        self._checked_shapes: list[list[Any]] = [
            [getattr(x, "shape", None) for x in case.inputs] for case in cases
        ]
        inputs = tensors.to_tensors(example.inputs)
        shapes = [out.shape for out in example.outputs]
        if self._shapes(inputs) != shapes:
            raise LabError(
                f"the size of {lab.name}'s result depends on its inputs' values, "
                "and an operator must know it from their shapes"
            )
        self.is_shaped_by_floats = True
        """Whether a float, as a scale factor would, changes the outputs' shapes."""
        with contextlib.suppress(LabError):
            self.is_shaped_by_floats = "float?" in self.types or any(
                self._shapes(tree_map_only(float, change, inputs)) != shapes
                for change in (lambda value: 2 * value + 1, lambda value: value / 16)
            )

    def schema(self) -> str:
        declared = [
            f"{kind.replace('Tensor', f'Tensor(a{n}!)') if n in self._lab.inplace else kind} {name}"
            for n, (kind, name) in enumerate(zip(self.types, self.names, strict=True))
        ]
        results = ", ".join(["Tensor"] * self.output_count)
        return f"({', '.join(declared)}) -> {results if self.output_count == 1 else f'({results})'}"

    def as_declared(self, inputs: Sequence[Any]) -> list[Any]:
        """PyTorch's dispatcher turns the lab's tuples into lists."""
        pairs = zip(inputs, self._are_tuples, strict=True)
        return [tuple(x) if is_tuple and type(x) is list else x for x, is_tuple in pairs]

    def outputs(self, inputs: Sequence[Any]) -> list[Form]:
        """The outputs' forms, for real or fake tensors. A lab in PyTorch keeps lengths symbolic."""
        inputs = self.as_declared(inputs)
        # Inside an operator autograd is shut off, and a reference may need it. A new thread has
        # none of the caller's modes, transforms or autocast.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._outputs, inputs, active_fake_mode()).result()

    def _outputs(self, inputs: Sequence[Any], fake_mode: Any) -> list[Form]:
        if self._has_tensors:
            # If it fails here, the reference needs values or fails below as well.
            with contextlib.suppress(Exception), fake_mode or contextlib.nullcontext():
                return _forms(tensors.meta_outputs(self._lab, inputs))
        inputs = tree_map_only((torch.SymInt, torch.SymFloat), _specialised, inputs)
        zeros = tree_map_only(Tensor, _host_zeros, inputs)
        return _forms(tensors.to_tensors(self._outputs_of_arrays(zeros)))

    def _outputs_of_arrays(self, inputs: Sequence[Any]) -> Sequence[Any]:
        lab = tensors.in_numpy(self._lab, on_gpu=False) if self._has_tensors else self._lab
        with np.errstate(all="ignore"), blame(lab.outputs or lab.reference):
            given = (lab.outputs or lab.reference)(*inputs)
        results = as_tuple(given)
        if lab.outputs is not None:
            return results
        return [np.empty(np.shape(x), np.asarray(x).dtype) for x in results[: self.output_count]]

    def _shapes(self, inputs: Sequence[Any]) -> list[tuple[int, ...]]:
        return [tuple(shape) for shape, _, _ in self.outputs(inputs)]

    def refuse_copying(self) -> None:
        """A kernel that is written for a transposed input would misread a contiguous copy."""
        if self._unchecked_as_copies:
            raise LabError(
                f"the operator would make {self._unchecked_as_copies[0]} contiguous, and none of "
                f"{self._lab.name}'s checks gives it so. Add one that does, or if the kernel "
                "follows any strides, pass takes_strides=True"
            )

    def refuse_broadcasting(self, inputs: Sequence[Any]) -> None:
        """A reference broadcasts by itself, where an unchecked kernel would read past the end."""
        places = [n for n, x in enumerate(inputs) if isinstance(x, Tensor)]
        for first, second in combinations(places, 2):
            shapes = tuple(inputs[first].shape), tuple(inputs[second].shape)
            checked = [(check[first], check[second]) for check in self._checked_shapes]
            if _is_new_broadcast(shapes, [pair for pair in checked if None not in pair]):
                raise ValueError(
                    f"{self.names[first]} is {shapes[0]} and {self.names[second]} is {shapes[1]}, "
                    f"but none of {self._lab.name}'s checks broadcasts them so. Expand the "
                    "smaller, or add a check like this call"
                )

    def _names(self, count: int) -> list[str]:
        last = list(self._lab.variants.values())[-1]
        names = inspect.getfullargspec(last.function).args[self.output_count :][:count]
        is_usable = len(names) == count and all(map(_is_schema_name, names))
        return names if is_usable else [f"input{n}" for n in range(count)]

    def _type(self, name: str, values: Sequence[Any]) -> str:
        """The one that takes what every check gives this input."""
        kinds = {_type_of(value) for value in values if value is not None}
        for number in ("", "[]"):
            kinds -= {f"SymInt{number}"} if f"float{number}" in kinds else set()
        if len(kinds) > 1 or "" in kinds:
            given = " or ".join(sorted({type(value).__name__ for value in values}))
            raise LabError(
                f"the input {name} of {self._lab.name} is {given}, but an operator takes a tensor, "
                "a number, a list of either, a string, a torch.dtype or None"
            )
        return (kinds.pop() if kinds else "Tensor") + "?" * any(x is None for x in values)


def torch_dtype(dtype: Any) -> torch.dtype:
    return getattr(torch, dtype.name)  # type: ignore[no-any-return]


def _has_contiguous(arrays: Sequence[Any]) -> bool:
    """A single row or column is in every order at once, so it counts only if all are such."""
    telling = [x for x in arrays if np.count_nonzero(np.greater(x.shape, 1)) > 1]
    return not arrays or any(x.flags.c_contiguous for x in telling or arrays)


def _is_new_broadcast(shapes: Sequence[Shape], checked: Sequence[Sequence[Shape]]) -> bool:
    """Whether two shapes broadcast along an axis on which every checked pair of them agrees."""
    if not all(m == n or 1 in (m, n) for m, n in zip(*map(reversed, shapes), strict=False)):
        return False
    new = _unequal_axes(shapes).difference(*map(_unequal_axes, checked))
    if any(first != second for first, second in checked):
        new &= set(range(min(map(len, shapes))))  # The longer may have any leading axes.
    return bool(checked and new)


def _unequal_axes(shapes: Sequence[Shape]) -> set[int]:
    """The axes along which two shapes differ, counted from the last."""
    lengths = zip_longest(*map(reversed, shapes), fillvalue=1)
    return {axis for axis, (m, n) in enumerate(lengths) if m != n}


def _type_of(value: Any) -> str:
    """A value's type in a schema; empty if there is none."""
    if type(value) in (list, tuple):
        kinds = set(map(_type_of, value)) or {"SymInt"}
        kind = "float" if kinds == {"SymInt", "float"} else kinds.pop() if len(kinds) == 1 else ""
        return f"{kind}[]" if kind in ("Tensor", "SymInt", "float", "bool") else ""
    if hasattr(value, "strides") and not isinstance(value, np.generic):
        return "Tensor"
    return next((name for kind, name in _SCALARS if isinstance(value, kind)), "")


def _is_schema_name(name: str) -> bool:
    return name.isascii() and not keyword.iskeyword(name)


def _forms(outputs: Sequence[Tensor]) -> list[Form]:
    return [(tuple(out.shape), out.stride(), out.dtype) for out in outputs]


def _specialised(number: Any) -> float:
    return int(number) if isinstance(number, torch.SymInt) else float(number)


def _host_zeros(like: Tensor) -> Any:
    return np.zeros([int(n) for n in like.shape], as_dtype(like.dtype))
