"""Checks every chosen rung on every chosen case, on each back end that works here."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kernellab import __version__
from kernellab.backends.occupancy import ARCHITECTURES, canonical_architecture
from kernellab.backends.registry import canonical_name
from kernellab.errors import UnavailableError
from kernellab.harness.commands.bench import Progress, check_seed_and_timeout, now
from kernellab.harness.engine import steps
from kernellab.harness.engine.machines import probe
from kernellab.harness.engine.steps import TIMEOUTS_S, Candidate, Job, lost_outcome
from kernellab.harness.lab import Parameters
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection
from kernellab.harness.measure import sanitizer
from kernellab.harness.measure.dry_run import compile_only
from kernellab.harness.measure.loaded_case import EXTREME_POISONS
from kernellab.harness.process.shipping import pack
from kernellab.harness.process.worker import Worker, WorkerDied, WorkerPool, usable_cores
from kernellab.harness.records import Check, Machine, Outcome, Status, VerifyRun, as_scalars

_DEFAULT_ARCHITECTURE = "sm_90"
_TYPICAL_MULTIPROCESSORS = 132
_CASES_PER_TASK = 8
_SAMPLED_CASES = 2
_MAX_WORKERS = 8
_SANITIZER_SLOWDOWN = 10


@dataclass(frozen=True)
class VerifyOptions:
    backends: Sequence[str] = ()
    seed: int = 0
    all_configs: bool = False
    architectures: Sequence[str] = ()
    sanitizer_tool: str | None = None
    timeout_s: float | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        check_seed_and_timeout(self.seed, self.timeout_s)


@dataclass(frozen=True)
class _Task:
    """One config on a few cases."""

    loaded: Loaded
    candidate: Candidate
    points: Sequence[Point]
    job: Job
    """Without its parameters."""
    turn: int

    @property
    def where(self) -> str:
        machine = self.job.machine
        return machine.architecture if machine.backend == "nvrtc" else machine.backend


@dataclass(frozen=True)
class _Weakness:
    """What a pass on a case fails to show."""

    is_lax: bool = False
    is_blank: bool = False
    is_only_python: bool = False


@dataclass(frozen=True)
class _Found:
    check: Check
    weakness: _Weakness


def run_verify(
    loaded: Sequence[Loaded],
    selection: Selection,
    options: VerifyOptions,
    progress: Progress = lambda *_: None,
) -> VerifyRun:
    labs, notes = selection.choose_labs(loaded), list[str]()
    tool = options.sanitizer_tool and sanitizer.canonical_tool(options.sanitizer_tool)
    options = replace(options, sanitizer_tool=tool)
    size = options.jobs or min(usable_cores(), _MAX_WORKERS)
    with WorkerPool(
        size, partial(Worker, wrapper=sanitizer.wrapper(tool) if tool else None)
    ) as crew:
        machines = crew.submit(_choose_machines, labs, options, notes).result()
        tasks = [task for each in labs for task in _plan(each, selection, options, machines, notes)]
        if not tasks:
            reasons = dict.fromkeys(reversed(notes))
            raise LabError("\n".join(["Nothing that was chosen can be checked here.", *reasons]))
        # Workers that are side by side then compile different kernels.
        queue = sorted(range(len(tasks)), key=lambda number: tasks[number].turn)
        futures = {number: crew.submit(_run, tasks[number], options) for number in queue}
        for done, number in enumerate(queue):
            task = tasks[number]
            progress(done, len(tasks), f"{task.loaded.lab.name}: {task.candidate.name}")
            futures[number].result()
    results = [futures[number].result() for number in range(len(tasks))]
    found = [each for result in results for each in result]
    checks = [each.check for each in found]
    warnings = dict.fromkeys(_warnings(found))
    if not (selection.narrows_points or selection.config):
        checks += [*_never_inaccurate(labs, checks), *_never_applied(tasks, checks)]
    return VerifyRun(
        __version__,
        now(),
        options.seed,
        tuple(machines),
        tuple(checks),
        tuple(warnings),
        tuple(dict.fromkeys(notes)),
    )


def _choose_machines(
    worker: Worker, labs: Sequence[Loaded], options: VerifyOptions, notes: list[str]
) -> list[Machine]:
    asked = list(dict.fromkeys(map(canonical_name, options.backends)))
    architectures = list(dict.fromkeys(map(canonical_architecture, options.architectures)))
    if options.sanitizer_tool:
        if asked not in ([], ["cuda"]):
            raise UnavailableError("compute-sanitizer watches only the cuda back end")
        asked = ["cuda"]
    if "reference" in asked:
        raise UnavailableError("the reference back end runs no kernels, so it has none to verify")
    kinds = {variant.backend for each in labs for variant in each.lab.variants.values()}
    useful = [*(("cuda", "emulator") if "cuda" in kinds else ()), *(kinds & {"cpu"})]
    machines = []
    for name in asked or useful:
        machine = worker.call(probe, name)
        if isinstance(machine, Machine):
            machines.append(machine)
        elif asked:
            raise UnavailableError(f"the {name} back end does not work here: {machine}")
        else:
            notes.append(f"Skipped {name}: {machine}.")
    has_gpu = any(machine.backend == "cuda" for machine in machines)
    if architectures or ("cuda" in kinds and not asked and not has_gpu):
        compiler = worker.call(probe, "nvrtc")
        if isinstance(compiler, Machine):
            machines += [
                replace(
                    compiler,
                    architecture=each,
                    multiprocessors=_TYPICAL_MULTIPROCESSORS,
                    max_shared_bytes=ARCHITECTURES[each].max_shared_bytes,
                )
                for each in architectures or [_DEFAULT_ARCHITECTURE]
            ]
        elif architectures:
            raise UnavailableError(compiler)
        else:
            notes.append(f"Nothing was compiled for a real GPU: {compiler}.")
    return machines


def _plan(
    loaded: Loaded,
    selection: Selection,
    options: VerifyOptions,
    machines: Sequence[Machine],
    notes: list[str],
) -> Iterator[_Task]:
    lab = loaded.lab
    points, parcel = selection.choose_points(lab, lab.checks), pack(lab)
    if not lab.checks and not points:
        raise LabError(f"the lab {lab.name} lists no checks: add some, as in checks=[dict(n=33)]")
    if not points:
        notes.append(f"{lab.name} has no such case; see `kernellab list LAB`.")
    is_sampled = loaded.is_built_in and not (options.all_configs or selection.config)
    for machine in machines:
        timeout_s = TIMEOUTS_S.get(machine.backend, TIMEOUTS_S["cpu"])
        timeout_s *= _SANITIZER_SLOWDOWN if options.sanitizer_tool else 1
        job = Job(parcel, {}, options.seed, machine, options.timeout_s or timeout_s)
        for variant in selection.choose_variants(lab, machine.backend):
            configs = selection.sweep(variant)
            for number, config in enumerate(configs):
                candidate = Candidate(variant.name, config)
                if number == 0 or not is_sampled:
                    for turn, first in enumerate(range(0, len(points), _CASES_PER_TASK)):
                        some = points[first : first + _CASES_PER_TASK]
                        yield _Task(loaded, candidate, some, job, turn)
                elif number == len(configs) - 1 and points:
                    notes.append(
                        "A built-in rung ran its first config on every case and its last on "
                        f"{_SAMPLED_CASES}; --all-configs runs every config on every case."
                    )
                    yield _Task(loaded, candidate, points[::-1], job, -1)


def _run(worker: Worker, task: _Task, options: VerifyOptions) -> list[_Found]:
    lab, found = task.loaded.lab, list[_Found]()
    for point in task.points:
        if task.turn < 0 and len(found) == _SAMPLED_CASES:
            break
        outcome: Outcome | None
        if any(each.check.outcome.status is Status.TIMED_OUT for each in found):
            outcome = Outcome(Status.SKIPPED, "it timed out on an earlier case")
            weakness = _Weakness()
        else:
            outcome, weakness = _check(worker, task, point, options)
        if outcome is not None:
            command = _command(task, point, options) if outcome.status.failed else ""
            name, config = task.candidate.name, as_scalars(task.candidate.config)
            check = Check(lab.name, name, task.where, point.label, outcome, config, command)
            found.append(_Found(check, weakness))
    return found


def _check(
    worker: Worker, task: _Task, point: Point, options: VerifyOptions
) -> tuple[Outcome | None, _Weakness]:
    job = replace(task.job, parameters=point.parameters)
    item = (task.candidate, bool(options.sanitizer_tool), task.loaded.is_built_in)
    (result,) = worker.map(_check_in_worker, job, [item])
    if isinstance(result, WorkerDied):
        return lost_outcome(result, job.timeout_s), _Weakness()
    return result


def _check_in_worker(
    job: Job, item: tuple[Candidate, bool, bool]
) -> tuple[Outcome | None, _Weakness]:
    """The outcome is None if the rung does not apply."""
    candidate, is_sanitized, is_built_in = item
    if job.machine.backend == "nvrtc":
        return compile_only(job, candidate), _Weakness()
    case = steps.case_of(job)
    variant = case.lab.variants[candidate.name]
    if not case.admits(variant):
        return None, _Weakness()
    if is_sanitized:
        outcome = sanitizer.check(case, job, variant, candidate.config)
    else:
        more_poisons = () if is_built_in else EXTREME_POISONS
        outcome = steps.set_up(case, job).check(variant, candidate.config, more_poisons)
    # A built-in ladder may start on the host on purpose.
    is_only_python = job.machine.backend == "emulator" and not (outcome.launches or is_built_in)
    return outcome, _Weakness(case.zeros_would_pass(), case.is_blank(), is_only_python)


def _warnings(found: Sequence[_Found]) -> Iterator[str]:
    """About passes that prove less than they seem to."""
    passes = defaultdict(list)
    for each in found:
        check = each.check
        if each.weakness.is_lax:
            yield f"{check.lab}: a result of all zeros would pass its tolerance on {check.case}."
        if check.outcome.status.passed:
            passes[check.lab, check.variant, check.backend].append(each)
    for (lab, variant, _), group in passes.items():
        if all(each.weakness.is_blank for each in group):
            yield f"{lab}: {variant} passed only where the true result is empty or all zeros."
        elif all(each.weakness.is_only_python for each in group):
            yield f"{lab}: {variant} launched no kernel, so the emulator checked no CUDA."


def _never_applied(tasks: Sequence[_Task], checks: Sequence[Check]) -> Iterator[Check]:
    planned = dict.fromkeys((t.loaded.lab.name, t.candidate.name, t.where) for t in tasks)
    seen = {(check.lab, check.variant, check.backend) for check in checks}
    outcome = Outcome(Status.SKIPPED, "its applies= accepts none of the checks: add one for it")
    return (Check(*rung, "every case", outcome) for rung in planned if rung not in seen)


def _never_inaccurate(labs: Sequence[Loaded], checks: Sequence[Check]) -> Iterator[Check]:
    statuses = defaultdict(set)
    for check in checks:
        statuses[check.lab, check.variant, check.backend].add(check.outcome.status)
    by_name = {each.lab.name: each.lab for each in labs}
    message = "it is declared inaccurate, but passed every case: add one on which it goes wrong"
    for (lab, variant, backend), seen in statuses.items():
        if by_name[lab].variants[variant].inaccurate and seen == {Status.OK}:
            yield Check(lab, variant, backend, "every case", Outcome(Status.WRONG, message))


def _command(task: _Task, point: Point, options: VerifyOptions) -> str:
    """What repeats one check: a shell command, or Python for a lab that has no file."""
    candidate, is_compiled = task.candidate, task.job.machine.backend == "nvrtc"
    config = as_scalars(candidate.config)
    if task.loaded.file is None:
        settings = {
            "arch" if is_compiled else "backend": task.where,
            "variant": candidate.name,
            "config": config,
            "case": point.number,
            "parameters": {} if point.number else as_scalars(point.parameters),
            "seed": options.seed,
            "sanitize": options.sanitizer_tool,
        }
        return f"kl.verify(lab, {', '.join(f'{k}={v!r}' for k, v in settings.items() if v)})"
    words = ["kernellab", "verify", *task.loaded.arguments()]
    words += ["--arch" if is_compiled else "--backend", task.where, "--variant", candidate.name]
    words += _settings_words("--config", candidate.config)
    words += [] if config else ["--default-configs"]
    if point.number:
        words += ["--case", str(point.number)]
    else:
        words += _settings_words("--set", point.parameters)
    words += ["--seed", str(options.seed)] if options.seed else []
    words += ["--timeout", f"{options.timeout_s:g}"] if options.timeout_s else []
    words += ["--sanitize", "--tool", options.sanitizer_tool] if options.sanitizer_tool else []
    return shlex.join(words)


def _settings_words(option: str, settings: Parameters) -> Iterator[str]:
    """Text that is more than one plain word is quoted, so that it is read back as it is."""
    for name, scalar in as_scalars(settings).items():
        is_odd_text = isinstance(settings[name], str) and not str(scalar).isidentifier()
        yield from (option, f"{name}={scalar!r}" if is_odd_text else f"{name}={scalar}")
