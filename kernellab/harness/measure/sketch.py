"""A workload's arrays at their real sizes, in next to no memory."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from kernellab.backends.layout import HostArray
from kernellab.harness.lab import Lab, Parameters
from kernellab.harness.measure import tensors
from kernellab.harness.measure.buffers import copy_buffers
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.mapped import MappingGenerator, is_mapped, mapping_random_arrays
from kernellab.harness.measure.nesting import arrays_in, map_arrays


class Sketch(Case):
    """A workload to launch on, and never to judge. Floats are like the lab's, not equal to them.

    All of its use belongs inside `mapping_large_arrays`.
    """

    def __init__(self, lab: Lab, parameters: Parameters, seed: int, may_guess: bool) -> None:
        def inputs(rng: np.random.Generator, **parameters: Any) -> Any:
            # Tensors with no values may not mix with the rest, or may decide integers.
            with contextlib.suppress(RuntimeError, TypeError), tensors.large_floats_on_meta():
                given = lab.inputs(MappingGenerator(rng), **parameters)
                if not tensors.lacks_integers(given):
                    return given
            return lab.inputs(MappingGenerator(rng), **parameters)

        twin = copy.copy(lab)
        twin.inputs = inputs
        with mapping_random_arrays():
            super().__init__(twin, parameters, seed)
        self.declared, self._may_guess, self.is_guessed = lab, may_guess, False

    @cached_property
    def outputs(self) -> tuple[Any, ...]:
        can_guess = self._may_guess and not (self.lab.outputs or self.has_tensors)
        if can_guess and tensors.is_large(self.inputs) and (found := self._guess()) is not None:
            self.is_guessed = True
            return found
        return super().outputs

    def arguments(self) -> Any:
        """A variant's, as plain arrays that are aligned as on a GPU and are its own to write."""
        given = copy_buffers((*self.outputs, *self.inputs), is_mapped)
        return map_arrays(np.asarray, given)

    def _guess(self) -> tuple[HostArray, ...] | None:
        """The outputs, if the checks show each length in proportion to one of the inputs'."""
        checks = [Case(self.declared, given, self.seed) for given in self.declared.checks]
        checks = [check for check in checks if _kinds(check) == _kinds(self)]
        if len({_kinds(check, check.outputs) for check in checks}) != 1:
            return None
        sources = [*zip(_lengths(self), *map(_lengths, checks), strict=True)]
        outputs = []
        for column in zip(*(check.outputs for check in checks), strict=True):
            axes = zip(*(output.shape for output in column), strict=True)
            shape = [_extrapolated(lengths, sources) for lengths in axes]
            if None in shape:
                return None
            outputs.append(np.empty(shape, column[0].dtype))  # type: ignore[arg-type]
        return tuple(outputs)


def _kinds(case: Case, arrays: Any = None) -> tuple[object, ...]:
    chosen = case.inputs if arrays is None else arrays
    numbers = len(arrays_in(chosen, int))
    return numbers, *((array.dtype, array.ndim) for array in arrays_in(chosen))


def _lengths(case: Case) -> list[int]:
    return [
        *(n for array in arrays_in(case.inputs) for n in array.shape),
        *arrays_in(case.inputs, int),
    ]


def _extrapolated(lengths: Sequence[int], sources: Sequence[Sequence[int]]) -> int | None:
    """Each source is a length in the workload, and then in each check. All that fit must agree."""
    answers = set()
    for new, *known in sources:
        ratios = {Fraction(length, old) for length, old in zip(lengths, known, strict=True) if old}
        if len(ratios) == 1 and (ratios == {1} or len(set(known) - {0}) > 1):
            answers.add(ratios.pop() * new)
    return int(answer) if len(answers) == 1 and (answer := answers.pop()).denominator == 1 else None
