"""Takes a variant through a workload with no GPU: its launches' limits, and a few of its blocks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial

from kernellab.backends.cache import BoundedCache
from kernellab.backends.emulator.sampling import SamplingBackend
from kernellab.errors import KernelLabError
from kernellab.harness.engine.machines import MULTIPROCESSORS
from kernellab.harness.measure.dry_run import dry_backend, dry_call
from kernellab.harness.measure.jobs import Candidate, Job
from kernellab.harness.measure.mapped import mapping_large_arrays
from kernellab.harness.measure.sketch import Sketch
from kernellab.harness.process.guards import if_it_dies, limit_lab_code, memory_limit, silenced
from kernellab.harness.records import Outcome, Status, Trial

OVERFLOW_BYTES = 1 << 31
"""From here up, a workload may have an offset that 32 bits cannot hold."""

_MAX_SECONDS = 10
_MAX_BYTES = 1 << 30
# Of a launch, in warps' instructions. A loop over a whole array overflows only near its end.
_BUDGET, _BUDGET_PAST_OVERFLOW = 200_000, 8_000_000
_TOO_COSTLY = Trial(
    Outcome(Status.SKIPPED, f"it is too costly, at over {_MAX_SECONDS} s or {_MAX_BYTES >> 30} GiB")
)
_GUESSED = "The outputs' shapes were inferred from the checks. If they are not so, give outputs=."

_sketches: BoundedCache[Sketch] = BoundedCache(2)


def survey(job: Job, _: Candidate) -> Trial | tuple[int, list[str]]:
    """A workload's bytes and the variants that apply to it; or why it cannot be set up."""
    with _within_budget(_TOO_COSTLY):
        try:
            sketch, variants = _sketch(job, may_guess=True), job.lab.variants
            return sketch.held_bytes, [name for name in variants if sketch.admits(variants[name])]
        except (KernelLabError, MemoryError, OSError) as error:
            return Trial(Outcome(Status.SKIPPED, str(error) or "it does not fit in memory"))


def try_workload(job: Job, candidate: Candidate) -> Trial:
    """OK if some blocks ran, with a message if too few did; COMPILED if only limits were held."""
    with _within_budget(_TOO_COSTLY):
        outcome = _attempt(job, candidate, sketch := _sketch(job, may_guess=True))
    if sketch.is_guessed and outcome.status.failed:
        outcome = replace(outcome, message=f"{outcome.message}\n{_GUESSED}")
        # The reference has the last word, if it can be afforded.
        with _within_budget(Trial(outcome)), suppress(KernelLabError):
            if sketch.held_bytes < _MAX_BYTES:
                outcome = _attempt(job, candidate, _sketch(job, may_guess=False))
    return Trial(outcome)


def _attempt(job: Job, candidate: Candidate, sketch: Sketch) -> Outcome:
    call = partial(dry_call, job.lab.variants[candidate.name], candidate.config, sketch.arguments())
    if job.machine.backend != "emulator":
        return call(dry_backend(job.machine), _MAX_SECONDS)
    backend, may_overflow = _sampling_backend(), sketch.held_bytes >= OVERFLOW_BYTES
    backend.begin(_BUDGET_PAST_OVERFLOW if may_overflow else _BUDGET)
    outcome = call(backend, _MAX_SECONDS)
    if outcome.status is not Status.COMPILED:
        return outcome
    is_unsure = backend.is_cut_short and may_overflow
    return Outcome(Status.OK, "its blocks were too long to run to their end" * is_unsure)


def _sketch(job: Job, *, may_guess: bool) -> Sketch:
    key = (job.lab, repr(job.parameters), job.seed, may_guess)
    return _sketches.get(key) or _sketches.put(
        key, Sketch(job.lab, job.parameters, job.seed, may_guess)
    )


@cache
def _sampling_backend() -> SamplingBackend:
    backend = SamplingBackend()
    backend.multiprocessors = MULTIPROCESSORS
    return backend


@contextmanager
def _within_budget(fallback: Trial) -> Iterator[None]:
    """The worker dies, and `fallback` is its answer, if the body takes too much time or memory."""
    limit_lab_code(_MAX_SECONDS)
    handler = if_it_dies(lambda _: fallback)
    with handler, memory_limit(_MAX_BYTES), mapping_large_arrays(), silenced():
        yield
