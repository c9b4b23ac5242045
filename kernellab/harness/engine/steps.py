"""What a worker does with one config: check it, and time it.

Each function here takes a context and an item, as `Worker.map` calls it.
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
from kernellab.harness.lab import Config, Parameters, Variant
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.measure import peers
from kernellab.harness.measure.buffers import layout_of
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.launches import summarise
from kernellab.harness.measure.loaded_case import LoadedCase, failure
from kernellab.harness.measure.roofline import copies, peak_flops
from kernellab.harness.measure.timers import TimedCall, timer_of
from kernellab.harness.process.worker import WorkerDied
from kernellab.harness.records import Machine, Outcome, Retiming, Status, Trial

TIMEOUTS_S = {"cuda": 10.0, "cpu": 30.0, "emulator": 55.0}
_MAX_SHIPPED_ELEMENTS = 1 << 24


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


def lost_outcome(lost: WorkerDied, timeout_s: float) -> Outcome:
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
    if not case.is_sliced and sum(each.size for each in case.results) > _MAX_SHIPPED_ELEMENTS:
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
        self.loaded = set_up(case, job)
        self.timer = timer_of(self.loaded.backend)
        self.timed_calls: dict[str, TimedCall] = {}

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

    def rung(self, variant: Variant, config: Config) -> TimedCall:
        loaded, backend = self.loaded, self.loaded.backend
        outputs, inputs, function = loaded.outputs, loaded.inputs, variant.function
        layouts = [layout_of(output) for output in loaded.case.outputs]
        if backend.on_device or any(
            each.span != each.size or each.misalignment for each in layouts
        ):
            return TimedCall(lambda: function(*outputs, *inputs, **config), loaded.restore)
        # On the CPU a peer pays for allocating its result, so we do too.
        layouts = [dense(each.shape, each.dtype, each.order) for each in layouts]
        return TimedCall(
            lambda: function(*map(backend.empty, layouts), *inputs, **config), loaded.restore
        )

    def screen(self, timed_call: TimedCall) -> None:
        """Take the first samples, and count the memory of one call."""
        backend, call, taken = self.loaded.backend, timed_call.call, []

        def allocate(layout: Layout) -> Array:
            taken.append(layout.size * layout.dtype.itemsize)
            return backend.empty(layout)

        def counted() -> None:
            pool = backend.pool if isinstance(backend, CudaBackend) else None
            before = pool.requested_bytes if pool else 0
            taken.clear()
            call()
            timed_call.extra_bytes = pool.requested_bytes - before if pool else sum(taken)

        timed_call.call = counted
        with activate(Session(backend, None, allocate)):
            self.timer.screen(timed_call, self.loaded.timeout_s)
        timed_call.call = call


def set_up(case: Case, job: Job, **options: Any) -> LoadedCase:
    try:
        return LoadedCase(case, get_backend(job.machine.backend), job.timeout_s, **options)
    except MemoryError as error:
        raise LabError(f"{case.lab.name} does not fit in memory at this size: {error}") from None


def check_and_time(job: Job, candidate: Candidate) -> Trial | None:
    """A check on fresh poison and, if it passes, a few samples. None if it does not apply."""
    bench = _Bench.of(job)
    if candidate.is_peer:
        return _try_peer(bench, candidate)
    loaded = bench.loaded
    variant = loaded.case.lab.variants[candidate.name]
    if not loaded.case.admits(variant):
        return None
    outcome = loaded.check(variant, candidate.config)
    if not outcome.status.passed:
        return Trial(outcome)
    timed_call = bench.rung(variant, candidate.config)
    try:
        bench.screen(timed_call)
    except Exception as error:
        return Trial(loaded.recover(error, variant.function))
    bench.timed_calls[repr(candidate)] = timed_call
    return Trial(outcome, timed_call.timing())


def _try_peer(bench: _Bench, candidate: Candidate) -> Trial | None:
    loaded = bench.loaded
    loaded.reload_changed_inputs()
    loaded.restore()
    try:
        call = peers.prepare(candidate.name, loaded)
        if call is None:
            return None
        # No time limit: the first call may compile, where this process cannot see it.
        outcome = peers.judge(call(), loaded)
        if not outcome.status.passed:
            return Trial(outcome)
        timed_call = TimedCall(call, loaded.restore)
        timed_call.extra_bytes = peers.bytes_taken(candidate.name, call, loaded)
        bench.timer.screen(timed_call, loaded.timeout_s)
    except Exception as error:
        return Trial(replace(loaded.recover(error), status=Status.SKIPPED))
    if loaded.reload_changed_inputs():
        return Trial(Outcome(Status.WRONG, "it changed an input"))
    bench.timed_calls[repr(candidate)] = timed_call
    return Trial(outcome, timed_call.timing())


def warm_peer(job: Job, item: tuple[Candidate, int]) -> bool:
    """Have a peer fill its own compile cache, if the workload moves at least so many bytes."""
    (candidate, min_bytes), case = item, case_of(job)
    if case.moved_bytes() < min_bytes:
        return False
    # Whatever goes wrong here shows again when the peer is timed.
    with contextlib.suppress(Exception):
        if call := peers.prepare(candidate.name, set_up(case, job)):
            call()
    return True


def run_unchecked(job: Job, candidate: Candidate) -> Outcome:
    """The variant's kernels are the only ones launched."""
    case = case_of(job)
    loaded, variant = set_up(case, job), case.lab.variants[candidate.name]
    if not case.admits(variant):
        raise LabError(f"{variant.name} does not apply to this workload")
    try:
        return Outcome(Status.OK, launches=summarise(loaded.run(variant, candidate.config)))
    except Exception as error:
        return failure(error, variant.function)


def retime(job: Job, contest: tuple[Sequence[Candidate], float]) -> Retiming:
    """Time candidates that have passed again, with so much effort, and then check them again."""
    (candidates, effort), bench = contest, _Bench.of(job)
    loaded, timer, case = bench.loaded, bench.timer, bench.loaded.case
    # After a restart this process has yet to meet them.
    trials = {
        repr(each): check_and_time(job, each) or Trial(Outcome(Status.SKIPPED))
        for each in candidates
        if repr(each) not in bench.timed_calls
    }
    timed_calls = [
        bench.timed_calls[key] for key in map(repr, candidates) if key in bench.timed_calls
    ]
    moved_bytes, flops = case.moved_bytes(), case.flops()
    limits = copies(loaded.backend, moved_bytes)
    timer.sample(dict.fromkeys(limits, 1), job.timeout_s)
    with activate(Session(loaded.backend)):
        timer.retime([*timed_calls, *limits], job.timeout_s, effort)
        if case.lab.host_timed and loaded.backend.on_device:
            for timed_call in timed_calls:
                timer.time_whole_call(timed_call, job.timeout_s)
    for each in candidates:
        if repr(each) in bench.timed_calls:
            trials[repr(each)] = _confirm(loaded, each, bench.timed_calls[repr(each)])
    is_double = any(each.dtype == np.float64 for each in case.results)
    return Retiming(
        [trials[repr(each)] for each in candidates],
        min((limit.timing() for limit in limits), key=lambda timing: timing.median_us),
        moved_bytes,
        flops,
        peak_flops(loaded.backend, np.dtype("f8" if is_double else "f4")) if flops else None,
    )


def _confirm(loaded: LoadedCase, candidate: Candidate, timed_call: TimedCall) -> Trial:
    """A rung that is right only the first time must not keep the time of its later calls."""
    timing = timed_call.timing()
    if candidate.is_peer or timing.median_us > 10 * timer_of(loaded.backend).budget_us:
        return Trial(Outcome(Status.OK), timing)
    outcome = loaded.check(loaded.case.lab.variants[candidate.name], candidate.config)
    if outcome.status.passed:
        return Trial(outcome, timing)
    return Trial(replace(outcome, message=f"after passing once, {outcome.message}"))
