"""One rung on one station: screen its configs, check the leaders further, and let them race."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernellab.harness.commands.bench import Progress
from kernellab.harness.commands.tune.fingerprint import digest
from kernellab.harness.commands.tune.search import Search
from kernellab.harness.commands.tune.store import Store, WinnerKey
from kernellab.harness.engine import steps
from kernellab.harness.engine.runner import NOT_APPLICABLE, Station, Test, check_only
from kernellab.harness.engine.steps import Candidate, Job
from kernellab.harness.lab import Config
from kernellab.harness.lab.selection import Point
from kernellab.harness.records import Outcome, Retiming, Row, Trial, as_scalars
from kernellab.harness.records.tune import UNSOUND, Contest, Tuning, config_key

_LEADERS = 8
_LEADING_RATIO = 1.25
_COMPROMISES = 3
_MIN_ROUND = 8


@dataclass(frozen=True)
class Rung:
    """What to tune, fixed before anything runs, so that an edit meanwhile mixes nothing up."""

    shelf: WinnerKey
    study: str
    job: Job
    """Without parameters."""
    configs: Sequence[Config]
    has_default: bool
    workloads: Sequence[Point]
    checks: Sequence[Point]
    others: Sequence[Point]
    """The lab's workloads that were not chosen. Their stored trials can still bar a config."""


@dataclass(eq=False)
class _Problem:
    """A workload or a check, and the trials on it by the number of their config."""

    point: Point
    kind: str
    test: Test
    trials: dict[int, Trial] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return digest((self.kind, sorted(self.point.parameters.items())))

    @property
    def applies(self) -> bool:
        return NOT_APPLICABLE not in self.trials.values()


class Sweep:
    def __init__(
        self, rung: Rung, station: Station, store: Store, progress: Progress, *, fresh: bool
    ) -> None:
        self._rung, self._station, self._store, self._progress = rung, station, store, progress
        self._workloads = [_Problem(p, "workload", steps.check_and_time) for p in rung.workloads]
        self._checks = [_Problem(point, "case", check_only) for point in rung.checks]
        self._others = [_Problem(p, "workload", steps.check_and_time) for p in rung.others]
        stored = {}
        for problem in (*self._workloads, *self._checks, *self._others):
            if fresh and problem not in self._others:
                store.forget(rung.study, problem.key)
            stored[problem] = store.trials(rung.study, problem.key, rung.job.timeout_s)
        for number, config in enumerate(rung.configs) if any(stored.values()) else ():
            key = config_key(config)
            for problem, known in stored.items():
                if key in known:
                    problem.trials[number] = known[key]
        self._reused = sum(len(each.trials) for each in self._applicable())

    def screen_all(self) -> None:
        count = len(self._rung.configs)
        for workload in self._workloads:
            self._try(workload, range(count), count)

    def screen_within(self, max_configs: int, deadline: float) -> None:
        """Stored configs count towards `max_configs`. Each workload steers a round in turn."""
        most = min(max_configs, len(self._rung.configs))
        numbers = list(dict.fromkeys([0, *self._stored_best_first()]))[:most]
        # Setting a workload up is slow, so the first round is not the first config alone.
        numbers += self._propose(numbers, self._workloads[0], min(most, _MIN_ROUND))
        for turn in itertools.count(1):
            behind = [each for each in self._applicable() if not each.trials.keys() >= set(numbers)]
            for done, workload in enumerate(behind):
                now = time.monotonic()
                # However little time there is, every workload gets a trial.
                if now < deadline or not workload.trials:
                    self._try(
                        workload, numbers, most, now + (deadline - now) / (len(behind) - done)
                    )
            workloads = self._applicable()
            if time.monotonic() >= deadline or not workloads:
                return
            if all(each.trials.keys() >= set(numbers) for each in workloads):
                goal = min(most, len(numbers) + max(_MIN_ROUND, len(numbers) // 4))
                if not (more := self._propose(numbers, workloads[turn % len(workloads)], goal)):
                    return
                numbers += more

    def decide(self) -> Tuning:
        """Each config that fails a check or its final makes room for the next in line."""
        while True:
            barred = self._barred()
            entrants = self._entrants(barred)
            everyone = sorted({number for numbers in entrants.values() for number in numbers})
            for check in self._checks:
                self._try(check, everyone, len(everyone))
            if self._barred() != barred:
                continue
            finals = {each: self._final(each, entrants[each]) for each in reversed(entrants)}
            if all(trial.timing for final in finals.values() for trial in final.trials):
                break
        contests = {
            each: self._contest(each, entrants[each], finals[each], barred) for each in entrants
        }
        shelf = self._rung.shelf
        for problem, contest in contests.items():
            self._store.add_contest(shelf, problem.key, contest)
        return Tuning(
            shelf.lab,
            shelf.variant,
            shelf.machine,
            len(self._rung.configs),
            tuple(contests.values()),
            self._reused,
        )

    def _applicable(self) -> list[_Problem]:
        return [each for each in self._workloads if each.applies]

    def _stored_best_first(self) -> list[int]:
        """Each workload's fastest, then each one's second, and so on."""
        rankings = (
            sorted(each.trials, key=lambda n: _time_us(each.trials[n])) for each in self._workloads
        )
        return [n for rank in itertools.zip_longest(*rankings) for n in rank if n is not None]

    @cached_property
    def _search(self) -> Search:
        return Search(self._rung.configs, self._rung.job.seed)

    def _propose(self, tried: Sequence[int], guide: _Problem, goal: int) -> list[int]:
        times_us = {number: _time_us(guide.trials.get(number)) for number in tried}
        return self._search.propose(times_us, goal - len(tried)) if goal > len(tried) else []

    def _try(
        self, problem: _Problem, numbers: Iterable[int], total: int, deadline: float = math.inf
    ) -> None:
        untried = [number for number in numbers if number not in problem.trials]
        if not untried or not problem.applies:
            return
        results = self._station.run(problem.test, self._job(problem), self._candidates(untried))
        with contextlib.closing(results):
            for place, trial in results:
                self._keep(problem, untried[place], trial)
                self._progress(min(len(problem.trials), total), total, self._title(problem))
                if trial == NOT_APPLICABLE or time.monotonic() > deadline:
                    return

    def _keep(self, problem: _Problem, number: int, trial: Trial) -> None:
        rung, problem.trials[number] = self._rung, trial
        key = config_key(rung.configs[number])
        self._store.add_trial(rung.study, problem.key, key, rung.job.timeout_s, trial)

    def _barred(self) -> dict[int, Outcome]:
        """The configs that may win nowhere, and why."""
        return {
            number: replace(
                outcome, message=f"on {each.kind} {each.point.label}: {outcome.message}"
            )
            for each in (*self._others, *self._workloads, *self._checks)
            for number, trial in each.trials.items()
            for outcome in [trial.outcome]
            if outcome.status in UNSOUND or (outcome.status.failed and each.kind == "case")
        }

    def _entrants(self, barred: dict[int, Outcome]) -> dict[_Problem, list[int]]:
        """Each workload's leaders, the likeliest single configs, and the first for comparison."""
        times = {
            each: {n: _time_us(t) for n, t in each.trials.items() if t.timing and n not in barred}
            for each in self._applicable()
        }
        best = {each: min(times[each].values(), default=math.inf) for each in times}
        everywhere = set.intersection(*map(set, times.values())) if times else set()
        compromises = sorted(
            everywhere, key=lambda n: (max(times[each][n] / best[each] for each in times), n)
        )[:_COMPROMISES]
        entrants = {}
        for each, table in times.items():
            fastest = sorted(table, key=lambda n: (table[n], n))[:_LEADERS]
            leaders = (n for n in fastest if table[n] <= _LEADING_RATIO * best[each])
            entrants[each] = sorted({0, *leaders, *compromises} & table.keys())
        return entrants

    def _final(self, problem: _Problem, numbers: Sequence[int]) -> Retiming:
        study = self._rung.study
        entrants = digest([config_key(self._rung.configs[number]) for number in numbers])
        if stored := self._store.final(study, problem.key, entrants):
            return stored
        self._progress(0, len(numbers), f"the final of {self._title(problem)}")
        final = self._station.final(self._job(problem), self._candidates(numbers))
        for number, trial in zip(numbers, final.trials, strict=True):
            if not trial.timing:
                self._keep(problem, number, trial)
        if all(trial.timing for trial in final.trials):
            self._store.add_final(study, problem.key, entrants, final)
        return final

    def _contest(
        self,
        problem: _Problem,
        entrants: Sequence[int],
        final: Retiming,
        barred: dict[int, Outcome],
    ) -> Contest:
        rung, numbers, rows = self._rung, sorted(problem.trials), []
        retimed = dict(zip(entrants, final.trials, strict=True))
        for number in numbers:
            outcome, timing = problem.trials[number].outcome, problem.trials[number].timing
            if number in retimed:
                timing = retimed[number].timing
            elif timing and number in barred:
                outcome, timing = barred[number], None
            config, is_default = as_scalars(rung.configs[number]), rung.has_default and not number
            rows.append(Row(rung.shelf.variant, outcome, config, timing, is_default=is_default))
        point = problem.point
        return Contest(
            rung.shelf.lab,
            point.label,
            as_scalars(point.parameters),
            final.moved_bytes,
            tuple(rows),
            rung.shelf.variant,
            final.copy,
            final.flops,
            final.peak_flops,
            number=point.number,
            finalists=tuple(map(numbers.index, entrants)),
        )

    def _job(self, problem: _Problem) -> Job:
        return replace(self._rung.job, parameters=problem.point.parameters)

    def _candidates(self, numbers: Sequence[int]) -> list[Candidate]:
        return [Candidate(self._rung.shelf.variant, self._rung.configs[n]) for n in numbers]

    def _title(self, problem: _Problem) -> str:
        return f"{self._rung.shelf.variant} on {problem.kind} {problem.point.label}"


def _time_us(trial: Trial | None) -> float:
    return trial.timing.median_us if trial and trial.timing else math.inf
