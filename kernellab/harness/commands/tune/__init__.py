"""A tuning run: every chosen variant, on every model of device at hand."""

from __future__ import annotations

import contextlib
import math
import operator
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from kernellab.harness.commands.tune.fingerprint import digest
from kernellab.harness.commands.tune.search import load_optuna
from kernellab.harness.commands.tune.store import Store, StorePath, store_path
from kernellab.harness.commands.tune.sweep import Sweep
from kernellab.harness.engine.cluster import open_cluster
from kernellab.harness.engine.plan import Policy, Task, TimedOptions, plan
from kernellab.harness.engine.runner import LocalRunner, Progress, Runner
from kernellab.harness.lab import Config, Lab, Variant
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Point, Selection, workload_points
from kernellab.harness.records import Machine
from kernellab.harness.records.tune import TuneRun, config_key
from kernellab.harness.records.warnings import gather_warnings

MAX_TRIED_CONFIGS = 10_000


@dataclass(frozen=True, kw_only=True)
class TuneOptions(TimedOptions):
    trials: int | None = None
    """Configs to try, for each variant."""
    seconds: float | None = None
    """The time for the whole search."""
    store: StorePath = None
    fresh: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trials is not None and not 1 <= operator.index(self.trials) <= MAX_TRIED_CONFIGS:
            raise ValueError(f"trials must be from 1 to {MAX_TRIED_CONFIGS:,}, not {self.trials}")
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise ValueError(f"seconds must be a positive number, not {self.seconds}")

    @property
    def has_budget(self) -> bool:
        return self.trials is not None or self.seconds is not None


def run_tune(
    loaded: Sequence[Loaded], selection: Selection, options: TuneOptions, progress: Progress
) -> TuneRun:
    def points(lab: Lab, machine: Machine) -> list[Point]:
        return workload_points(lab, machine.backend, selection)

    def configs(_: Loaded, variant: Variant, machine: Machine) -> list[Config]:
        if variant.is_tunable:
            chosen = list(filter(machine.has_threads_for, selection.choose_configs(variant)))
            return _distinct(variant, chosen, options)
        why = "is inaccurate on purpose" if variant.inaccurate else "lists no configs="
        notes.append(f"{variant.name} {why}, so it was not tuned.")
        return []

    labs, tunings, warnings = selection.choose_labs(loaded), [], []
    if options.has_budget:
        load_optuna()
    with Store(store_path(options.store)) as store, _open_runner(options) as runner:
        store.trim()
        notes, policy = runner.notes, Policy("tuned", points, configs)
        tasks = plan(labs, selection, runner.machines, options, policy, notes)
        # All are made before any runs, so that an edit meanwhile mixes nothing up.
        sweeps = [Sweep(part, runner, store, progress, options.strict) for part in _split(tasks)]
        left_s = options.seconds or math.inf
        for done, sweep in enumerate(sweeps):
            sweep.recall(fresh=options.fresh)
            began = time.monotonic()
            if options.has_budget:
                share_s = left_s / (len(sweeps) - done)
                sweep.screen_within(options.trials or MAX_TRIED_CONFIGS, began + share_s)
            else:
                sweep.screen_all()
            left_s -= time.monotonic() - began
            tuning = sweep.decide()
            warnings += gather_warnings((tuning.lab, None, found) for found in sweep.outcomes())
            if tuning.contests:
                tunings.append(tuning)
            else:
                notes.append(f"{tuning.variant} applies to none of these workloads.")
    return TuneRun(tunings=tuple(tunings), **options.run_fields(notes, warnings))


def _open_runner(options: TuneOptions) -> contextlib.AbstractContextManager[Runner]:
    if options.scheduler is None:
        return LocalRunner(options.wanted(), options.environment())
    return open_cluster(options.scheduler, options)


def _split(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """For each variant on each machine, its workloads with its configs alone."""
    for _, group in groupby(tasks, lambda task: task.group):
        workloads = list(group)
        for _, configs in groupby(workloads[0].candidates, lambda candidate: candidate.name):
            candidates = list(configs)
            yield [replace(task, candidates=candidates) for task in workloads]


def _distinct(variant: Variant, configs: list[Config], options: TuneOptions) -> list[Config]:
    """The configs without repeats. Too many, or two that the store would confuse, are refused."""
    for name, values in variant.space.items():
        labels = {config_key({name: value}) for value in values}
        if len(labels) == len(values):
            continue
        if len(labels) < len(set(map(digest, values))):
            raise LabError(
                f"{variant.name} lists different values of {name} that have one name, so their "
                "results could not be told apart. Give each its own __name__ or __repr__"
            )
        configs = list({config_key(config): config for config in configs}.values())
    if len(configs) > MAX_TRIED_CONFIGS and not options.has_budget:
        raise LabError(
            f"{variant.name} has {len(configs):,} configs, and at most {MAX_TRIED_CONFIGS:,} are "
            "tried in full. Give a budget with --trials or --seconds, or narrow them with --config"
        )
    return configs
