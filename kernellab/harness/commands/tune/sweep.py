"""One variant on one machine: screen its configs, check the leaders further, and retime those."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernellab import __version__
from kernellab.harness.commands.tune.fingerprint import code_digest, digest
from kernellab.harness.commands.tune.search import Search
from kernellab.harness.commands.tune.store import Store, WinnerKey
from kernellab.harness.engine import steps
from kernellab.harness.engine.plan import Task
from kernellab.harness.engine.runner import Progress, Runner
from kernellab.harness.lab.selection import Point, Selection, workload_points
from kernellab.harness.records import NOT_APPLICABLE, Outcome, Retiming, Status, Trial
from kernellab.harness.records.tune import UNSOUND, Contest, Tuning, config_key

_LEADERS = 8
_LEADING_RATIO = 1.25
_COMPROMISES = 3
_MIN_ROUND = 8
_RETIMING_EFFORT = 3


@dataclass(eq=False)
class _Problem:
    """A workload or a check, and the trials on it by the number of their config."""

    task: Task
    kind: str
    trials: dict[int, Trial] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return digest((self.kind, sorted(self.task.point.parameters.items())))

    @property
    def title(self) -> str:
        return f"{self.task.candidates[0].name} on {self.kind} {self.task.point.label}"

    @property
    def applies(self) -> bool:
        return NOT_APPLICABLE not in self.trials.values()


class Sweep:
    """`workloads` have the same candidates, which are known here by their place among those."""

    def __init__(
        self,
        workloads: Sequence[Task],
        runner: Runner,
        store: Store,
        progress: Progress,
        strict: bool,
    ) -> None:
        def problem(point: Point, kind: str) -> _Problem:
            moved = replace(first, point=point, job=replace(job, parameters=point.parameters))
            return _Problem(moved, kind)

        self._runner, self._store, self._progress, self._strict = runner, store, progress, strict
        first, chosen = workloads[0], {task.point.number for task in workloads}
        lab, job = first.loaded.lab, first.job
        self._seed, self._timeout_s = job.seed, job.timeout_s
        variant = lab.variants[first.candidates[0].name]
        self._configs = [candidate.config for candidate in first.candidates]
        self._winner_key = WinnerKey.of(lab, variant, job.machine)
        judging = lab.bytes, lab.flops, lab.hard_inputs, lab.leave_alone
        self._study = digest(
            (__version__, code_digest(lab, variant), judging, job.machine, job.seed)
        )
        self._workloads = [_Problem(task, "workload") for task in workloads]
        self._checks = [problem(p, "case") for p in Selection().choose_points(lab, lab.checks)]
        # The stored trials of workloads that were not chosen can still bar a config.
        listed = workload_points(lab, job.machine.backend, Selection())
        self._others = [problem(p, "workload") for p in listed if p.number not in chosen]

    def recall(self, *, fresh: bool) -> None:
        """Take in the stored trials or, if `fresh`, forget those that would be run."""
        stored = {}
        for problem in (*self._workloads, *self._checks, *self._others):
            if fresh and problem not in self._others:
                self._store.forget(self._study, problem.key)
            stored[problem] = self._store.trials(self._study, problem.key, self._timeout_s)
        for number, config in enumerate(self._configs) if any(stored.values()) else ():
            key = config_key(config)
            for problem, known in stored.items():
                if key in known:
                    problem.trials[number] = known[key]
        self._reused = sum(len(workload.trials) for workload in self._applicable())

    def screen_all(self) -> None:
        count = len(self._configs)
        for workload in self._workloads:
            self._try(workload, range(count), count)

    def screen_within(self, max_configs: int, deadline: float) -> None:
        """Stored configs count towards `max_configs`. Each workload steers a round in turn."""
        total = min(max_configs, len(self._configs))
        numbers = list(dict.fromkeys([0, *self._stored_best_first()]))[:total]
        # Setting a workload up is slow, so the first round is not the first config alone.
        numbers += self._propose(numbers, self._workloads[0], min(total, _MIN_ROUND))
        for turn in itertools.count(1):
            behind = self._behind(numbers)
            for done, workload in enumerate(behind):
                now = time.monotonic()
                # However little time there is, every workload gets a trial.
                if now < deadline or not workload.trials:
                    share_s = (deadline - now) / (len(behind) - done)
                    self._try(workload, numbers, total, now + share_s)
            workloads = self._applicable()
            if time.monotonic() >= deadline or not workloads:
                return
            if not self._behind(numbers):
                goal = min(total, len(numbers) + max(_MIN_ROUND, len(numbers) // 4))
                if not (more := self._propose(numbers, workloads[turn % len(workloads)], goal)):
                    return
                numbers += more

    def decide(self) -> Tuning:
        """Each config that fails a check or its retiming makes room for the next in line."""
        while True:
            barred = self._barred()
            entrants = self._entrants(barred)
            everyone = sorted({number for numbers in entrants.values() for number in numbers})
            for check in self._checks:
                self._try(check, everyone, len(everyone))
            if self._barred() != barred:
                continue
            retimings = {p: self._retime(p, numbers) for p, numbers in reversed(entrants.items())}
            if all(trial.timing for retiming in retimings.values() for trial in retiming.trials):
                break
        contests = []
        for problem, numbers in entrants.items():
            contests.append(self._contest(problem, numbers, retimings[problem], barred))
            self._store.add_contest(self._winner_key, problem.key, contests[-1])
        key, space = self._winner_key, len(self._configs)
        return Tuning(key.lab, key.variant, key.machine, space, tuple(contests), self._reused)

    def outcomes(self) -> Iterator[Outcome]:
        problems = (*self._workloads, *self._checks)
        return (trial.outcome for problem in problems for trial in problem.trials.values())

    def _applicable(self) -> list[_Problem]:
        return [workload for workload in self._workloads if workload.applies]

    def _behind(self, numbers: Sequence[int]) -> list[_Problem]:
        """The workloads on which some of these configs are yet to be tried."""
        return [problem for problem in self._applicable() if set(numbers) - problem.trials.keys()]

    def _stored_best_first(self) -> list[int]:
        """Each workload's fastest, then each one's second, and so on."""
        rankings = (
            sorted(workload.trials, key=lambda n: _time_us(workload.trials[n]))
            for workload in self._workloads
        )
        return [n for rank in itertools.zip_longest(*rankings) for n in rank if n is not None]

    @cached_property
    def _search(self) -> Search:
        return Search(self._configs, self._seed)

    def _propose(self, tried: Sequence[int], guide: _Problem, goal: int) -> list[int]:
        times_us = {number: _time_us(guide.trials.get(number)) for number in tried}
        return self._search.propose(times_us, goal - len(tried)) if goal > len(tried) else []

    def _try(
        self, problem: _Problem, numbers: Iterable[int], total: int, deadline: float = math.inf
    ) -> None:
        untried = [number for number in numbers if number not in problem.trials]
        if not untried or not problem.applies:
            return
        step = steps.check if problem.kind == "case" else steps.check_and_time
        candidates = [problem.task.candidates[number] for number in untried]
        with contextlib.closing(self._runner.run(step, problem.task.job, candidates)) as trials:
            for place, trial in trials:
                self._keep(problem, untried[place], trial)
                self._progress(min(len(problem.trials), total), total, problem.title)
                if trial == NOT_APPLICABLE or time.monotonic() > deadline:
                    return

    def _keep(self, problem: _Problem, number: int, trial: Trial) -> None:
        problem.trials[number], key = trial, config_key(self._configs[number])
        self._store.add_trial(self._study, problem.key, key, self._timeout_s, trial)

    def _barred(self) -> dict[int, Outcome]:
        """The configs that may win nowhere, and why."""
        barred = {}
        for problem in (*self._others, *self._workloads, *self._checks):
            for number, outcome in ((n, trial.outcome) for n, trial in problem.trials.items()):
                if self._strict and outcome.warnings:
                    outcome = replace(outcome, status=Status.WRONG, message=outcome.warnings[0])
                if outcome.status in UNSOUND or (outcome.status.failed and problem.kind == "case"):
                    where = f"on {problem.kind} {problem.task.point.label}"
                    barred[number] = replace(outcome, message=f"{where}: {outcome.message}")
        return barred

    def _entrants(self, barred: dict[int, Outcome]) -> dict[_Problem, list[int]]:
        """Each workload's leaders, the likeliest single configs, and the first for comparison."""
        ratios = {}
        for workload in self._applicable():
            timed = {n: t for n, t in workload.trials.items() if t.timing and n not in barred}
            best_us = min(map(_time_us, timed.values()), default=math.inf)
            ratios[workload] = {n: _time_us(trial) / best_us for n, trial in timed.items()}
        tables = ratios.values()
        everywhere = set.intersection(*map(set, tables)) if tables else set()
        compromises = sorted(everywhere, key=lambda n: (max(table[n] for table in tables), n))
        entrants = {}
        for workload, table in ratios.items():
            fastest = sorted(table, key=lambda n: (table[n], n))[:_LEADERS]
            leaders = (n for n in fastest if table[n] <= _LEADING_RATIO)
            entrants[workload] = sorted({0, *leaders, *compromises[:_COMPROMISES]} & table.keys())
        return entrants

    def _retime(self, problem: _Problem, numbers: Sequence[int]) -> Retiming:
        entrants = digest([config_key(self._configs[number]) for number in numbers])
        if stored := self._store.retiming(self._study, problem.key, entrants):
            return stored
        self._progress(0, len(numbers), f"the finalists of {problem.title}")
        finalists = [problem.task.candidates[number] for number in numbers]
        retiming = self._runner.retime(problem.task.job, finalists, _RETIMING_EFFORT)
        for number, trial in zip(numbers, retiming.trials, strict=True):
            if not trial.timing:
                self._keep(problem, number, trial)
        if all(trial.timing for trial in retiming.trials):
            self._store.add_retiming(self._study, problem.key, entrants, retiming)
        return retiming

    def _contest(
        self, problem: _Problem, entrants: list[int], retiming: Retiming, barred: dict[int, Outcome]
    ) -> Contest:
        task, numbers, rows = problem.task, sorted(problem.trials), []
        retimed = dict(zip(entrants, retiming.trials, strict=True))
        for number in numbers:
            trial = problem.trials[number]
            if number in retimed:
                trial = replace(trial, timing=retimed[number].timing)
            elif trial.timing and number in barred:
                trial = Trial(barred[number])
            rows.append(task.row(task.candidates[number], trial))
        measured = replace(task.measurement(rows, retiming), shipped=self._winner_key.variant)
        finalists = tuple(map(numbers.index, entrants))
        return Contest(**vars(measured), number=task.point.number, finalists=finalists)


def _time_us(trial: Trial | None) -> float:
    return trial.timing.median_us if trial and trial.timing else math.inf
