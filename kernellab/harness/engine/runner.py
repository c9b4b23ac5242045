"""Where trials run: here, on one device, with the spare cores compiling ahead."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from typing import Protocol, Self

from kernellab.errors import KernelLabError
from kernellab.harness.commands.bench import choose_machine, settle
from kernellab.harness.engine import steps
from kernellab.harness.engine.steps import Candidate, Job, lost_outcome
from kernellab.harness.measure.dry_run import compile_only
from kernellab.harness.process.worker import Worker, WorkerDied, WorkerPool, usable_cores
from kernellab.harness.records import Machine, Outcome, Retiming, Status, Trial

Test = Callable[[Job, Candidate], Trial | None]
"""Runs in a worker process, and gives None if the variant does not apply."""
Results = Generator[tuple[int, Trial], None, None]
"""Each candidate's place in the list and its trial, in the order that they end."""

NOT_APPLICABLE = Trial(Outcome(Status.SKIPPED, "the variant does not apply"))
_FINAL_EFFORT = 3
_COMPILED_AHEAD_PER_CORE = 4


class Station(Protocol):
    machine: Machine

    def run(self, test: Test, job: Job, candidates: Sequence[Candidate]) -> Results: ...

    def final(self, job: Job, finalists: Sequence[Candidate]) -> Retiming: ...


def check_only(job: Job, candidate: Candidate) -> Trial | None:
    case = steps.case_of(job)
    variant = case.lab.variants[candidate.name]
    if not case.admits(variant):
        return None
    return Trial(steps.set_up(case, job).check(variant, candidate.config))


class LocalStation:
    def __init__(self, backend: str | None, environment: dict[str, str]) -> None:
        with contextlib.ExitStack() as stack:
            self._worker = stack.enter_context(Worker(environment))
            self.machine, self.notes = choose_machine(self._worker, backend)
            self._is_cpu = self.machine.backend == "cpu"
            self._helpers = usable_cores() if self._is_cpu else max(usable_cores() - 2, 1)
            self._crew = stack.enter_context(WorkerPool(self._helpers, lambda: Worker(environment)))
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def interrupt(self) -> None:
        """From any thread."""
        self._worker.interrupt()

    def run(self, test: Test, job: Job, candidates: Sequence[Candidate]) -> Results:
        ahead = _COMPILED_AHEAD_PER_CORE * self._helpers
        builds: list[Future[None]] = []
        try:
            for place, candidate in enumerate(candidates):
                # Nothing else may run while the CPU is being timed, so there the two take turns.
                if len(candidates) > 1 and not (self._is_cpu and place < len(builds)):
                    later = candidates[len(builds) : place + ahead]
                    builds += [self._crew.submit(_compile, job, each) for each in later]
                for build in builds[place : None if self._is_cpu else place + 1]:
                    build.result()
                (result,) = self._worker.map(test, job, [candidate])
                if isinstance(result, WorkerDied):
                    result = Trial(lost_outcome(result, job.timeout_s))
                yield place, result or NOT_APPLICABLE
        finally:
            for build in builds:
                build.cancel()

    def final(self, job: Job, finalists: Sequence[Candidate]) -> Retiming:
        return settle(self._worker, job, finalists, _FINAL_EFFORT)


def _compile(worker: Worker, job: Job, candidate: Candidate) -> None:
    # Whatever goes wrong here shows again in the trial.
    with contextlib.suppress(KernelLabError):
        list(worker.map(compile_only, job, [candidate]))
