"""What a worker does with one config: check it, and time it.

Each function here takes a context and an item, as `Worker.each` calls it.
"""

from __future__ import annotations

import contextlib
import gc
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernellab.backends.base import Array
from kernellab.backends.cache import BoundedCache
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.layout import Layout, dense
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.harness import peers
from kernellab.harness.buffers import layout_of
from kernellab.harness.cases import Case
from kernellab.harness.lab import Config, Parameters, Variant
from kernellab.harness.launches import summarise
from kernellab.harness.limits import copies, peak_flops
from kernellab.harness.mistakes import LabError
from kernellab.harness.records import Final, Machine, Outcome, Status, Trial
from kernellab.harness.rig import Rig, failure
from kernellab.harness.timers import Subject, timer_of
from kernellab.harness.worker import Lost

TIMEOUTS_S = {"cuda": 10.0, "cpu": 30.0, "emulator": 55.0}
_MOST_SHIPPED_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Job:
    """A check or a workload of a lab, on a back end."""

    lab: Any
    """A parcel from `shipping.pack`, which is the Lab by the time a worker sees it."""
    parameters: Parameters
    seed: int
    machine: Machine
    timeout_s: float
    truth: bytes = b""
    """What `compute_truth` gave in another worker, to save this one the wait."""


@dataclass(frozen=True)
class Candidate:
    """A rung at one config, or a peer."""

    name: str
    config: Config = field(default_factory=dict)
    is_peer: bool = False


def lost_outcome(lost: Lost, timeout_s: float) -> Outcome:
    if lost.timed_out:
        return Outcome(Status.TIMED_OUT, f"it did not end within {timeout_s:g} s")
    return Outcome(Status.CRASHED, lost.cause)


_cases: BoundedCache[Case] = BoundedCache(256, 64 << 20)


def case_of(job: Job) -> Case:
    key = (job.lab, repr(job.parameters), job.seed)
    case = _cases.get(key)
    if case is None:
        case = Case(job.lab, job.parameters, job.seed)
        _cases.put(key, case, case.held_bytes)
    return case


def compute_truth(job: Job, _: object = None) -> bytes:
    """Nothing, if sending it would cost more than computing it."""
    case = case_of(job)
    if not case.is_sliced and sum(each.size for each in case.results) > _MOST_SHIPPED_ELEMENTS:
        return b""
    return pickle.dumps((case.fingerprint(), case.expected))


class _Bench:
    """The workload that this worker has set up, and what it has timed there."""

    current: _Bench | None = None

    def __init__(self, job: Job) -> None:
        case = case_of(job)
        if job.truth:
            fingerprint, expected = pickle.loads(job.truth)
            if fingerprint == case.fingerprint():
                case.expected = expected
        self.key = _Bench.key_of(job)
        self.rig = set_up(case, job)
        self.timer = timer_of(self.rig.backend)
        self.subjects: dict[str, Subject] = {}

    @staticmethod
    def key_of(job: Job) -> object:
        return job.lab, repr(job.parameters), job.seed, job.machine, job.timeout_s

    @classmethod
    def of(cls, job: Job) -> _Bench:
        if cls.current is None or cls.current.key != cls.key_of(job):
            cls.current = None
            gc.collect(0)
            cls.current = _Bench(job)
        return cls.current

    def rung(self, variant: Variant, config: Config) -> Subject:
        rig, backend = self.rig, self.rig.backend
        outputs, inputs, function = rig.outputs, rig.inputs, variant.function
        layouts = [layout_of(output) for output in rig.case.outputs]
        if backend.on_device or any(
            each.span != each.size or each.misalignment for each in layouts
        ):
            return Subject(lambda: function(*outputs, *inputs, **config), rig.restore)
        # On the CPU a peer pays for allocating its result, so we do too.
        layouts = [dense(each.shape, each.dtype, each.order) for each in layouts]
        return Subject(
            lambda: function(*map(backend.empty, layouts), *inputs, **config), rig.restore
        )

    def screen(self, subject: Subject) -> None:
        """Take the first samples, and count the memory of one call."""
        backend, call, taken = self.rig.backend, subject.call, []

        def allocate(layout: Layout) -> Array:
            taken.append(layout.size * layout.dtype.itemsize)
            return backend.empty(layout)

        def counted() -> None:
            pool = backend.pool if isinstance(backend, CudaBackend) else None
            before = pool.requested_bytes if pool else 0
            taken.clear()
            call()
            subject.extra_bytes = pool.requested_bytes - before if pool else sum(taken)

        subject.call = counted
        with activate(Session(backend, None, allocate)):
            self.timer.screen(subject, self.rig.timeout_s)
        subject.call = call


def set_up(case: Case, job: Job, **options: Any) -> Rig:
    try:
        return Rig(case, get_backend(job.machine.backend), job.timeout_s, **options)
    except MemoryError as error:
        raise LabError(f"{case.lab.name} does not fit in memory at this size: {error}") from None


def check_and_time(job: Job, candidate: Candidate) -> Trial | None:
    """A check on fresh poison and, if it passes, a few samples. None if it does not apply."""
    bench = _Bench.of(job)
    if candidate.is_peer:
        return _try_peer(bench, candidate)
    rig = bench.rig
    variant = rig.case.lab.variants[candidate.name]
    if not rig.case.admits(variant):
        return None
    outcome = rig.check(variant, candidate.config)
    if not outcome.status.passed:
        return Trial(outcome)
    subject = bench.rung(variant, candidate.config)
    try:
        bench.screen(subject)
    except Exception as error:
        return Trial(rig.recover(error, variant.function))
    bench.subjects[repr(candidate)] = subject
    return Trial(outcome, subject.timing())


def _try_peer(bench: _Bench, candidate: Candidate) -> Trial | None:
    rig = bench.rig
    rig.reload_changed_inputs()
    rig.restore()
    try:
        call = peers.prepare(candidate.name, rig)
        if call is None:
            return None
        # No time limit: the first call may compile, where this process cannot see it.
        outcome = peers.judge(call(), rig)
        if not outcome.status.passed:
            return Trial(outcome)
        subject = Subject(call, rig.restore)
        subject.extra_bytes = peers.bytes_taken(candidate.name, call, rig)
        bench.timer.screen(subject, rig.timeout_s)
    except Exception as error:
        return Trial(replace(rig.recover(error), status=Status.SKIPPED))
    if rig.reload_changed_inputs():
        return Trial(Outcome(Status.WRONG, "it changed an input"))
    bench.subjects[repr(candidate)] = subject
    return Trial(outcome, subject.timing())


def warm_peer(job: Job, item: tuple[Candidate, int]) -> bool:
    """Have a peer fill its own compile cache, if the workload moves at least so many bytes."""
    (candidate, least_bytes), case = item, case_of(job)
    if case.moved_bytes() < least_bytes:
        return False
    # Whatever goes wrong here shows again when the peer is timed.
    with contextlib.suppress(Exception):
        if call := peers.prepare(candidate.name, set_up(case, job)):
            call()
    return True


def run_unchecked(job: Job, candidate: Candidate) -> Outcome:
    """The variant's kernels are the only ones launched."""
    case = case_of(job)
    rig, variant = set_up(case, job), case.lab.variants[candidate.name]
    if not case.admits(variant):
        raise LabError(f"{variant.name} does not apply to this workload")
    try:
        return Outcome(Status.OK, launches=summarise(rig.run(variant, candidate.config)))
    except Exception as error:
        return failure(error, variant.function)


def retime(job: Job, contest: tuple[Sequence[Candidate], float]) -> Final:
    """Time candidates that have passed again, with so much effort, and then check them again."""
    (candidates, effort), bench = contest, _Bench.of(job)
    rig, timer, case = bench.rig, bench.timer, bench.rig.case
    # After a restart this process has yet to meet them.
    trials = {
        repr(each): check_and_time(job, each) or Trial(Outcome(Status.SKIPPED))
        for each in candidates
        if repr(each) not in bench.subjects
    }
    subjects = [bench.subjects[key] for key in map(repr, candidates) if key in bench.subjects]
    moved_bytes, flops = case.moved_bytes(), case.flops()
    limits = copies(rig.backend, moved_bytes)
    timer.sample(dict.fromkeys(limits, 1), job.timeout_s)
    with activate(Session(rig.backend)):
        timer.settle([*subjects, *limits], job.timeout_s, effort)
        if case.lab.host_timed and rig.backend.on_device:
            for subject in subjects:
                timer.time_whole_call(subject, job.timeout_s)
    for each in candidates:
        if repr(each) in bench.subjects:
            trials[repr(each)] = _confirm(rig, each, bench.subjects[repr(each)])
    is_double = any(each.dtype == np.float64 for each in case.results)
    return Final(
        [trials[repr(each)] for each in candidates],
        min((limit.timing() for limit in limits), key=lambda timing: timing.median_us),
        moved_bytes,
        flops,
        peak_flops(rig.backend, np.dtype("f8" if is_double else "f4")) if flops else None,
    )


def _confirm(rig: Rig, candidate: Candidate, subject: Subject) -> Trial:
    """A rung that is right only the first time must not keep the time of its later calls."""
    timing = subject.timing()
    if candidate.is_peer or timing.median_us > 10 * timer_of(rig.backend).budget_us:
        return Trial(Outcome(Status.OK), timing)
    outcome = rig.check(rig.case.lab.variants[candidate.name], candidate.config)
    if outcome.status.passed:
        return Trial(outcome, timing)
    return Trial(replace(outcome, message=f"after passing once, {outcome.message}"))
