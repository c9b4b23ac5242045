"""What a worker is sent: a case of a lab on a machine, and the candidates to try there."""

from __future__ import annotations

import gc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kernellab.backends.cache import BoundedCache
from kernellab.backends.registry import get_backend
from kernellab.harness.lab import Config, Parameters, Variant
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.measure.buffers import GUARD_BYTES
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.judge import Judge
from kernellab.harness.measure.loaded_case import LoadedCase
from kernellab.harness.process.guards import WorkerDied, limit_lab_code
from kernellab.harness.records import Machine, Outcome, Status

Kept = TypeVar("Kept")

_LAB_CODE_SLOWDOWN = 20
_MIN_LAB_CODE_S = 30
_judges: BoundedCache[Judge] = BoundedCache(256, 64 << 20)


@dataclass(frozen=True)
class Job:
    """A check or a workload of a lab, on a machine. Its methods run in the worker."""

    lab: Any
    """What `shipping.pack` gave, which is the Lab by the time a worker sees it."""
    parameters: Parameters
    seed: int
    machine: Machine
    timeout_s: float
    truth: bytes = b""
    """The reference's result, computed in another worker to save this one the wait."""

    def judge(self) -> Judge:
        """The case's judge, which is kept with it for the next candidate."""
        limit_lab_code(max(_LAB_CODE_SLOWDOWN * self.timeout_s, _MIN_LAB_CODE_S))
        has_gpu = self.machine.backend == "cuda"
        key = (self.lab, repr(self.parameters), self.seed, has_gpu)
        if (judge := _judges.get(key)) is None:
            judge = Judge(Case(self.lab, self.parameters, self.seed, has_gpu))
            _judges.put(key, judge, judge.case.held_bytes)
        return judge

    def load(self, judge: Judge, guard_bytes: int = GUARD_BYTES) -> LoadedCase:
        try:
            return LoadedCase(judge, get_backend(self.machine.backend), self.timeout_s, guard_bytes)
        except MemoryError as error:
            raise LabError(f"{self.lab.name} does not fit in memory here: {error}") from None


@dataclass(frozen=True)
class Candidate:
    """A variant at one config, or a peer."""

    name: str
    config: Config = field(default_factory=dict)
    is_peer: bool = False

    def variant_for(self, case: Case) -> Variant | None:
        """The variant of this name, if it applies to the case."""
        variant = case.lab.variants[self.name]
        return variant if case.admits(variant) else None


def kept_for_last_job(make: Callable[[Job], Kept]) -> Callable[[Job], Kept]:
    """`make`, with a cache of one that is freed before it is refilled: two may not fit."""
    kept: dict[object, Kept] = {}

    def get(job: Job) -> Kept:
        key = job.lab, repr(job.parameters), job.seed, job.machine, job.timeout_s
        if key not in kept:
            kept.clear()
            gc.collect(0)
            kept[key] = make(job)
        return kept[key]

    return get


def died(death: WorkerDied, timeout_s: float) -> Outcome:
    if death.timed_out:
        return Outcome(Status.TIMED_OUT, f"it did not end within {timeout_s:g} s")
    return Outcome(Status.CRASHED, death.cause)
