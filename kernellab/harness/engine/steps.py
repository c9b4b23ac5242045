"""What a worker does with one candidate on one job. Every verdict comes from `LoadedCase.check`."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernellab.backends.base import Array, Unit
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.launch import Launch
from kernellab.backends.layout import Layout, dense
from kernellab.backends.session import Session, activate
from kernellab.harness.lab import Config, Variant
from kernellab.harness.measure import peers, sanitizer, tensor_cores
from kernellab.harness.measure.buffers import layout_of
from kernellab.harness.measure.dry_run import compile_only
from kernellab.harness.measure.hard_inputs import try_hard_inputs
from kernellab.harness.measure.jobs import Candidate, Job, kept_for_last_job
from kernellab.harness.measure.replay import ReplayTest
from kernellab.harness.measure.roofline import copies, peak_flops
from kernellab.harness.measure.timers import TimedCall, timer_of
from kernellab.harness.process.guards import silenced
from kernellab.harness.records import NOT_APPLICABLE, Outcome, Retiming, Status, Trial

_MAX_SHIPPED_ELEMENTS = 1 << 24


def check(job: Job, candidate: Candidate, *, is_sanitized: bool = False) -> Trial:
    """The check alone; for a GPU that is not here, only the compilation."""
    if job.machine.backend == "nvrtc":
        return compile_only(job, candidate)
    judge = job.judge()
    if (variant := candidate.variant_for(judge.case)) is None:
        return NOT_APPLICABLE
    if is_sanitized:
        return Trial(sanitizer.check(job, variant, candidate.config))
    outcome = job.load(judge).check(variant, candidate.config)
    if outcome.status is Status.OK and not variant.inaccurate:
        outcome = try_hard_inputs(job, judge, variant, candidate.config, outcome)
    return Trial(outcome)


def check_and_time(job: Job, candidate: Candidate) -> Trial:
    """The check and, if it passes, a few samples."""
    workload = _workload_of(job)
    return workload.try_peer(candidate) if candidate.is_peer else workload.try_variant(candidate)


def retime(job: Job, finalists: Sequence[Candidate], effort: float) -> Retiming:
    """Time candidates that have passed again, beside the copy, and then check them again."""
    workload = _workload_of(job)
    loaded, timer, case, known = workload.loaded, workload.timer, workload.case, workload.calls
    # After a restart this process has yet to meet them.
    trials = {repr(new): check_and_time(job, new) for new in finalists if repr(new) not in known}
    calls = [known[key] for key in map(repr, finalists) if key in known]
    moved_bytes, flops = case.moved_bytes(), case.flops()
    limits = copies(loaded.backend, moved_bytes)
    timer.sample(dict.fromkeys(limits, 1), job.timeout_s)
    with activate(Session(loaded.backend)):
        timer.retime([*calls, *limits], job.timeout_s, effort)
        for call in calls if case.lab.host_timed and loaded.backend.on_device else ():
            timer.time_whole_call(call, job.timeout_s)
    trials |= {repr(timed): workload.confirm(timed) for timed in finalists if repr(timed) in known}
    return Retiming(
        [trials[repr(finalist)] for finalist in finalists],
        min((limit.timing() for limit in limits), key=lambda timing: timing.median_us),
        moved_bytes,
        flops,
        workload.peak_flops() if flops else None,
    )


def compute_truth(job: Job) -> bytes:
    """A job's `truth`; nothing, if sending it would cost more than computing it."""
    case = job.judge().case
    if case.uses_gpu:  # Another worker may be timing there.
        return b""
    if not case.is_sliced and sum(result.size for result in case.results) > _MAX_SHIPPED_ELEMENTS:
        return b""
    return pickle.dumps((case.fingerprint(), case.expected))


def warm_peer(min_bytes: int, job: Job, peer: Candidate) -> Trial:
    """Have a peer fill its own compile cache, if the workload moves at least so many bytes."""
    # Whatever goes wrong here shows again when the peer is timed.
    with contextlib.suppress(Exception):
        if (judge := job.judge()).case.moved_bytes() < min_bytes:
            return NOT_APPLICABLE
        if call := peers.prepare(peer.name, job.load(judge)):
            call()
    return Trial(Outcome(Status.OK))


class _Workload:
    """The job that this worker has loaded, and the calls that it has timed there."""

    def __init__(self, job: Job) -> None:
        judge = job.judge()
        self.case = judge.case
        if job.truth:
            fingerprint, expected = pickle.loads(job.truth)
            if fingerprint == self.case.fingerprint():
                self.case.expected = expected
        self.loaded = job.load(judge)
        self.replay_test = ReplayTest(self.loaded, job.parameters)
        self.timer = timer_of(self.loaded.backend)
        self.calls: dict[str, TimedCall] = {}
        self.units: set[Unit] = set()

    def try_variant(self, candidate: Candidate) -> Trial:
        if (variant := candidate.variant_for(self.case)) is None:
            return NOT_APPLICABLE
        outcome = self.loaded.check(variant, candidate.config)
        if not outcome.status.passed:
            return Trial(outcome)
        timed = self._timed_call(variant, candidate.config)
        try:
            self._screen(timed)
        except Exception as error:
            return Trial(self.loaded.recover(error, variant.function))
        self.calls[repr(candidate)] = timed
        return Trial(outcome, timed.timing())

    def try_peer(self, candidate: Candidate) -> Trial:
        loaded = self.loaded
        loaded.reload_changed_inputs()
        loaded.restore()
        try:
            if (call := peers.prepare(candidate.name, loaded)) is None:
                return NOT_APPLICABLE
            # No time limit: the first call may compile, where this process cannot see it.
            outcome = peers.judge(call(), loaded)
            if not outcome.status.passed:
                return Trial(outcome)
            timed = TimedCall(call, loaded.restore)
            timed.extra_bytes = peers.bytes_taken(candidate.name, call, loaded)
            self.timer.screen(timed, loaded.timeout_s)
        except Exception as error:
            return Trial(replace(loaded.recover(error), status=Status.SKIPPED))
        if loaded.reload_changed_inputs():
            return Trial(Outcome(Status.WRONG, "it changed an input"))
        self.calls[repr(candidate)] = timed
        return Trial(outcome, timed.timing())

    @silenced()
    def confirm(self, candidate: Candidate) -> Trial:
        """A variant that is right only at first, or replays a result, must not keep its time."""
        timing = self.calls[repr(candidate)].timing()
        if candidate.is_peer or timing.median_us > 10 * self.timer.budget_us:
            return Trial(Outcome(Status.OK), timing)
        variant = self.case.lab.variants[candidate.name]
        outcome = self.loaded.check(variant, candidate.config)
        if outcome.status.passed:
            outcome = self.replay_test.run(variant, candidate.config) or outcome
        if outcome.status.passed:
            return Trial(outcome, timing)
        return Trial(replace(outcome, message=f"after passing once, {outcome.message}"))

    def peak_flops(self) -> float | None:
        """The peak of the tensor cores if a timed variant uses them, else of the ordinary ones."""
        backend = self.loaded.backend
        if isinstance(backend, CudaBackend) and (
            types := tensor_cores.used_by(self.units, backend)
        ):
            peaks = [tensor_cores.peak_flops(backend, operand) for operand in types]
            return None if None in peaks else max(filter(None, peaks))
        is_double = any(result.dtype == np.float64 for result in self.case.results)
        return peak_flops(backend, np.dtype("f8" if is_double else "f4"))

    def _timed_call(self, variant: Variant, config: Config) -> TimedCall:
        loaded, backend = self.loaded, self.loaded.backend
        outputs, inputs, function = loaded.outputs, loaded.inputs, variant.function
        layouts = [layout_of(output) for output in self.case.outputs]
        if backend.on_device or any(out.span != out.size or out.misalignment for out in layouts):
            return TimedCall(lambda: function(*outputs, *inputs, **config), loaded.restore)
        # On the CPU a peer pays for allocating its result, so we do too.
        layouts = [dense(layout.shape, layout.dtype, layout.order) for layout in layouts]
        return TimedCall(
            lambda: function(*map(backend.empty, layouts), *inputs, **config), loaded.restore
        )

    def _screen(self, timed: TimedCall) -> None:
        """Take the first samples, and count the memory of one call."""
        backend, call, taken = self.loaded.backend, timed.call, []

        def allocate(layout: Layout) -> Array:
            taken.append(layout.size * layout.dtype.itemsize)
            return backend.empty(layout)

        def counted() -> None:
            pool = backend.pool if isinstance(backend, CudaBackend) else None
            before = pool.requested_bytes if pool else 0
            taken.clear()
            call()
            timed.extra_bytes = pool.requested_bytes - before if pool else sum(taken)

        timed.call = counted
        launches: list[Launch] = []
        with activate(Session(backend, launches, allocate)):
            self.timer.screen(timed, self.loaded.timeout_s)
        self.units |= {launch.program.unit for launch in launches}
        timed.call = call


_workload_of = kept_for_last_job(_Workload)
