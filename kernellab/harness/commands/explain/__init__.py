"""Profiles each chosen variant on the emulator, with the launch that a real GPU would get."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from kernellab import __version__
from kernellab.backends import nvrtc
from kernellab.backends.base import Backend
from kernellab.backends.cache import BoundedCache
from kernellab.backends.emulator.backend import open_backend
from kernellab.backends.emulator.profile import profiling
from kernellab.backends.layout import HostArray
from kernellab.backends.occupancy import ARCHITECTURES, canonical_architecture
from kernellab.errors import UnavailableError
from kernellab.harness.commands.bench import Progress, check_seed_and_timeout, now
from kernellab.harness.commands.explain.bottleneck import MULTIPROCESSORS, rank_suspects
from kernellab.harness.commands.explain.kernels import CodeWanted, find_disassembler, model_kernels
from kernellab.harness.engine.steps import TIMEOUTS_S, Candidate, lost_outcome
from kernellab.harness.lab import Lab, Parameters
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection, workload_points
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.loaded_case import LoadedCase
from kernellab.harness.process.shipping import pack
from kernellab.harness.process.worker import Worker, WorkerDied
from kernellab.harness.records import Outcome, Status, as_scalars
from kernellab.harness.records.explain import ExplainRun, Explanation

TRACED_ACCESSES = 100_000
_MAX_ROWS = 256

Traces = tuple[HostArray, ...]
"""One for each launch of a call."""


@dataclass(frozen=True)
class ExplainOptions:
    code: CodeWanted
    seed: int = 0
    from_checks: bool = False
    """The selection's points name checks, and not workloads."""
    traced_accesses: int = 0
    timeout_s: float | None = None

    def __post_init__(self) -> None:
        check_seed_and_timeout(self.seed, self.timeout_s)


@dataclass(frozen=True)
class _Job:
    lab: Lab
    """A parcel, until a worker receives it."""
    parameters: Parameters
    options: ExplainOptions


def chosen_points(
    workloads: Sequence[int | str], cases: Sequence[int | str]
) -> Sequence[int | str]:
    if workloads and cases:
        raise ValueError("explain takes a workload or a case, not both")
    return workloads or cases


def run_explain(
    loaded: Sequence[Loaded],
    selection: Selection,
    options: ExplainOptions,
    progress: Progress = lambda *_: None,
) -> tuple[ExplainRun, list[Traces]]:
    """The traces are in the order of the explanations."""
    code = replace(options.code, architecture=canonical_architecture(options.code.architecture))
    timeout_s = options.timeout_s or TIMEOUTS_S["emulator"]
    options, notes = replace(options, code=code, timeout_s=timeout_s), _check_tools(code)
    plans = list(_plan(selection.choose_labs(loaded), selection, options))
    total = sum(len(candidates) for _, _, candidates in plans)
    if total > _MAX_ROWS:
        raise LabError(f"that is {total} configs and workloads; explain takes {_MAX_ROWS} at most")
    explanations, traces, done = [], [], 0
    with Worker() as worker:
        for lab, point, candidates in plans:
            job = _Job(pack(lab), point.parameters, options)  # type: ignore[arg-type]
            results = worker.map(_explain, job, candidates)
            for candidate, result in zip(candidates, results, strict=True):
                progress(done := done + 1, total, f"{lab.name}: {candidate.name}")
                if isinstance(result, WorkerDied):
                    result = _blank(candidate, lost_outcome(result, timeout_s)), ()
                explanations.append(replace(result[0], lab=lab.name, workload=point.label))
                traces.append(result[1])
    if not explanations:
        raise LabError(
            "nothing that was chosen has a CUDA variant and a workload to explain; "
            "see `kernellab list LAB`"
        )
    run = ExplainRun(
        __version__, now(), options.seed, code.architecture, tuple(explanations), tuple(notes)
    )
    return run, traces


def _check_tools(code: CodeWanted) -> list[str]:
    open_backend()
    try:
        nvrtc.version()
    except UnavailableError as error:
        if code.ptx or code.sass:
            raise
        return [f"Registers, instructions and occupancy are left out: {error}."]
    if code.sass:
        find_disassembler()
    return []


def _plan(
    labs: Sequence[Loaded], selection: Selection, options: ExplainOptions
) -> Iterator[tuple[Lab, Point, list[Candidate]]]:
    """The workloads that were named; or else one, the first that `bench` would time."""
    for lab in (each.lab for each in labs):
        points, headlines = workload_points(lab, "cuda", selection)
        if options.from_checks or not workload_points(lab, "cuda", Selection())[0]:
            points = selection.choose_points(lab, lab.checks)
            headlines = points[-1:]
        candidates = [
            Candidate(variant.name, config)
            for variant in selection.choose_variants(lab, "emulator")
            for config in selection.choose_configs(variant)
        ]
        for point in points if selection.points else (headlines or points)[:1]:
            yield lab, point, candidates


def _blank(candidate: Candidate, outcome: Outcome) -> Explanation:
    return Explanation("", "", candidate.name, outcome, as_scalars(candidate.config))


# The rest runs in the worker.

_rigs: BoundedCache[LoadedCase] = BoundedCache(1)


@cache
def _full_size_emulator(architecture: str) -> Backend:
    """So that a variant which sizes its grid by the device launches as it would on one."""
    backend = open_backend()
    backend.multiprocessors = MULTIPROCESSORS
    backend.max_shared_bytes = ARCHITECTURES[architecture].max_shared_bytes
    return backend


def _rig(job: _Job) -> LoadedCase:
    key, options = (job.lab, repr(job.parameters)), job.options
    if loaded := _rigs.get(key):
        return loaded
    _rigs.clear()
    case = Case(job.lab, job.parameters, options.seed)
    backend = _full_size_emulator(options.code.architecture)
    if case.held_bytes > backend.memory_bytes // 2:
        raise LabError(
            f"this workload of {job.lab.name} needs {case.held_bytes / 1e9:.3g} GB, more than half "
            "of this machine's memory: choose a smaller one with --workload or --set"
        )
    return _rigs.put(key, LoadedCase(case, backend, options.timeout_s or 0))


def _explain(job: _Job, candidate: Candidate) -> tuple[Explanation, Traces]:
    loaded = _rig(job)
    case, variant = loaded.case, job.lab.variants[candidate.name]
    if not case.admits(variant):
        return _blank(candidate, Outcome(Status.SKIPPED, "it does not apply to this workload")), ()
    # Blocks that are left out write nothing, and zeros are the safest thing for a later launch.
    loaded.reset(0)
    try:
        with profiling(job.options.traced_accesses) as profiles:
            loaded.run(variant, candidate.config, loaded.backend.zeros)
        kernels = model_kernels(profiles, job.options.code)
    except (Exception, SystemExit) as error:
        outcome = loaded.recover(error, variant.function)
        if any(each.is_partial for each in profiles):
            caveat = (
                "An earlier launch ran only some of its blocks, so this one may have met zeros in "
                "place of its data. Try a smaller workload, where every block runs."
            )
            outcome = replace(outcome, message=f"{outcome.message}\n{caveat}")
        return _blank(candidate, outcome), ()
    if not kernels:
        return _blank(candidate, Outcome(Status.SKIPPED, "it launched no kernel")), ()
    needed_bytes = case.moved_bytes()
    first, *rest = rank_suspects(kernels, needed_bytes, case.flops() or 0)
    explanation = replace(
        _blank(candidate, Outcome(Status.OK)),
        needed_bytes=needed_bytes,
        kernels=kernels,
        bottleneck=first.name,
        reason=first.reason,
        next_suspects={each.name: each.reason for each in rest[:-1]},
    )
    return explanation, tuple(profile.trace for profile in profiles)
