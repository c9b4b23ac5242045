"""Inputs that break real kernels, derived from a case's own floats."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from kernellab.backends.layout import HostArray
from kernellab.harness.lab import Config, Variant
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.measure.accuracy import (
    Comparison,
    Mask,
    compare,
    default_tolerance,
    finfo,
    is_float,
    is_inexact,
    is_numeric,
)
from kernellab.harness.measure.cases import Case, Piece, widen
from kernellab.harness.measure.jobs import Job, died
from kernellab.harness.measure.judge import Judge, Reader, sample, typical
from kernellab.harness.measure.nesting import arrays_in
from kernellab.harness.process.guards import WorkerDied, if_it_dies, is_retiring
from kernellab.harness.records import Outcome, Status, Trial

_MAX_ELEMENTS = 1 << 20
_MAX_SINGLED_OUT = 3
_MAX_ARRAYS_PROBED = 12
_MIN_SIGNS = 8
"""So many values with none negative are taken for a domain, and not for chance."""
_TOLERANCE_FACTOR = 4
"""A factor on the tolerance, since hard inputs look for a break and not for a rounding."""
_MAX_TOLERANCE = 0.25
"""A result that needs more is ill conditioned, and is only asked to be finite."""


def try_hard_inputs(
    job: Job, judge: Judge, variant: Variant, config: Config, own: Outcome
) -> Outcome:
    """The outcome on the case's own inputs, with a warning for each kind of hard one that fails."""
    outcome, failed = own, set()
    for hard in _hard_judges(judge):
        if hard.kind in failed or is_retiring():
            continue
        warned = partial(_warned, outcome, variant.name, hard.kind, hard.summary)
        with if_it_dies(partial(_on_death, warned, job.timeout_s)):
            try:
                if not hard.case.admits(variant):
                    continue
                found = job.load(hard).check(variant, config, is_repeat=True)
            except LabError:  # A function of the lab refuses these inputs.
                continue
        # A variant that raises has refused them too.
        if found.status.failed and found.status is not Status.ERROR:
            outcome = warned(found)
            failed.add(hard.kind)
        elif found.status.passed:
            outcome = replace(outcome, hard_inputs=outcome.hard_inputs + 1)
    return outcome


def _warned(own: Outcome, variant: str, kind: str, summary: str, found: Outcome) -> Outcome:
    warning = f'{variant} fails on the hard input "{kind}".\n{summary}:\n{found.message}'
    return replace(own, warnings=(*own.warnings, warning))


def _on_death(warned: Callable[[Outcome], Outcome], timeout_s: float, death: WorkerDied) -> Trial:
    return Trial(warned(died(death, timeout_s)))


class _HardJudge(Judge):
    """Asks no more of a result than the problem's conditioning lets a right kernel give."""

    # How much a pass proves is asked only of the lab's own inputs.
    is_blank = zeros_would_pass = check_accepts_zeros = False

    def __init__(self, own: Judge, kind: str, summary: str, case: Case) -> None:
        super().__init__(case)
        self.own, self.kind, self.summary = own, kind, summary

    def counts(self) -> bool:
        """Whether the reference takes these inputs, and gives what the results' dtypes can hold."""
        case = self.case
        try:
            truths = case.expected or case.pieces(widen)
            if case.lab.check and self.ask_lab(self._as_results(truths)):
                return False
            owns = self.own.case.expected or truths
        except LabError:
            return False
        for piece, own in zip(truths, owns, strict=True):
            dtype = case.results[piece.result].dtype
            limit = float(finfo(dtype).max) if is_inexact(dtype) else math.inf
            # A mask of infinities, say, is no fault of these inputs.
            is_as_before = ~(abs(own.values) <= limit) & (piece.values == own.values)
            if not ((abs(piece.values) <= limit) | is_as_before).all():
                return False
        return True

    def verdict(self, results: Sequence[Any], read: Reader = np.asarray) -> Outcome:
        # A lab's own check was written for its own magnitudes.
        is_lenient = self.case.lab.check and self.kind not in ("zeros", "ties")
        if is_lenient and all(np.isfinite(read(result)).all() for result in results):
            return Outcome(Status.OK)
        return super().verdict(results, read)

    def compare(self, piece: Piece, got: HostArray) -> tuple[Comparison, str]:
        tolerance = _TOLERANCE_FACTOR * self.case.tolerances[piece.result]
        scale = self.scales(piece)[1]
        if self.kind != "tiny":  # What has vanished, as a sigmoid's tail does, need not be exact.
            scale = max(scale, self.own.scales(self.own.case.expected[piece.result])[1])
        if not is_inexact(got.dtype):
            found, measure = super().compare(piece, got)
            if not (found.bad.any() and self._uncertainty(piece).any()):
                return found, measure
            # Any way of breaking a tie will do, but not one that leaves the poison in place.
            poison, own = ~got.dtype.type(0), self.own.case.expected[piece.result]
            may_be_right = got.itemsize == 1 or poison in piece.values or poison in own.values
            return _failing_at(np.asarray((got == poison) & (not may_be_right))), ""
        found = compare(got, piece.values, tolerance, scale)
        if found.bad.any() and tolerance:
            with np.errstate(all="ignore"):
                sizes = np.fmax(abs(piece.values), scale or 1)
                tolerance += 2 * float(np.nanmax(self._uncertainty(piece) / sizes, initial=0))
            if tolerance == math.inf:  # The truth is next to an overflow or the edge of its domain.
                return _failing_at(np.zeros_like(found.bad)), ""
        elif found.bad.any() and self._jumps(piece, scale):
            tolerance = math.inf
        if tolerance > _MAX_TOLERANCE:
            is_in_range = abs(piece.values) < float(finfo(got.dtype).max) / 2
            return _failing_at(~np.isfinite(got) & is_in_range), ""
        return compare(got, piece.values, tolerance, scale), f", tolerance {tolerance:.2g}"

    def _jumps(self, piece: Piece, scale: float) -> bool:
        """Whether an exact result depends on how a tie is broken."""
        sizes = np.fmax(abs(piece.values), scale)
        return bool((self._uncertainty(piece) > _MAX_TOLERANCE * sizes).any())

    def _uncertainty(self, piece: Piece) -> HostArray:
        """What a few roundings of the inputs do, or running the reference itself in float32."""
        floats = [array for array in arrays_in(self.case.inputs) if is_float(array.dtype)]
        coarsest = max(*(default_tolerance(array.dtype) for array in floats), *self.case.tolerances)
        return np.asarray(np.fmax(self.noise(coarsest / 4)[piece], self._in_float32[piece]))

    @cached_property
    def _in_float32(self) -> dict[Piece, HostArray]:
        def narrow(array: Any) -> HostArray:
            fits = is_float(array.dtype) and array.itemsize < 8
            return widen(array).astype(np.float32) if fits else widen(array)

        return {piece: np.nan_to_num(gap, posinf=0) for piece, gap in self.gaps(narrow)}

    def _as_results(self, pieces: Sequence[Piece]) -> list[HostArray]:
        with np.errstate(all="ignore"):
            return [piece.values.astype(self.case.results[piece.result].dtype) for piece in pieces]


def _failing_at(bad: Mask) -> Comparison:
    return Comparison(math.inf if bad.any() else 0, bad, int(bad.argmax()))


@lru_cache(maxsize=2)
def _hard_judges(own: Judge) -> list[_HardJudge]:
    """A judge for each hard input that counts."""
    case, arrays = own.case, arrays_in(own.case.inputs)
    is_large = case.is_sliced or sum(array.size for array in arrays) > _MAX_ELEMENTS
    if is_large or not case.lab.hard_inputs:
        return []
    named = _free_floats(case)
    judges = []
    for kind, how, changed in _changes(named) if named and _uses_every_input(own) else ():
        if changed and kind in case.lab.hard_inputs:
            hard = case.derive(changed)
            names = " and ".join(dict.fromkeys(n for n, array in named if id(array) in changed))
            judges.append(_HardJudge(own, kind, f"With {case.label}, and {names} {how}", hard))
    return [judge for judge in judges if judge.counts()]


def _free_floats(case: Case) -> list[tuple[str, HostArray]]:
    """The float arrays that may be changed, each with the name of its input."""
    try:
        names = inspect.getfullargspec(case.declared.reference).args
    except TypeError:
        names = []
    names = [names[n] if n < len(names) else f"input {n}" for n in range(len(case.inputs))]
    for wanted in case.lab.leave_alone:
        if wanted not in (*names, *range(len(names))):
            raise LabError(f"leave_alone names {wanted!r}, but the inputs are {', '.join(names)}")
    return [
        (name, array)
        for position, name in enumerate(names)
        if not {name, position} & set(case.lab.leave_alone)
        for array in arrays_in(case.inputs[position])
        if is_float(array.dtype) and _has_fractions(array)
    ]


def _has_fractions(array: HostArray) -> bool:
    """Whole numbers alone are a mask, counts or indices, whose form a kernel may rely on."""
    values = widen(sample(array))
    return bool((values != np.rint(values))[np.isfinite(values)].any())


def _uses_every_input(judge: Judge) -> bool:
    """An array that the reference ignores, such as a saved mean, must agree with the others."""
    case = judge.case
    overwritten = [id(array) for _, array in case.updated]
    for probed in arrays_in(case.inputs)[:_MAX_ARRAYS_PROBED] if case.lab.check is None else ():

        def spoil(array: HostArray, probed: HostArray = probed) -> HostArray:
            values = widen(array)
            if array is probed:
                values[...] = np.nan if is_float(array.dtype) else 0
            return values

        is_telling = id(probed) not in overwritten and is_numeric(probed.dtype) and probed.any()
        if is_telling and not any(np.any(gap) for _, gap in judge.gaps(spoil)):
            return False
    return True


def _changes(
    named: Sequence[tuple[str, HostArray]],
) -> Iterator[tuple[str, str, dict[int, HostArray]]]:
    """Each hard input's kind and description, and the new values by the id of their array."""
    arrays = [array for _, array in named]

    def applied(
        change: Callable[..., Any], chosen: Sequence[HostArray] = arrays
    ) -> dict[int, HostArray]:
        changed = {}
        for array in chosen:
            old, limit = widen(array), float(finfo(array.dtype).max)
            unit = 2.0 ** round(math.log2(typical(array)))
            is_kept = ~(abs(old) < 1024 * unit)  # Such as a mask.
            new = np.where(is_kept, old, change(np.where(is_kept, 0, old), unit, array.dtype))
            keeps_sign = old.size < _MIN_SIGNS or (old < 0).any() or not (new < 0).any()
            if keeps_sign and (abs(new[~is_kept]) < limit).all():
                changed[id(array)] = new
        return changed

    # One at a time, since a product of several would overflow a half that rightly holds it.
    largest = sorted(arrays, key=lambda array: -array.size)[:_MAX_SINGLED_OUT]
    for array in largest:
        yield "large", "scaled up", applied(_large, [array])
        yield "negative", "made large and negative", applied(_negative, [array])
    yield "outliers", "large at the end of each row", applied(_outliers, largest[:1])
    yield "tiny", "scaled down", applied(lambda x, unit, _: x * min(2.0**-12 / unit, 2.0**-4))
    yield "offset", "moved far from zero", applied(_offset)
    yield "zeros", "zero in the first half of the rows", applied(_zero_rows)
    yield "zeros", "all zeros", applied(lambda x, *_: 0 * abs(x))
    yield "ties", "rounded to a few values", applied(lambda x, unit, _: unit * _coarse(x / unit))


def _large(values: HostArray, unit: float, dtype: Any) -> Any:
    """The values scaled so far that `exp` overflows."""
    return values * max((1024 if dtype.itemsize == 8 else 128) / unit, 4)


def _negative(values: HostArray, unit: float, dtype: Any) -> Any:
    return _large(values - values.max() - unit, unit, dtype)


def _outliers(values: HostArray, unit: float, dtype: Any) -> HostArray:
    np.atleast_1d(values)[..., -1] = _large(np.array(2 * unit), unit, dtype)
    return values


def _offset(values: HostArray, unit: float, dtype: Any) -> Any:
    """The values moved as far from zero as leaves them a few good digits."""
    return values + unit * 2.0 ** math.floor(math.log2(0.1 / default_tolerance(dtype)))


def _zero_rows(values: HostArray, *_: Any) -> HostArray:
    np.atleast_1d(values)[: (len(np.atleast_1d(values)) + 1) // 2] = 0
    return values


def _coarse(values: HostArray) -> Any:
    """The largest and the smallest are tied too, and what was not zero is not now."""
    return np.sign(values) * np.ceil(np.minimum(abs(values), 2))
