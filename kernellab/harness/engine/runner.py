"""Runs steps in worker processes on this machine, where a crash or a hang costs one trial."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

from kernellab.errors import KernelLabError
from kernellab.harness.engine import steps
from kernellab.harness.engine.machines import Wanted, choose_machines
from kernellab.harness.measure.dry_run import compile_only
from kernellab.harness.measure.jobs import Candidate, Job, died
from kernellab.harness.process.guards import WorkerDied
from kernellab.harness.process.worker import Worker, WorkerPool, Wrapper, usable_cores
from kernellab.harness.records import Machine, Outcome, Retiming, Status, Trial

Result = TypeVar("Result")
Step = Callable[[Job, Candidate], Result]
Trials = Generator[tuple[int, Trial], None, None]
"""Each candidate's place in the list and its trial, in the order that they end."""
Progress = Callable[[int, int, str], None]
"""A callback that is told how many steps are done, of how many, and what is being done."""

_CONFIGS_PER_BUILD = 8
_JOBS_AHEAD_PER_CORE = 4


class Runner(Protocol):
    """This machine, or a cluster."""

    machines: list[Machine]
    notes: list[str]

    def run(self, step: Step[Trial], job: Job, candidates: Sequence[Candidate]) -> Trials: ...

    def retime(self, job: Job, finalists: Sequence[Candidate], effort: float) -> Retiming: ...


class LocalRunner(contextlib.AbstractContextManager["LocalRunner"]):
    """One worker that has the device to itself, and a pool for all that is not timed."""

    def __init__(
        self,
        wanted: Wanted,
        environment: Mapping[str, str] | None = None,
        *,
        jobs: int | None = None,
        wrapper: Wrapper | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            self.worker = stack.enter_context(Worker(environment, wrapper))
            self.machines, self.notes = self.worker.call(choose_machines, wanted)
            self._times_cpu = wanted.is_timed and self.machines[0].backend == "cpu"
            self._size = jobs or max(usable_cores() - (0 if self._times_cpu else 2), 1)
            workers = [Worker(environment, wrapper) for _ in range(self._size)]
            if not wanted.is_timed:
                workers[-1] = self.worker
            self._pool = stack.enter_context(WorkerPool(workers))
            self.close = stack.pop_all().close

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, step: Step[Trial], job: Job, candidates: Sequence[Candidate]) -> Trials:
        """One candidate at a time, while the pool compiles those that follow."""
        singles = [[candidate] for candidate in candidates]
        with contextlib.closing(self.prepare([(job, single) for single in singles])) as prepared:
            for place, _ in enumerate(prepared):
                yield place, next(self.run_in_turn(step, job, singles[place]))

    def run_in_turn(
        self, step: Step[Result], job: Job, candidates: Sequence[Candidate]
    ) -> Iterator[Result | Trial]:
        """One candidate at a time, with nothing compiled ahead."""
        return (_or_trial(found, job) for found in self.worker.map(partial(step, job), candidates))

    def run_in_parallel(
        self, step: Step[Result], pairs: Sequence[tuple[Job, Candidate]]
    ) -> Iterator[Result | Trial]:
        """Results from the whole pool, in order. What has timed out once is not tried again."""
        timed_out = set()

        def attempt(worker: Worker, job: Job, candidate: Candidate) -> Result | Trial:
            key = job.lab, job.machine, repr(candidate)
            if key in timed_out:
                return Trial(Outcome(Status.SKIPPED, "it timed out on an earlier case"))
            trial = _or_trial(next(worker.map(partial(step, job), [candidate])), job)
            if isinstance(trial, Trial) and trial.outcome.status is Status.TIMED_OUT:
                timed_out.add(key)
            return trial

        return map(Future.result, [self._pool.submit(attempt, *pair) for pair in pairs])

    def prepare(
        self, work: Sequence[tuple[Job, Sequence[Candidate]]]
    ) -> Generator[Job, None, None]:
        """Each job once the pool has compiled its kernels and, for a GPU, found its truth."""
        builds = (self._submit(work, number) for number in range(len(work)))
        ahead: deque[list[Future[Any]]] = deque()
        try:
            for job, _ in work:
                # Nothing else may run while the CPU is being timed, so there the two take turns.
                if not (self._times_cpu and ahead):
                    room = _JOBS_AHEAD_PER_CORE * self._size - len(ahead)
                    ahead += itertools.islice(builds, room)
                waited = itertools.chain(*ahead) if self._times_cpu else ahead[0]
                truths = [result for result in map(Future.result, waited) if type(result) is bytes]
                ahead.popleft()
                yield replace(job, truth=b"".join(truths))
        finally:
            for future in itertools.chain(*ahead):
                future.cancel()

    def retime(self, job: Job, finalists: Sequence[Candidate], effort: float) -> Retiming:
        """Time candidates that have passed, in alternation. If that dies, find which killed it."""
        step = partial(steps.retime, job, effort=effort)
        (together,) = self.worker.map(step, [finalists])
        if isinstance(together, Retiming):
            return together
        groups = [*([finalist] for finalist in finalists), []]
        *alone, copy = self.worker.map(step, groups)
        if isinstance(copy, WorkerDied):
            raise KernelLabError(f"{copy.cause} while it timed a plain copy")
        results = (one.trials[0] if isinstance(one, Retiming) else one for one in alone)
        return replace(copy, trials=[_or_trial(result, job) for result in results])

    def _submit(
        self, work: Sequence[tuple[Job, Sequence[Candidate]]], number: int
    ) -> list[Future[Any]]:
        job, candidates = work[number]
        if len(work) == len(candidates) == 1:
            return []
        variants = [candidate for candidate in candidates if not candidate.is_peer]
        # Neighbouring jobs need the same kernels. In different orders, they share the work out.
        random.Random(number).shuffle(variants)
        count = min(-(-len(variants) // _CONFIGS_PER_BUILD), self._size)
        submit, build = partial(self._pool.submit, _run_ahead), partial(compile_only, job)
        futures = [submit(build, variants[first::count]) for first in range(count)]
        is_new_on_gpu = job is not work[number - 1][0] and not self._times_cpu
        return [*futures, submit(steps.compute_truth, [job])] if is_new_on_gpu else futures


def _run_ahead(worker: Worker, function: Callable[[Any], Any], items: list[Any]) -> Any:
    # Whatever goes wrong here shows again in the trial.
    with contextlib.suppress(KernelLabError):
        return list(worker.map(function, items))[-1]


def _or_trial(result: Result | WorkerDied, job: Job) -> Result | Trial:
    return Trial(died(result, job.timeout_s)) if isinstance(result, WorkerDied) else result
