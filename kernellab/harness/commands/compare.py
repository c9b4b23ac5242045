"""Two sets of benchmark runs, row by row, judged against the noise that they show."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from kernellab.harness.records import BenchRun, Machine, Measurement, Outcome, Row, Timing, storage
from kernellab.harness.records.explain import ExplainRun
from kernellab.harness.records.storage import ResultsError

THRESHOLDS = {"cuda": 0.03, "cpu": 0.2}
"""The least change that counts. A CPU shares its cores, caches and clock with other programs."""

_STANDARD_ERRORS = 3
_ERROR_PER_SPREAD = 1.86
"""A median's standard error is this times half the interquartile range, over √samples."""
_MIN_SAMPLES = 3
_CPU_BURSTS = 3
_ASSUMED_NOISE = {"cuda": 0.05, "cpu": 0.5}
"""The noise of a row with too few samples to show its own."""
_JITTER_US = {"cuda": 0.5, "cpu": 10.0}
"""What the clock and the launch add in one process and not in the next."""


class Verdict(StrEnum):
    NEWLY_FAILING = "newly failing"
    SLOWER = "slower"
    WORSE = "worse"
    FASTER = "faster"
    BETTER = "better"
    FIXED = "fixed"
    STILL_FAILING = "still failing"
    INCONCLUSIVE = "inconclusive"
    ADDED = "added"
    REMOVED = "removed"
    SAME = "same"

    @property
    def is_alarm(self) -> bool:
        return self in (Verdict.NEWLY_FAILING, Verdict.SLOWER, Verdict.WORSE)


@dataclass(frozen=True)
class Change:
    """How one config's time on one workload has changed."""

    lab: str
    workload: str
    row: Row
    old_row: Row
    """The old row has another config if the variant's default has changed."""
    verdict: Verdict
    old_us: float | None
    new_us: float | None
    noise: float | None
    """The ratio, less one, by which the two times could differ by chance."""
    failure: Outcome | None


@dataclass(frozen=True)
class Comparison:
    old: Machine
    new: Machine
    threshold: float
    changes: tuple[Change, ...]

    @property
    def alarms(self) -> list[Change]:
        return [change for change in self.changes if change.verdict.is_alarm]

    @property
    def executed(self) -> bool:
        """Whether any row was timed on both sides, or has been fixed."""
        return any(
            change.noise is not None or change.verdict is Verdict.FIXED for change in self.changes
        )


Repeats = Sequence[tuple[Measurement, Row]]
"""One row, in each of a side's runs that has it."""
Rows = Mapping[tuple[object, object], Repeats]
"""A side's rows, by variant and workload and then by config."""


def read_runs(*sides: Path) -> list[list[Any]]:
    """Each side's runs, from a file or a folder. All are of `bench`, or all of `explain`."""
    found = []
    for path in map(Path.expanduser, sides):
        files = sorted(path.glob("*.json")) if path.is_dir() else [path]
        if not (runs := list(map(storage.read, files))):
            raise ResultsError(f"{path} holds no .json file")
        if not all(isinstance(run, BenchRun | ExplainRun) for run in runs):
            raise ResultsError(f"{path} is not a benchmark, nor a file of `explain --json`")
        if len({_model(run.machine) for run in runs if isinstance(run, BenchRun)}) > 1:
            raise ResultsError(f"{path} holds runs from different devices, which are not repeats")
        found.append(runs)
    if len({type(run) for runs in found for run in runs}) > 1:
        raise ResultsError("times from `bench` cannot be compared with counts from `explain`")
    return found


def checked_threshold(threshold: float) -> float:
    if not 0 <= threshold < math.inf:
        raise ValueError(f"the threshold must be zero or more, not {100 * threshold:g}%")
    return threshold


def compare(
    old: Sequence[BenchRun],
    new: Sequence[BenchRun],
    threshold: float | None = None,
    *,
    any_device: bool = False,
) -> Comparison:
    before, after = old[0].machine, new[0].machine
    is_one_model = _model(before) == _model(after)
    if not (is_one_model or any_device):
        raise ResultsError(
            f"these runs come from different devices ({before.summary()}; and {after.summary()}). "
            "Pass --any-device to compare them all the same"
        )
    backend = "cuda" if before.backend == after.backend == "cuda" else "cpu"
    threshold = checked_threshold(THRESHOLDS[backend] if threshold is None else threshold)
    old_rows, new_rows = _by_row(old), _by_row(new)
    pairs = [(old_rows.get(key, ()), new_rows.get(key, ())) for key in new_rows | old_rows]
    changes = tuple(
        _judge(*pair, threshold, backend, is_one_model)
        for pair in (*pairs, *_changed_defaults(old_rows, new_rows))
    )
    return Comparison(before, after, threshold, changes)


def _model(machine: Machine) -> object:
    return machine.backend, machine.device, machine.threads, machine.multiprocessors


def _by_row(runs: Sequence[BenchRun]) -> dict[tuple[object, object], list[tuple[Measurement, Row]]]:
    """The variants' rows. Peers are not the code under test."""
    found: dict[tuple[object, object], list[tuple[Measurement, Row]]] = defaultdict(list)
    for measured in (measurement for run in runs for measurement in run.measurements):
        for row in measured.rows:
            if not row.is_peer:
                place = (measured.lab, row.name, frozenset(measured.parameters.items()))
                found[place, frozenset(row.config.items())].append((measured, row))
    return found


def _changed_defaults(old: Rows, new: Rows) -> Iterator[tuple[Repeats, Repeats]]:
    """A worse default slows a variant down, though each of its configs is as fast as it was."""
    before, after = (
        {place: config for (place, config), seen in side.items() if seen[0][1].is_default}
        for side in (old, new)
    )
    for place, config in after.items():
        if before.get(place, config) != config:
            yield old[place, before[place]], new[place, config]


def _judge(
    old: Repeats, new: Repeats, threshold: float, backend: str, is_one_model: bool
) -> Change:
    old_timings, new_timings = ([r.timing for _, r in side if r.timing] for side in (old, new))
    old_us, new_us = (_median_us(side) if side else None for side in (old_timings, new_timings))
    had_failed, failure, noise = _failure(old), _failure(new), None
    if failure:
        verdict = Verdict.STILL_FAILING if had_failed else Verdict.NEWLY_FAILING
    elif had_failed and new_us:
        verdict = Verdict.FIXED
    elif old_us and new_us:
        noise = math.hypot(_noise(old, backend), _noise(new, backend))
        noise += _JITTER_US[backend] / min(old_us, new_us) + is_one_model * _drift(old, new)
        verdict = _by_time(old_timings, new_timings, noise, threshold)
    else:
        verdict = Verdict.INCONCLUSIVE if old and new else Verdict.ADDED if new else Verdict.REMOVED
    measured, row = (new or old)[0]
    old_row = (old or new)[0][1]
    return Change(
        measured.lab, measured.workload, row, old_row, verdict, old_us, new_us, noise, failure
    )


def _by_time(
    old: Sequence[Timing], new: Sequence[Timing], noise: float, threshold: float
) -> Verdict:
    ratio, bar = _median_us(new) / _median_us(old), 1 + max(noise, threshold)
    # Interference only adds time, so a real change moves the fastest sample too.
    fastest = _fastest_us(new) / _fastest_us(old)
    if ratio > bar and fastest > math.sqrt(bar):
        return Verdict.SLOWER
    if 1 / ratio > bar and 1 / fastest > math.sqrt(bar):
        return Verdict.FASTER
    return Verdict.SAME if max(_gap(ratio), noise) <= threshold else Verdict.INCONCLUSIVE


def _noise(side: Repeats, backend: str) -> float:
    """One side's noise: what its samples show within a run, or its medians between runs."""
    timed = [(row.timing, measured.copy) for measured, row in side if row.timing]
    within = statistics.median(_sampling_error(*pair, backend) for pair in timed)
    medians = [timing.median_us for timing, _ in timed]
    return max(within / math.sqrt(len(timed)), _gap(max(medians) / min(medians)))


def _sampling_error(timing: Timing, copy: Timing | None, backend: str) -> float:
    count, spread = len(timing.samples_us), timing.spread
    if count < _MIN_SAMPLES:
        return _ASSUMED_NOISE[backend]
    if backend == "cpu":
        # Other programs disturb whole bursts, and the copy may show what this row chanced to miss.
        count, spread = _CPU_BURSTS, max(spread, copy.spread if copy else 0)
    return _STANDARD_ERRORS * _ERROR_PER_SPREAD * spread / math.sqrt(count)


def _drift(old: Repeats, new: Repeats) -> float:
    """How far the machine itself has moved, by the copy that was timed beside the row."""
    if old[0][0].bytes != new[0][0].bytes:
        return 0.0  # Copies of two sizes say nothing about the machine.
    before, after = ([found.copy for found, _ in side if found.copy] for side in (old, new))
    return _gap(_median_us(after) / _median_us(before)) if before and after else 0.0


def _failure(side: Repeats) -> Outcome | None:
    return next((row.outcome for _, row in side if row.outcome.status.failed), None)


def _median_us(timings: Sequence[Timing]) -> float:
    return statistics.median(timing.median_us for timing in timings)


def _fastest_us(timings: Sequence[Timing]) -> float:
    return min(min(timing.samples_us) for timing in timings)


def _gap(ratio: float) -> float:
    return max(ratio, 1 / ratio) - 1
