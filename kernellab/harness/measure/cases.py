"""A lab's inputs for one set of parameters, and the truth about them. All of it is on the host."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xxhash

from kernellab.backends.layout import HostArray
from kernellab.harness.lab import Lab, Parameters, Variant, check_tolerance
from kernellab.harness.lab.mistakes import LabError, at_definition, blame
from kernellab.harness.lab.random_arrays import TiledArray
from kernellab.harness.lab.selection import label
from kernellab.harness.measure import tensors
from kernellab.harness.measure.accuracy import (
    as_comparable,
    default_tolerance,
    is_float,
    is_numeric,
)
from kernellab.harness.measure.buffers import copy_buffers
from kernellab.harness.measure.nesting import ARRAYS, arrays_in, as_tuple, map_arrays

_MAX_UNSLICED_BYTES = 4 << 20
_WIDENED = (
    "For the true values the reference gets its float inputs as float64. Make its weights inputs "
    "too, or cast them to the dtype of what it gets."
)
_UNWIDENED = (
    "To find the outputs' dtypes the reference is first called on the inputs as they are. Cast "
    "them there, or give the lab outputs=."
)


@dataclass(frozen=True, eq=False)
class Piece:
    """What result number `result` must hold at `index`."""

    result: int
    index: Any
    values: HostArray


class Case:
    """One check or workload. Its results are the outputs, then the inputs changed in place."""

    def __init__(self, lab: Lab, parameters: Parameters, seed: int, has_gpu: bool = False) -> None:
        self.declared, self.seed, self.label = lab, seed, label(lab, parameters)
        with blame(lab.inputs):
            inputs = tensors.seeded_inputs(lab, parameters, seed)
            self.has_tensors = tensors.holds_tensors(inputs)
            self.inputs: tuple[Any, ...] = tensors.to_arrays(inputs) if self.has_tensors else inputs
        self.uses_gpu = has_gpu and self.has_tensors and tensors.is_large(self.inputs)
        """Whether the reference runs on the GPU, so that nothing may be timed meanwhile."""
        self.lab = tensors.in_numpy(lab, on_gpu=self.uses_gpu) if self.has_tensors else lab
        for given in self.inputs:
            if hasattr(given, "__dlpack__") and not isinstance(given, ARRAYS):
                kind = f"{type(given).__module__}.{type(given).__name__}"
                raise _mistake(
                    lab.inputs, f"inputs must give NumPy arrays or tensors, not a {kind}"
                )
        for position in lab.inplace:
            if not arrays_in(self.inputs[position : position + 1]):
                raise _mistake(lab.inputs, f"inplace names input {position}, which is not an array")

    def derive(self, values: Mapping[int, HostArray]) -> Self:
        """The same case, with other values in the arrays that have these ids."""
        twin = copy.copy(self)
        twin.outputs, twin.inputs = self.outputs, copy_buffers(self.inputs)
        for name in ("expected", "tolerances", "updated"):
            vars(twin).pop(name, None)
        for old, new in zip(arrays_in(self.inputs), arrays_in(twin.inputs), strict=True):
            if id(old) in values and new is not old:
                new[...] = values[id(old)]
        return twin

    def admits(self, variant: Variant) -> bool:
        with blame(variant.applies):
            return variant.applies is None or bool(variant.applies(*self.inputs))

    @cached_property
    def outputs(self) -> tuple[Any, ...]:
        """Arrays with the outputs' shapes, dtypes and strides, whose values mean nothing."""
        is_large = self.has_tensors and tensors.is_large(self.inputs)
        if is_large and (found := tensors.quick_outputs(self.declared, self.inputs)) is not None:
            return found
        if self.lab.outputs is None:
            results = self._reference(self.inputs, _copy)
            count = max(len(results) - len(self.updated), 0)
            return tuple(np.empty(result.shape, result.dtype) for result in results[:count])
        with blame(self.lab.outputs):
            outputs = as_tuple(self.lab.outputs(*self.inputs))
        if not all(isinstance(output, ARRAYS) for output in outputs):
            raise _mistake(self.lab.outputs, "outputs must give an array, or a tuple of arrays")
        return outputs

    @cached_property
    def updated(self) -> list[tuple[int, Any]]:
        """The arrays that are changed in place, each after the position of its input."""
        return [(n, array) for n in self.lab.inplace for array in arrays_in(self.inputs[n])]

    @property
    def results(self) -> tuple[Any, ...]:
        return (*self.outputs, *(array for _, array in self.updated))

    def before(self, piece: Piece) -> HostArray | None:
        """What a piece of an input held before the call; None for a piece of an output."""
        if piece.result < len(self.outputs):
            return None
        return as_comparable(np.asarray(self.results[piece.result][piece.index]))

    def result_name(self, number: int) -> str:
        if number >= len(self.outputs):
            return f"input {self.updated[number - len(self.outputs)][0]}"
        return "out" if len(self.outputs) == 1 else f"output {number}"

    @cached_property
    def held_bytes(self) -> int:
        return sum(array.nbytes for array in arrays_in((self.outputs, self.inputs)))

    @property
    def is_sliced(self) -> bool:
        lab = self.lab
        return bool(lab.slices and not lab.check and self.held_bytes > _MAX_UNSLICED_BYTES)

    @cached_property
    def expected(self) -> list[Piece]:
        """The true results; none, if the lab has a check of its own."""
        return [] if self.lab.check else self.pieces(widen)

    def pieces(self, convert: Callable[[Any], HostArray]) -> list[Piece]:
        """What the reference gives, on the copies of the input arrays that `convert` makes."""
        cuts: Sequence[tuple[Sequence[Any], Any]] = [(self.inputs, ...)]
        if self.is_sliced:
            assert self.lab.slices is not None
            with blame(self.lab.slices):
                rng = np.random.default_rng([self.seed, 1])
                cuts = [(tuple(cut), index) for cut, index in self.lab.slices(rng, *self.inputs)]
        pieces = [piece for inputs, index in cuts for piece in self._cut(inputs, index, convert)]
        if self.is_sliced and not any(piece.values.size for piece in pieces):
            raise _mistake(self.lab.slices, "slices chose no elements, so nothing would be checked")
        return pieces

    @cached_property
    def tolerances(self) -> list[float]:
        """The error allowed in each result."""
        own = self.lab.tolerance
        if callable(own):
            with blame(own):
                own = own(*self.inputs)
                if own is not None:
                    check_tolerance(own)
        return [default_tolerance(result.dtype) if own is None else own for result in self.results]

    def moved_bytes(self) -> int:
        if self.lab.bytes is not None:
            return self._count(self.lab.bytes)
        # A broadcast array repeats what it holds.
        return sum(
            array[tuple(slice(None if step else 1) for step in array.strides)].nbytes
            for array in arrays_in((self.results, self.inputs))
        )

    def flops(self) -> int | None:
        return self._count(self.lab.flops) if self.lab.flops else None

    def fingerprint(self) -> bytes:
        """A hash of the inputs, equal in two processes unless they draw on more than `rng`."""
        digest = xxhash.xxh3_128()

        def absorb(array: Any) -> object:
            values = array.tile if isinstance(array, TiledArray) else array
            digest.update(values.ravel("K").view(np.uint8).data)
            return array.shape, array.strides, getattr(array, "offset", 0)

        digest.update(repr(map_arrays(absorb, self.inputs)).encode())
        return digest.digest()

    def _count(self, function: Callable[..., int]) -> int:
        with blame(function):
            return int(function(*self.outputs, *self.inputs))

    def _reference(self, inputs: Sequence[Any], convert: Callable[[Any], Any]) -> list[HostArray]:
        reference, inplace = self.lab.reference, self.lab.inplace
        given = list(as_tuple(self._call_reference(inputs, convert)))
        with blame(reference):
            # The new value of an input that holds several arrays holds as many.
            for back, position in zip(range(len(given))[::-1], inplace[::-1], strict=False):
                if not isinstance(self.inputs[position], ARRAYS):
                    given[back : back + 1] = arrays_in(given[back])
            results = [np.asarray(result) for result in given]
        if not results or any(result.dtype.kind in "OSU" for result in results):
            raise _mistake(reference, "the reference must return an array, or a tuple of arrays")
        return results

    def _call_reference(self, inputs: Sequence[Any], convert: Callable[[Any], Any]) -> Any:
        """If it fails on the widened inputs alone, or the unwidened alone, the error says so."""

        def call(convert: Callable[[Any], Any]) -> Any:
            with blame(self.lab.reference), np.errstate(all="ignore"):
                return self.lab.reference(*map_arrays(convert, tuple(inputs)))

        try:
            return call(convert)
        except LabError as error:
            if convert not in (widen, _copy):
                raise
            try:
                call(_copy if convert is widen else widen)
            except LabError:
                raise error from None
            raise LabError(f"{error}\n{_WIDENED if convert is widen else _UNWIDENED}") from None

    def _cut(self, inputs: Sequence[Any], index: Any, convert: Any) -> Iterator[Piece]:
        values, reference = self._reference(inputs, convert), self.lab.reference
        count = len(self.results)
        if len(values) != count:
            raise _mistake(reference, f"the reference gave {len(values)} results, not {count}")
        indices = index if isinstance(index, list) else [index] * count
        for number, result in enumerate(self.results):
            with blame(self.lab.slices):
                shape = np.shape(np.broadcast_to(0, result.shape)[indices[number]])
            if values[number].shape != shape:
                what = f"{values[number].shape}, but {self.result_name(number)} has {shape} there"
                raise _mistake(reference, f"the reference gave shape {what}")
            if not is_numeric(result.dtype):
                what = f"{self.result_name(number)} holds {result.dtype}, which is not a number"
                raise _mistake(reference, f"{what}: view it as numbers, or give the lab check=")
            yield Piece(number, indices[number], as_comparable(values[number]))


def _copy(array: Any) -> HostArray:
    """A reference may write to what it is given."""
    return np.array(array, order="K")


def widen(array: Any) -> HostArray:
    return np.asarray(array).astype(np.float64 if is_float(array.dtype) else array.dtype, "K")


def _mistake(function: object, what: str) -> LabError:
    return LabError(at_definition(function, what))
