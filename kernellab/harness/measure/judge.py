"""Whether a result's values are right, by a scale that the result itself cannot inflate."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernellab.backends.layout import HostArray
from kernellab.harness.lab.mistakes import LabError, at_definition, blame, describe
from kernellab.harness.lab.random_arrays import TiledArray
from kernellab.harness.measure import accuracy
from kernellab.harness.measure.accuracy import Comparison, compare, is_float, is_inexact, rms
from kernellab.harness.measure.cases import Case, Piece, widen
from kernellab.harness.measure.nesting import arrays_in, map_arrays
from kernellab.harness.records import Outcome, Status

Reader = Callable[[Any], HostArray]

_SAMPLED_ELEMENTS = 4096
_MAX_BYTES_CHECKED_TWICE = 4 << 20
# A value is huge if it is so many times both the result's small values and a typical input.
_HUGE_OVER_SMALL, _HUGE_OVER_INPUT = 1000, 32
# Many atomic additions to one element round many times, so a change is not held to 2e-5.
_MIN_TOLERANCE_OF_CHANGE = 1e-3
_NUDGES = 8
_MAX_NUDGE_OF_INTEGERS = 8e-3
_NEAR = 0.5
"""An inaccurate result is near if its error's root mean square is this share of the truth's."""


class Judge:
    """Compares results with the truth of one case. What it learns serves every config."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._scales: dict[Piece, tuple[float, float]] = {}
        self._noise: dict[float, dict[Piece, HostArray]] = {}

    def verdict(self, results: Sequence[Any], read: Reader = np.asarray) -> Outcome:
        """An outcome that is OK or INACCURATE. `read` brings a part of a result to the host."""
        case = self.case
        if case.lab.check is not None:
            complaint = self.ask_lab([read(result) for result in results])
            return Outcome(Status.INACCURATE, complaint) if complaint else Outcome(Status.OK)
        largest, message = 0.0, ""
        for piece in case.expected:
            got = read(results[piece.result][piece.index])
            found, measure = self.compare(piece, got)
            largest = max(largest, found.error)
            if not message and found.bad.any():
                part = "" if piece.index is ... else _index_text(piece.index)
                mismatch = accuracy.describe_mismatch(got, piece.values, found)
                message = f"{case.result_name(piece.result)}{part}: {mismatch}{measure}"
        return Outcome(Status.INACCURATE if message else Status.OK, message, largest)

    def compare(self, piece: Piece, got: HostArray) -> tuple[Comparison, str]:
        """The comparison, and the words that follow its error in a message."""
        want, tolerance = piece.values, self.case.tolerances[piece.result]
        if not is_inexact(got.dtype) and not self._is_for_integers(got):
            return self._compare_integers(piece, got), ", and an integer must be exact"
        measure, (whole, ordinary) = f", tolerance {tolerance:.2g}", self.scales(piece)
        limit = self._limit_of_change(piece, got) if tolerance else None

        def within(scale: Any) -> Comparison:
            if limit is not None:
                scale = np.asarray(np.fmin(np.fmax(abs(want), scale), limit))
            elif np.ndim(scale):
                scale = np.fmax(abs(want), scale)
            return compare(got, want, tolerance, scale)

        found = within(ordinary)
        if want.size == 1 and got.itemsize > 2 and self.case.lab.tolerance is None:
            # A lone sum may be near zero by chance, with no neighbour to show its usual size.
            terms = sum(array.size for array in arrays_in(self.case.inputs))
            whole = max(whole, self._typical_input * terms**0.5)
        if found.bad.any() and ordinary < whole and tolerance:
            # An element in which larger terms cancel is as uncertain as they are.
            found = within(np.clip(2 * self.noise(tolerance)[piece] / tolerance, ordinary, whole))
        return found, measure if limit is None else f" against the change in place{measure}"

    def scales(self, piece: Piece) -> tuple[float, float]:
        """The root mean square of the truth, and that of all but its huge values."""
        if piece not in self._scales:
            self._scales[piece] = _scales(piece.values, self._typical_input)
        return self._scales[piece]

    def noise(self, nudge: float) -> dict[Piece, HostArray]:
        """How far each true element moves if every float input does, by this share of itself."""

        def nudged(rng: np.random.Generator, sign: int, array: Any) -> HostArray:
            values = widen(array)
            if is_float(array.dtype):
                steps = sign * rng.uniform(-1.5, 1.5, values.shape)
                is_unsigned = values.any() and not (values < 0).any()
                values += steps * (nudge * abs(values) + 1e-30)
                if is_unsigned:  # No rounding takes a zero among variances, say, below zero.
                    np.abs(values, out=values)
            return values

        if nudge not in self._noise:
            moved = {piece: np.zeros(piece.values.shape) for piece in self.case.expected}
            # The first two are opposites, so that every tie is broken both ways.
            for seed, sign in [(0, -1), *((seed, 1) for seed in range(_NUDGES - 1))]:
                for piece, gap in self.gaps(partial(nudged, np.random.default_rng(seed), sign)):
                    np.maximum(moved[piece], np.nan_to_num(gap, nan=np.inf), out=moved[piece])
            self._noise[nudge] = moved
        return self._noise[nudge]

    def gaps(self, convert: Reader) -> Iterator[tuple[Piece, Any]]:
        """How far the reference moves from the truth on converted inputs; NaN if it refuses."""
        try:
            others: list[Any] = [other.values for other in self.case.pieces(convert)]
        except LabError:
            others = [np.nan] * len(self.case.expected)
        for piece, other in zip(self.case.expected, others, strict=True):
            with np.errstate(all="ignore"):
                is_same = (other == piece.values) | (np.isnan(other) & np.isnan(piece.values))
                gap = np.where(is_same, 0, abs(other - 1.0 * piece.values))
            yield piece, gap

    def is_near(self, results: Sequence[Any], read: Reader) -> bool:
        """Whether a result resembles the truth at all, where there is a truth to resemble."""
        for piece in self.case.expected:
            got = accuracy.as_comparable(read(results[piece.result][piece.index]))
            before = self.case.before(piece)
            with np.errstate(all="ignore"):
                truth = 1.0 * piece.values
                signal = truth if before is None else truth - before
                size = np.fmax(abs(signal), _scales(signal, self._typical_input)[1] or 1)
                errors = np.nan_to_num(abs(got - truth) / size, nan=1e9, posinf=1e9)
            if rms(np.asarray(errors)[np.isfinite(truth)]) > _NEAR:
                return False
        return self.case.lab.check is not None or not self.is_blank

    @cached_property
    def zeros_would_pass(self) -> bool:
        """Whether the lab's own tolerance cannot tell a result that is not zero from zeros."""
        return self.case.lab.tolerance is not None and any(
            np.nan_to_num(piece.values).any() and not self.compare(piece, zeros)[0].bad.any()
            for piece in self.case.expected
            if self.case.tolerances[piece.result] >= 0.5
            for zeros in [np.zeros(piece.values.shape, self.case.results[piece.result].dtype)]
        )

    @cached_property
    def check_accepts_zeros(self) -> bool:
        """Whether the lab's own check lets zeros pass, as one that forgets to return does."""
        case = self.case
        if case.lab.check is None or self.is_blank or case.held_bytes > _MAX_BYTES_CHECKED_TWICE:
            return False
        with suppress(LabError), np.errstate(all="ignore"):
            return not self.ask_lab([np.zeros(like.shape, like.dtype) for like in case.results])
        return False

    @cached_property
    def is_blank(self) -> bool:
        """Whether the truth is empty, zeros, NaNs or as good as unchanged: a pass shows nothing."""
        if self.case.lab.check is not None:
            return not any(result.size for result in self.case.results)
        return all(map(self._is_blank, self.case.expected))

    def ask_lab(self, results: Sequence[HostArray]) -> str:
        """What the lab's own check has against them."""
        check = self.case.lab.check
        assert check is not None
        with blame(check):
            try:
                answer = check(*results, *map_arrays(np.asarray, self.case.inputs))
            except AssertionError as error:
                return describe(error)
        if isinstance(answer, bool | np.bool_):
            return "" if answer else "the lab's check returned False"
        if isinstance(answer, np.ndarray) and answer.dtype == bool:
            return "" if answer.all() else f"{accuracy.locate(~answer)} refused by the lab's check"
        if not isinstance(answer, str | None):
            what = f"check must return a message, None or bools, not {type(answer).__name__}"
            raise LabError(at_definition(check, what))
        return "" if answer is None else answer or "the lab's check failed"

    def _is_blank(self, piece: Piece) -> bool:
        if (before := self.case.before(piece)) is None:
            parts = sample(piece.values), piece.values  # The first nearly always tells, and soon.
            return not any(np.nan_to_num(part).any() for part in parts)
        untouched = before.astype(self.case.results[piece.result].dtype)
        return not self.compare(piece, untouched)[0].bad.any()

    def _is_for_integers(self, got: HostArray) -> bool:
        """Whether the tolerance is meant for integers, as in a lab of pixels with no float."""
        arrays = arrays_in((self.case.inputs, self.case.outputs))
        is_sample = got.itemsize <= 2 and got.dtype.kind != "b"
        return is_sample and not any(is_inexact(array.dtype) for array in arrays)

    def _compare_integers(self, piece: Piece, got: HostArray) -> Comparison:
        """A tolerance only lets a value round either way where the truth could."""
        found, tolerance = compare(got, piece.values, 0), self.case.tolerances[piece.result]
        if not (tolerance and found.bad.any()) or got.dtype.kind == "b":
            return found
        if is_inexact(piece.values.dtype):
            return compare(got, piece.values, 0, slack=0.499)
        noise = self.noise(min(tolerance, _MAX_NUDGE_OF_INTEGERS))[piece]
        return compare(got, piece.values, 0, slack=1.0 * ((noise > 0) & (noise <= 2)))

    def _limit_of_change(self, piece: Piece, got: HostArray) -> Any:
        """For an update in place, the scales that allow a share of it, and the sum's roundings."""
        if not is_inexact(got.dtype) or (before := self.case.before(piece)) is None:
            return None
        tolerance = self.case.tolerances[piece.result]
        rounding = float(accuracy.finfo(got.dtype).eps) * (4 if got.itemsize > 2 else 1)
        with np.errstate(all="ignore"):
            change = np.asarray(abs(piece.values - before))
            usual = _scales(change[change > 0], self._typical_input)[1]
            share = max(tolerance, _MIN_TOLERANCE_OF_CHANGE) * np.fmax(change, usual)
            return (share + rounding * np.fmax(abs(piece.values), abs(before))) / tolerance

    @cached_property
    def _typical_input(self) -> float:
        """The least of the inputs' median magnitudes, among the floats if there are any."""
        arrays = [x for x in arrays_in(self.case.inputs) if accuracy.is_numeric(x.dtype)]
        chosen = [array for array in arrays if is_inexact(array.dtype)] or arrays
        return min(filter(None, map(typical, chosen[:16])), default=1.0)


def sample(array: Any) -> HostArray:
    """A few thousand of the elements, or all if there are no more."""
    values = array.tile if isinstance(array, TiledArray) else array
    if values.size <= _SAMPLED_ELEMENTS:
        return np.ravel(values)
    places = np.random.default_rng(0).integers(0, values.size, _SAMPLED_ELEMENTS)
    return np.asarray(values.flat[places])


def typical(array: Any) -> float:
    """The median magnitude of the elements that are finite and not zero; else 0."""
    sizes = _magnitudes(array)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def _magnitudes(array: Any) -> HostArray:
    sizes = abs(1.0 * accuracy.as_comparable(sample(array)))
    return np.asarray(sizes[np.isfinite(sizes)])


def _scales(values: HostArray, typical_input: float) -> tuple[float, float]:
    whole, sizes = rms(values), _magnitudes(values)
    if not sizes.size:
        return whole, whole
    # Among values 1% apart, so that a mask counts once however much of the result it fills.
    fractions, exponents = np.frexp(sizes)
    small = np.quantile(np.unique(np.ldexp(fractions.round(2), exponents)), 0.05, method="lower")
    huge = max(_HUGE_OVER_SMALL * small, _HUGE_OVER_INPUT * typical_input)
    ordinary = max(rms(sizes[sizes <= huge]), typical_input / 8)
    return whole, ordinary if whole > 2 * ordinary else whole


def _index_text(index: Any) -> str:
    def text(part: Any) -> str:
        if not isinstance(part, slice):
            return "..." if part is ... else str(part)
        ends = ("" if end is None else str(end) for end in (part.start, part.stop, part.step))
        return ":".join(ends).removesuffix(":")

    return f"[{', '.join(map(text, index if isinstance(index, tuple) else (index,)))}]"
