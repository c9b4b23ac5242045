"""Checks every chosen variant on every chosen case, on each back end that works here."""

from __future__ import annotations

import contextlib
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from kernellab.backends.registry import canonical_name
from kernellab.errors import UnavailableError
from kernellab.harness.commands.verify.workloads import Pair, choose_pairs, workload_notes
from kernellab.harness.engine import real_sizes, steps
from kernellab.harness.engine.machines import Wanted
from kernellab.harness.engine.plan import Options, Policy, Task, plan
from kernellab.harness.engine.runner import LocalRunner, Progress, Step
from kernellab.harness.lab import Config, Lab, Parameters, Variant, variant_backend
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection, workload_points
from kernellab.harness.measure import sanitizer
from kernellab.harness.measure.jobs import Candidate
from kernellab.harness.process.worker import usable_cores
from kernellab.harness.records import (
    NOT_APPLICABLE,
    Check,
    Machine,
    Outcome,
    Status,
    Trial,
    VerifyRun,
    as_scalars,
)
from kernellab.harness.records.warnings import gather_warnings

_SAMPLED_CASES = 2
_SAMPLING_NOTE = (
    f"A built-in variant ran its first config on every case and its last on {_SAMPLED_CASES}, and "
    "tried only its largest workload; --all-configs runs everything."
)
_MAX_WORKERS = 8
_SANITIZER_SLOWDOWN = 10


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options):
    backends: Sequence[str] = ()
    all_configs: bool = False
    architectures: Sequence[str] = ()
    sanitizer_tool: str | None = None
    jobs: int | None = None
    workloads: Sequence[str | int] = ()
    """If there are any, only these are tried, and no case."""

    def timeout_on(self, machine: Machine) -> float:
        slowdown = _SANITIZER_SLOWDOWN if self.sanitizer_tool else 1
        return self.timeout_s or slowdown * super().timeout_on(machine)

    def wanted(self, labs: Sequence[Loaded]) -> Wanted:
        named = set(map(canonical_name, self.backends))
        if self.sanitizer_tool and named - {"cuda"}:
            raise UnavailableError("compute-sanitizer watches only the cuda back end")
        if "reference" in named:
            raise UnavailableError("the reference back end runs no kernels, so none is verified")
        kinds = {variant.backend for loaded in labs for variant in loaded.lab.variants.values()}
        useful = [b for b in ("cuda", "emulator", "cpu", "nvrtc") if variant_backend(b) in kinds]
        return Wanted(
            ["cuda"] if self.sanitizer_tool else self.backends, useful, self.architectures
        )


def run_verify(
    loaded: Sequence[Loaded], selection: Selection, options: VerifyOptions, progress: Progress
) -> VerifyRun:
    def is_sampled(loaded: Loaded) -> bool:
        return loaded.is_built_in and not (options.all_configs or selection.config)

    def points(lab: Lab, _: Machine) -> list[Point]:
        if not (lab.checks or selection.parameters):
            raise LabError(f"the lab {lab.name} lists no checks: add some, as checks=[dict(n=33)]")
        return selection.choose_points(lab, lab.checks)

    def configs(loaded: Loaded, variant: Variant, _: Machine) -> list[Config]:
        chosen = selection.sweep(variant)
        return chosen[:1] if is_sampled(loaded) else chosen

    def workloads(lab: Lab, _: Machine) -> list[Point]:
        return workload_points(lab, "cuda", replace(selection, points=options.workloads))

    if options.workloads and selection.points:
        raise ValueError("verify takes a workload or a case, not both")
    labs, tool = selection.choose_labs(loaded), options.sanitizer_tool
    jobs = options.jobs or min(usable_cores(), _MAX_WORKERS)
    wrapper = sanitizer.wrapper(tool) if tool else None
    with LocalRunner(options.wanted(labs), jobs=jobs, wrapper=wrapper) as runner:
        machines, notes = runner.machines, runner.notes
        run = partial(_check, runner, options, progress)
        checks: list[Check] = []
        tasks: list[Task] = []
        if not options.workloads:
            tasks = plan(
                labs, selection, machines, options, Policy("checked", points, configs), notes
            )
            step = partial(steps.check, is_sanitized=bool(tool))
            found = run(step, list(_by_config(tasks)))
            applied = [pair for pair, _ in found if is_sampled(pair[0].loaded)]
            if sample := list(_last_configs(applied, selection)):
                found += run(step, sample)
                notes.append(_SAMPLING_NOTE)
            checks = [check for _, check in found]
            checks = _warn_of_idle([*checks, *_overall_checks(labs, selection, options, checks)])
        gpus = [machine for machine in machines if machine.backend != "cpu"]
        sized, policy = [], Policy("tried", workloads, configs)
        if options.workloads:
            sized = plan(labs, selection, gpus, options, policy, notes)
        elif gpus and not (tool or selection.points or selection.parameters):
            with contextlib.suppress(LabError):  # There is no workload, or no variant for a GPU.
                sized = plan(labs, selection, gpus, options, policy, [])
        sampled: set[object] = {entry.lab for entry in labs if is_sampled(entry)}
        failed = {(c.lab, c.variant, repr(c.config)) for c in checks if c.outcome.status.failed}
        pairs = [
            (task, candidate)
            for task, candidate in choose_pairs(runner, sized, sampled, notes)
            if (task.loaded.lab.name, candidate.name, repr(as_scalars(candidate.config)))
            not in failed
        ]
        tried = [check for _, check in run(real_sizes.try_workload, pairs, "workload")]
    notes += workload_notes(tried)
    checks += (check for check in tried if options.workloads or check.outcome.status.failed)
    warnings = gather_warnings((c.lab, (c.variant, c.backend), c.outcome) for c in checks)
    fields = options.run_fields(notes, warnings)
    return VerifyRun(machines=tuple(machines), checks=tuple(checks), **fields)


def _by_config(tasks: Sequence[Task]) -> Iterator[Pair]:
    for _, group in groupby(tasks, lambda task: task.group):
        cases = list(group)
        yield from ((task, candidate) for candidate in cases[0].candidates for task in cases)


def _last_configs(applied: Sequence[Pair], selection: Selection) -> Iterator[Pair]:
    """Each variant's last config, on the last cases to which the variant applied."""
    for (_, name), pairs in groupby(applied, lambda pair: (pair[0].group, pair[1].name)):
        tasks = [task for task, _ in pairs][-_SAMPLED_CASES:]
        for config in selection.sweep(tasks[-1].loaded.lab.variants[name])[1:][-1:]:
            yield from ((task, Candidate(name, config)) for task in tasks)


def _check(
    runner: LocalRunner,
    options: VerifyOptions,
    progress: Progress,
    step: Step[Trial],
    pairs: Sequence[Pair],
    kind: str = "case",
) -> list[tuple[Pair, Check]]:
    """The pairs that apply, each with its record."""
    # By case, so that workers which are side by side compile different kernels.
    queue = sorted(range(len(pairs)), key=lambda number: pairs[number][0].point.number)
    trials = runner.run_in_parallel(step, [(pairs[n][0].job, pairs[n][1]) for n in queue])
    checks = {}
    for done, (number, trial) in enumerate(zip(queue, trials, strict=True), 1):
        (task, candidate), outcome = pairs[number], trial.outcome
        progress(done, len(queue), task.title)
        machine, config = task.job.machine, as_scalars(candidate.config)
        where = machine.architecture if machine.backend == "nvrtc" else machine.backend
        label = task.point.label if kind == "case" else f"{kind} {task.point.label}"
        check = Check(task.loaded.lab.name, candidate.name, where, label, outcome, config)
        if outcome.status.failed or outcome.warnings:
            check = replace(check, reproduce=_command(task, candidate, where, kind, options))
        if trial != NOT_APPLICABLE:
            checks[number] = check
    return [(pairs[number], checks[number]) for number in sorted(checks)]


def _overall_checks(
    labs: Sequence[Loaded], selection: Selection, options: VerifyOptions, checks: Sequence[Check]
) -> Iterator[Check]:
    """For a chosen variant that met no case, and for an inaccurate one that never was."""
    statuses = defaultdict[tuple[str, str], dict[str, set[Status]]](dict)
    for check in checks:
        seen = statuses[check.lab, check.variant]
        seen.setdefault(check.backend, set()).add(check.outcome.status)
    named = options.wanted(labs).named
    kinds = {variant_backend(name) for name in named} if named else {"cuda", "cpu"}
    is_whole = not (selection.narrows_points or selection.config)
    for lab in (loaded.lab for loaded in labs):
        for variant in selection.choose_variants(lab, "cuda") + selection.choose_variants(
            lab, "cpu"
        ):
            seen, overall = statuses[lab.name, variant.name], partial(Check, lab.name, variant.name)
            if not seen and (selection.names(variant) or (is_whole and variant.backend in kinds)):
                why = "no chosen back end works for it, or its applies= accepts no chosen case"
                yield overall(variant.backend, "every case", Outcome(Status.SKIPPED, why))
            for backend in seen if variant.inaccurate and is_whole else ():
                if seen[backend] == {Status.OK}:
                    why = "it is declared inaccurate, but passed every case: add one that it fails"
                    yield overall(backend, "every case", Outcome(Status.WRONG, why))


def _warn_of_idle(checks: Sequence[Check]) -> list[Check]:
    """A config on a case needs one back end that ran it: compiling it proves nothing."""

    def subject(check: Check) -> object:
        return check.lab, check.variant, repr(check.config), check.case

    def warned(check: Check) -> Check:
        warning = f"{check.variant} was chosen, but not run on every case."
        return replace(check, outcome=replace(check.outcome, warnings=(warning,)))

    ran = {subject(c) for c in checks if c.outcome.status.passed or c.outcome.status.failed}
    return [check if subject(check) in ran else warned(check) for check in checks]


def _command(
    task: Task, candidate: Candidate, where: str, kind: str, options: VerifyOptions
) -> str:
    """What repeats one check: a shell command, or Python for a lab that has no file."""
    point, tool = task.point, options.sanitizer_tool
    settings = {
        "arch" if task.job.machine.backend == "nvrtc" else "backend": where,
        "variant": candidate.name,
        "config": candidate.config,
        kind: point.number,
        "parameters": {} if point.number else point.parameters,
        "seed": options.seed,
        "timeout": options.timeout_s if task.loaded.file else None,
        "sanitize": tool,
        "strict": options.strict,
    }
    given = {name: value for name, value in settings.items() if value}
    if task.loaded.file is None:
        plain = {k: as_scalars(v) if isinstance(v, Mapping) else v for k, v in given.items()}
        return _python_call(task.loaded.lab, plain)
    words = ["kernellab", "verify", *task.loaded.arguments()]
    for name, value in given.items():
        flag = {"parameters": "--set", "sanitize": "--tool"}.get(name, f"--{name}")
        if isinstance(value, Mapping):
            words += _settings_words(flag, value)
        else:
            words += [flag] if value is True else [flag, str(value)]
    return shlex.join(words + ["--default-configs"] * (not candidate.config))


def _python_call(lab: Lab, keywords: Mapping[str, object]) -> str:
    """A call of `verify` in the names that the notebook or script gave to the lab and to us."""
    variables = vars(sys.modules["__main__"]).items()
    names = {id(value): name for name, value in variables if not name.startswith("_")}
    package = names.get(id(sys.modules["kernellab"]))
    arguments = [names.get(id(lab), "lab"), *(f"{k}={v!r}" for k, v in keywords.items())]
    call = f"{package or 'kl'}.verify({', '.join(arguments)})"
    return call if package else f"import kernellab as kl; {call}"


def _settings_words(option: str, settings: Parameters) -> Iterator[str]:
    """Text that is more than one plain word is quoted, so that it is read back as it is."""
    for name, scalar in as_scalars(settings).items():
        is_odd_text = isinstance(settings[name], str) and not str(scalar).isidentifier()
        yield from (option, f"{name}={scalar!r}" if is_odd_text else f"{name}={scalar}")
