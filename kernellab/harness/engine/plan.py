"""Turns labs, the user's selection and a command's policy into tasks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from kernellab import __version__
from kernellab.backends.launch import cpu_geometry
from kernellab.backends.registry import canonical_name
from kernellab.errors import UnavailableError
from kernellab.harness.engine.machines import Wanted
from kernellab.harness.lab import Config, Lab, Variant
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection, ladder
from kernellab.harness.measure.jobs import Candidate, Job
from kernellab.harness.process.shipping import pack
from kernellab.harness.records import Machine, Measurement, Retiming, Row, Trial, as_scalars

TIMEOUTS_S = {"cuda": 10.0, "cpu": 30.0, "emulator": 55.0, "nvrtc": 55.0}
_TIMEOUT_RANGE_S = (0.01, 86400)
# In a new process glibc hands freed memory back at once, so a peer would pay for page faults that a
# long-running program does not, and that our pooled outputs do not either.
STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class NothingChosenError(LabError):
    """The selection leaves nothing to run on these machines."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """What every command takes."""

    seed: int = 0
    timeout_s: float | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        low, high = _TIMEOUT_RANGE_S
        if operator.index(self.seed) < 0:
            raise ValueError(f"the seed must be zero or more, not {self.seed}")
        if self.timeout_s is not None and not low <= self.timeout_s <= high:
            raise ValueError(f"the timeout must be from {low} to {high} seconds")

    def timeout_on(self, machine: Machine) -> float:
        return self.timeout_s or TIMEOUTS_S[machine.backend]

    def run_fields(self, notes: Iterable[str], warnings: Iterable[str] = ()) -> dict[str, Any]:
        """The fields that the record of every run has."""
        return {
            "version": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "seed": self.seed,
            "notes": tuple(dict.fromkeys(notes)),
            "warnings": tuple(dict.fromkeys(warnings)),
            "strict": self.strict,
        }


@dataclass(frozen=True, kw_only=True)
class TimedOptions(Options):
    """What the commands that time take."""

    backend: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        cpu_geometry(self.threads)
        if self.backend is not None and canonical_name(self.backend) not in ("cuda", "cpu"):
            raise UnavailableError(f"time on {self.backend} is not speed; use cuda or cpu")

    def wanted(self) -> Wanted:
        return Wanted.for_timing(self.backend)

    def environment(self) -> dict[str, str]:
        return STEADY_MALLOC | ({"OMP_NUM_THREADS": str(self.threads)} if self.threads else {})


@dataclass(frozen=True)
class Policy:
    """What a command runs, of all that the selection allows."""

    verb: str
    """What the command does to a variant, as in "nothing can be timed"."""
    points: Callable[[Lab, Machine], Sequence[Point]]
    configs: Callable[[Loaded, Variant, Machine], Sequence[Config]]


@dataclass(frozen=True, eq=False)
class Task:
    """The candidates to try on one case or workload, on one machine."""

    loaded: Loaded
    point: Point
    job: Job
    candidates: Sequence[Candidate]

    @property
    def group(self) -> object:
        """A key for the tasks of one lab on one machine, which have the same candidates."""
        return self.loaded.lab, self.job.machine

    @property
    def title(self) -> str:
        return f"{self.loaded.lab.name}: {self.point.label}"

    def row(self, candidate: Candidate, trial: Trial) -> Row:
        row = Row(candidate.name, trial.outcome, as_scalars(candidate.config), trial.timing)
        if candidate.is_peer:
            return replace(row, is_peer=True)
        variant = self.loaded.lab.variants[candidate.name]
        is_default = variant.default == candidate.config
        return replace(row, is_default=is_default, is_inaccurate=variant.inaccurate)

    def measurement(self, rows: Sequence[Row], retiming: Retiming | None = None) -> Measurement:
        lab, point = self.loaded.lab, self.point
        return Measurement(
            lab=lab.name,
            workload=point.label,
            parameters=as_scalars(point.parameters),
            bytes=retiming.moved_bytes if retiming else 0,
            rows=tuple(rows),
            shipped=ladder(lab, self.job.machine.backend)[-1].name,
            copy=retiming.copy if retiming else None,
            flops=retiming.flops if retiming else None,
            peak_flops=retiming.peak_flops if retiming else None,
            is_headline=point.is_headline,
        )


def _runnable(variants: Sequence[Variant], machine: Machine, notes: list[str]) -> list[Variant]:
    lacking = [variant for variant in variants if not variant.runs_on(machine.architecture)]
    for needs in dict.fromkeys(variant.needs for variant in lacking):
        names = ", ".join(variant.name for variant in lacking if variant.needs == needs)
        notes.append(f"Skipped on {machine.architecture}, for lack of {needs}: {names}.")
    return [variant for variant in variants if variant not in lacking]


def plan(
    labs: Sequence[Loaded],
    selection: Selection,
    machines: Sequence[Machine],
    options: Options,
    policy: Policy,
    notes: list[str],
) -> list[Task]:
    """Tasks by lab, machine and point. What the user might expect and is left out joins `notes`."""
    tasks = []
    for loaded in labs:
        lab, pickled = loaded.lab, pack(loaded.lab)
        if machines and not any(ladder(lab, machine.backend) for machine in machines):
            notes.append(f"{lab.name} has no variant for {machines[0].backend}.")
        for machine in machines:
            variants = _runnable(selection.choose_variants(lab, machine.backend), machine, notes)
            candidates = [
                Candidate(variant.name, config)
                for variant in variants
                for config in policy.configs(loaded, variant, machine)
            ]
            points = policy.points(lab, machine) if candidates else ()
            if candidates and not points:
                notes.append(f"{lab.name} has no such case or workload; see `kernellab list LAB`.")
            for point in points:
                timeout_s = options.timeout_on(machine)
                job = Job(pickled, point.parameters, options.seed, machine, timeout_s)
                tasks.append(Task(loaded, point, job, candidates))
    if not tasks:
        reasons = dict.fromkeys(reversed(notes))
        raise NothingChosenError(
            "\n".join([f"Nothing that was chosen can be {policy.verb} here.", *reasons])
        )
    return tasks
