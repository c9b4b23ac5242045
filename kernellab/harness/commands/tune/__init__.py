"""A tuning run: every chosen rung, on every model of device at hand."""

from __future__ import annotations

import contextlib
import math
import operator
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernellab import __version__
from kernellab.harness.commands.bench import BenchOptions, Progress, now
from kernellab.harness.commands.tune.fingerprint import code_digest, digest, rules_digest
from kernellab.harness.commands.tune.search import load_optuna
from kernellab.harness.commands.tune.store import Store, StorePath, WinnerKey, store_path
from kernellab.harness.commands.tune.sweep import Rung, Sweep
from kernellab.harness.engine.cluster import open_cluster
from kernellab.harness.engine.runner import LocalStation, Station
from kernellab.harness.engine.steps import TIMEOUTS_S, Job
from kernellab.harness.lab import Config, Lab, Variant
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Selection, ladder, workload_points
from kernellab.harness.process.shipping import pack
from kernellab.harness.records import Machine
from kernellab.harness.records.tune import TuneRun, config_key

MAX_TRIED_CONFIGS = 10_000


@dataclass(frozen=True)
class TuneOptions:
    bench: BenchOptions
    """Its back end, seed, threads and time-out apply."""
    trials: int | None = None
    """Configs to try, for each rung."""
    seconds: float | None = None
    """For the whole search."""
    store: StorePath = None
    fresh: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.trials is not None and not 1 <= operator.index(self.trials) <= MAX_TRIED_CONFIGS:
            raise ValueError(f"trials must be from 1 to {MAX_TRIED_CONFIGS:,}, not {self.trials}")
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise ValueError(f"seconds must be a positive number, not {self.seconds}")

    @property
    def has_budget(self) -> bool:
        return self.trials is not None or self.seconds is not None


def run_tune(
    loaded: Sequence[Loaded],
    selection: Selection,
    options: TuneOptions,
    progress: Progress = lambda *_: None,
) -> TuneRun:
    labs = [each.lab for each in selection.choose_labs(loaded)]
    if options.has_budget:
        load_optuna()
    notes: list[str] = []
    tunings = []
    with Store(store_path(options.store)) as store, _stations(options, notes) as stations:
        store.trim()
        rungs = [
            (station, rung)
            for station in stations
            for lab in labs
            for rung in _plan(lab, selection, options, station.machine, notes)
        ]
        if not rungs:
            raise LabError(" ".join(["Nothing that was chosen can be tuned here.", *notes]))
        left_s = options.seconds or math.inf
        for done, (station, rung) in enumerate(rungs):
            sweep = Sweep(rung, station, store, progress, fresh=options.fresh)
            began = time.monotonic()
            if options.has_budget:
                share_s = left_s / (len(rungs) - done)
                sweep.screen_within(options.trials or MAX_TRIED_CONFIGS, began + share_s)
            else:
                sweep.screen_all()
            left_s -= time.monotonic() - began
            tuning = sweep.decide()
            if tuning.contests:
                tunings.append(tuning)
            else:
                notes.append(f"{tuning.variant} applies to none of these workloads.")
    seed = options.bench.seed
    return TuneRun(__version__, now(), seed, tuple(tunings), tuple(dict.fromkeys(notes)))


def winner_key(lab: Lab, variant: Variant, machine: Machine) -> WinnerKey:
    version = digest((code_digest(lab, variant), rules_digest(lab, variant)))
    return WinnerKey(lab.name, variant.name, machine, version)


@contextlib.contextmanager
def _stations(options: TuneOptions, notes: list[str]) -> Iterator[Sequence[Station]]:
    backend, environment = options.bench.backend, options.bench.environment()
    if options.scheduler is not None:
        with open_cluster(options.scheduler, backend, environment, notes) as stations:
            yield stations
    else:
        with LocalStation(backend, environment) as station:
            notes += station.notes
            yield [station]


def _plan(
    lab: Lab, selection: Selection, options: TuneOptions, machine: Machine, notes: list[str]
) -> Iterator[Rung]:
    """Whatever is left out that the user might expect is added to `notes`."""
    backend, bench = machine.backend, options.bench
    workloads, _ = workload_points(lab, backend, selection)
    if not ladder(lab, backend):
        notes.append(f"{lab.name} has no {backend} rung.")
        return
    if not workloads:
        notes.append(f"{lab.name} has no such workload on {backend}; see `kernellab list LAB`.")
        return
    job = Job(pack(lab), {}, bench.seed, machine, bench.timeout_s or TIMEOUTS_S[backend])
    checks = Selection().choose_points(lab, lab.checks)
    chosen = {point.number for point in workloads}
    others = [p for p in workload_points(lab, backend, Selection())[0] if p.number not in chosen]
    for variant in selection.choose_variants(lab, backend):
        if variant.inaccurate or not variant.space:
            why = "is inaccurate on purpose" if variant.inaccurate else "lists no configs="
            notes.append(f"{variant.name} {why}, so it was not tuned.")
        elif configs := _configs(variant, selection, options, machine):
            counts = (lab.bytes, lab.flops)
            study = digest((__version__, code_digest(lab, variant), counts, machine, bench.seed))
            shelf, has_default = winner_key(lab, variant, machine), configs[0] == variant.default
            yield Rung(shelf, study, job, configs, has_default, workloads, checks, others)


def _configs(
    variant: Variant, selection: Selection, options: TuneOptions, machine: Machine
) -> list[Config]:
    configs = [
        config for config in selection.choose_configs(variant) if machine.has_threads_for(config)
    ]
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
