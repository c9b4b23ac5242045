"""Checks every chosen variant on every chosen case, on each back end that works here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from kernellab.backends.registry import canonical_name
from kernellab.errors import UnavailableError
from kernellab.harness.commands.verify.repeat import command
from kernellab.harness.commands.verify.workloads import Pair, choose_pairs, workload_notes
from kernellab.harness.engine import real_sizes, steps
from kernellab.harness.engine.machines import Wanted
from kernellab.harness.engine.plan import NothingChosenError, Options, Policy, Task, plan
from kernellab.harness.engine.runner import LocalRunner, Progress, Step
from kernellab.harness.lab import Config, Lab, Variant, variant_backend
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
    if options.workloads and selection.points:
        raise ValueError("verify takes a workload or a case, not both")
    labs, tool = selection.choose_labs(loaded), options.sanitizer_tool
    jobs = options.jobs or min(usable_cores(), _MAX_WORKERS)
    wrapper = sanitizer.wrapper(tool) if tool else None
    with LocalRunner(options.wanted(labs), jobs=jobs, wrapper=wrapper) as runner:
        verifier = _Verifier(labs, selection, options, runner, progress)
        if options.workloads:
            checks = _warn_of_idle(verifier.try_workloads(runner.notes))
        else:
            checks = verifier.check_cases()
            if not (tool or selection.points or selection.parameters):
                checks += verifier.failures_at_workloads(checks)
    warnings = gather_warnings((c.lab, (c.variant, c.backend), c.outcome) for c in checks)
    fields = options.run_fields(runner.notes, warnings)
    return VerifyRun(machines=tuple(runner.machines), checks=tuple(checks), **fields)


@dataclass
class _Verifier:
    labs: Sequence[Loaded]
    selection: Selection
    options: VerifyOptions
    runner: LocalRunner
    progress: Progress

    def check_cases(self) -> list[Check]:
        labs, selection, options, runner = self.labs, self.selection, self.options, self.runner
        policy = Policy("checked", self._cases, self._configs)
        tasks = plan(labs, selection, runner.machines, options, policy, runner.notes)
        step = partial(steps.check, is_sanitized=bool(options.sanitizer_tool))
        found = self._run(step, list(_by_config(tasks)), "case")
        applied = [pair for pair, _ in found if self._is_sampled(pair[0].loaded)]
        if sample := list(_last_configs(applied, selection)):
            found += self._run(step, sample, "case")
            runner.notes.append(_SAMPLING_NOTE)
        checks = [check for _, check in found]
        return _warn_of_idle([*checks, *_overall_checks(labs, selection, options, checks)])

    def failures_at_workloads(self, earlier: Sequence[Check]) -> list[Check]:
        """Nobody asked for the workloads, so it is no error if none can be tried."""
        try:
            tried = self.try_workloads([], earlier)
        except LabError as error:
            if not isinstance(error, NothingChosenError):
                self.runner.notes.append(f"The workloads were not tried: {error}")
            return []
        return [check for check in tried if check.outcome.status.failed]

    def try_workloads(self, omissions: list[str], earlier: Sequence[Check] = ()) -> list[Check]:
        """Try the configs that have not failed already. What the plan leaves out is noted."""
        runner, policy = self.runner, Policy("tried", self._workloads, self._configs)
        gpus = [machine for machine in runner.machines if machine.backend != "cpu"]
        tasks = plan(self.labs, self.selection, gpus, self.options, policy, omissions)
        failed = [(c.lab, c.variant, c.config) for c in earlier if c.outcome.status.failed]
        pairs = [
            (task, candidate)
            for task, candidate in choose_pairs(runner, tasks, self._is_sampled)
            if (task.loaded.lab.name, candidate.name, as_scalars(candidate.config)) not in failed
        ]
        tried = [check for _, check in self._run(real_sizes.try_workload, pairs, "workload")]
        runner.notes += workload_notes(tried)
        return tried

    def _is_sampled(self, loaded: Loaded) -> bool:
        return loaded.is_built_in and not (self.options.all_configs or self.selection.config)

    def _cases(self, lab: Lab, _: Machine) -> list[Point]:
        if not (lab.checks or self.selection.parameters):
            raise LabError(f"the lab {lab.name} lists no checks: add some, as checks=[dict(n=33)]")
        return self.selection.choose_points(lab, lab.checks)

    def _workloads(self, lab: Lab, _: Machine) -> list[Point]:
        return workload_points(lab, "cuda", replace(self.selection, points=self.options.workloads))

    def _configs(self, loaded: Loaded, variant: Variant, _: Machine) -> list[Config]:
        chosen = self.selection.sweep(variant)
        return chosen[:1] if self._is_sampled(loaded) else chosen

    def _run(self, step: Step[Trial], pairs: Sequence[Pair], kind: str) -> list[tuple[Pair, Check]]:
        """The pairs that apply, each with its record. `kind` is "case" or "workload"."""
        # By case, so that workers which are side by side compile different kernels.
        queue = sorted(range(len(pairs)), key=lambda number: pairs[number][0].point.number)
        trials = self.runner.run_in_parallel(step, [(pairs[n][0].job, pairs[n][1]) for n in queue])
        checks = {}
        for done, (number, trial) in enumerate(zip(queue, trials, strict=True), 1):
            self.progress(done, len(queue), pairs[number][0].title)
            if trial != NOT_APPLICABLE:
                checks[number] = self._record(*pairs[number], kind, trial.outcome)
        return [(pairs[number], checks[number]) for number in sorted(checks)]

    def _record(self, task: Task, candidate: Candidate, kind: str, outcome: Outcome) -> Check:
        machine, config = task.job.machine, as_scalars(candidate.config)
        where = machine.architecture if machine.backend == "nvrtc" else machine.backend
        label = task.point.label if kind == "case" else f"{kind} {task.point.label}"
        check = Check(task.loaded.lab.name, candidate.name, where, label, outcome, config)
        if not (outcome.status.failed or outcome.warnings):
            return check
        tool = self.options.sanitizer_tool
        return replace(check, reproduce=command(task, candidate, where, kind, self.options, tool))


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


def _overall_checks(
    labs: Sequence[Loaded], selection: Selection, options: VerifyOptions, checks: Sequence[Check]
) -> Iterator[Check]:
    """Checks for a chosen variant that met no case, and for an inaccurate one that never was."""
    statuses = defaultdict[tuple[str, str], dict[str, set[Status]]](dict)
    for check in checks:
        seen = statuses[check.lab, check.variant]
        seen.setdefault(check.backend, set()).add(check.outcome.status)
    named = options.wanted(labs).named
    kinds = {variant_backend(name) for name in named} if named else {"cuda", "cpu"}
    is_whole = not (selection.narrows_points or selection.config)
    for lab in (loaded.lab for loaded in labs):
        chosen = selection.choose_variants(lab, "cuda") + selection.choose_variants(lab, "cpu")
        for variant in chosen:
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
