"""Profiles each chosen variant on the emulator, with the launch that a real GPU would get."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from kernellab.backends.base import Backend
from kernellab.backends.emulator.backend import open_backend
from kernellab.backends.emulator.profile import profiling
from kernellab.backends.layout import HostArray
from kernellab.harness.commands.explain.bottleneck import rank_suspects
from kernellab.harness.commands.explain.kernels import CodeWanted, find_disassembler, model_kernels
from kernellab.harness.engine.machines import Wanted
from kernellab.harness.engine.plan import Options, Policy, plan
from kernellab.harness.engine.runner import LocalRunner, Progress
from kernellab.harness.lab import Lab
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection, workload_points
from kernellab.harness.measure.jobs import Candidate, Job, kept_for_last_job
from kernellab.harness.measure.loaded_case import LoadedCase
from kernellab.harness.records import NOT_APPLICABLE, Machine, Outcome, Status, Trial, as_scalars
from kernellab.harness.records.explain import ExplainRun, Explanation, KernelModel

TRACED_ACCESSES = 100_000
_MAX_ROWS = 256
_MAY_HAVE_MET_ZEROS = (
    "An earlier launch ran only some of its blocks, so this one may have met zeros in place of its "
    "data. Try a smaller workload, where every block runs."
)

Traces = tuple[HostArray, ...]
"""The traced accesses of each launch of a call."""


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(Options):
    code: CodeWanted
    cases: Sequence[int | str] = ()
    """Checks to run, in place of the selection's workloads."""
    traced_accesses: int = 0


@dataclass(frozen=True)
class _Profile:
    kernels: tuple[KernelModel, ...]
    traces: Traces
    needed_bytes: int
    flops: int
    outcome = Outcome(Status.OK)


def run_explain(
    loaded: Sequence[Loaded], selection: Selection, options: ExplainOptions, progress: Progress
) -> tuple[ExplainRun, list[Traces]]:
    """The traces are in the order of the explanations."""

    def points(lab: Lab, _: Machine) -> list[Point]:
        """The workloads that were named; or else one, the first that `bench` would time."""
        if options.cases or not workload_points(lab, "cuda", Selection()):
            chosen = selection.choose_points(lab, lab.checks)
            return chosen if selection.points else chosen[-1:]
        chosen = workload_points(lab, "cuda", selection)
        return chosen if selection.points else sorted(chosen, key=lambda p: not p.is_headline)[:1]

    if options.cases and selection.points:
        raise ValueError("explain takes a workload or a case, not both")
    if options.code.sass:
        find_disassembler()
    selection = replace(selection, points=options.cases or selection.points)
    policy = Policy("explained", points, lambda _, variant, __: selection.choose_configs(variant))
    labs, rows, traces = selection.choose_labs(loaded), list[Explanation](), list[Traces]()
    with LocalRunner(Wanted(["emulator"], architectures=[options.code.architecture])) as runner:
        (_, gpu), notes = runner.machines, runner.notes
        tasks = plan(labs, selection, [gpu], options, policy, notes)
        if (total := sum(len(task.candidates) for task in tasks)) > _MAX_ROWS:
            raise LabError(f"that is {total} rows; explain takes {_MAX_ROWS} at most")
        for task in tasks:
            results = runner.run_in_turn(partial(_profile, options), task.job, task.candidates)
            for candidate, result in zip(task.candidates, results, strict=True):
                progress(len(rows) + 1, total, task.title)
                names = task.loaded.lab.name, task.point.label, candidate.name
                row = Explanation(*names, result.outcome, as_scalars(candidate.config))
                rows.append(_diagnosed(row, result) if isinstance(result, _Profile) else row)
                traces.append(result.traces if isinstance(result, _Profile) else ())
    fields = options.run_fields(notes)
    return ExplainRun(architecture=gpu.architecture, explanations=tuple(rows), **fields), traces


def _diagnosed(row: Explanation, profile: _Profile) -> Explanation:
    first, *rest = rank_suspects(profile.kernels, profile.needed_bytes, profile.flops)
    row = replace(row, needed_bytes=profile.needed_bytes, kernels=profile.kernels)
    others = {suspect.name: suspect.reason for suspect in rest[:-1]}
    return replace(row, bottleneck=first.name, reason=first.reason, next_suspects=others)


# The rest runs in the worker.


@cache
def _full_size_emulator(gpu: Machine) -> Backend:
    """An emulator of the GPU's size, for variants that size their grid by the device."""
    backend = open_backend()
    backend.multiprocessors, backend.max_shared_bytes = gpu.multiprocessors, gpu.max_shared_bytes
    return backend


@kept_for_last_job
def _load(job: Job) -> LoadedCase:
    judge, backend = job.judge(), _full_size_emulator(job.machine)
    case = judge.case
    if case.held_bytes > backend.memory_bytes // 2:
        raise LabError(
            f"this workload of {job.lab.name} needs {case.held_bytes / 1e9:.3g} GB, more than half "
            "of this machine's memory: choose a smaller one with --workload or --set"
        )
    return LoadedCase(judge, backend, job.timeout_s)


def _profile(options: ExplainOptions, job: Job, candidate: Candidate) -> Trial | _Profile:
    loaded, code = _load(job), replace(options.code, architecture=job.machine.architecture)
    if (variant := candidate.variant_for(loaded.case)) is None:
        return NOT_APPLICABLE
    # Blocks that are left out write nothing, and zeros are the safest thing for a later launch.
    loaded.reset(0)
    try:
        with profiling(options.traced_accesses) as profiles:
            loaded.run(variant, candidate.config, loaded.backend.zeros)
        kernels = model_kernels(profiles, code)
    except (Exception, SystemExit) as error:
        outcome = loaded.recover(error, variant.function)
        if any(profile.is_partial for profile in profiles):
            outcome = replace(outcome, message=f"{outcome.message}\n{_MAY_HAVE_MET_ZEROS}")
        return Trial(outcome)
    if not kernels:
        return Trial(Outcome(Status.SKIPPED, "it launched no kernel"))
    traces = tuple(profile.trace for profile in profiles)
    return _Profile(kernels, traces, loaded.case.moved_bytes(), loaded.case.flops() or 0)
