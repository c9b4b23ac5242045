"""Measurements for a notebook: live where the machine can make them, else from a recorded run."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from IPython.display import display

from kernellab import api
from kernellab.backends.cache import cache_dir
from kernellab.backends.registry import canonical_name
from kernellab.errors import UnavailableError
from kernellab.harness.commands.bench import BenchOptions, plan_workloads
from kernellab.harness.engine.machines import Wanted
from kernellab.harness.engine.runner import LocalRunner
from kernellab.harness.lab import Lab, loading, recorded
from kernellab.harness.lab.loading import Target
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Selection
from kernellab.harness.records import BenchRun, Machine, Measurement, storage
from kernellab.report.blocks import Note
from kernellab.report.readings import origin
from kernellab.report.results import BenchResult, Report


def load(target: Target) -> Lab:
    """A fresh copy of a built-in lab or of a file's, to which a notebook can add variants."""
    labs = [loaded.lab for loaded in loading.load(target)]
    named = [lab for lab in labs if lab.name == str(target).strip().lower()]
    if len(labs) > 1 and not named:
        raise LabError(f"{target} holds several labs: {', '.join(lab.name for lab in labs)}")
    return (named or labs)[0]


@cache
def has_gpu() -> bool:
    with suppress(UnavailableError), LocalRunner(Wanted(["cuda"])):
        return True
    return False


@contextmanager
def sole_use(backend: str) -> Iterator[None]:
    """Notebooks that run side by side take turns, or each would spoil the other's times."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with open(cache_dir().with_name(f"{backend}.turn"), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def measure(
    lab: Target,
    *,
    backend: str = "cuda",
    workload: int | str | Sequence[int | str] | None = None,
    variant: api.Names = None,
    dtype: Any = None,
    default_configs: bool = False,
    peers: bool = False,
    threads: int | None = None,
    recording: str | os.PathLike[str] | None = None,
) -> BenchResult:
    """`kl.bench`, except that with no GPU the cuda back end gives the lab's recorded run.

    A lab that was made in a notebook has none, so `recording` names a file for it. A run on a GPU
    is saved there, unless the file exists.
    """
    backend = canonical_name(backend)
    if backend == "cuda" and not has_gpu():
        selection = Selection(
            variants=api.listed(variant), dtypes=api.listed(dtype), points=api.listed(workload)
        )
        run = _recorded(lab, selection, peers, recording)
        remark = "There is no GPU here, so this is a recorded run, which no edit here can change."
        display(Report([Note(f"{remark} {origin(run)}.", "warning")]))
        return BenchResult(**vars(run))
    with sole_use(backend):
        result = api.bench(
            lab,
            backend=backend,
            workload=workload,
            variant=variant,
            dtype=dtype,
            default_configs=default_configs,
            peers=peers,
            threads=threads,
            show=False,
        )
    if recording and backend == "cuda" and not Path(recording).expanduser().exists():
        storage.save(result, recording)
    display(Report([Note(f"Checked and timed in this notebook. {origin(result)}.", "quiet")]))
    return result


def _recorded(
    target: Target, selection: Selection, peers: bool, file: str | os.PathLike[str] | None
) -> BenchRun:
    labs = selection.choose_labs(loading.load(target))
    runs = [storage.read(file)] if file else recorded.runs_of(target).values()
    on_gpus = (run for run in runs if isinstance(run, BenchRun) and run.machine.backend == "cuda")
    tasks = plan_workloads(labs, selection, Machine("cuda", "", ""), BenchOptions(), [])
    wanted = {
        (task.loaded.lab.name, task.point.label): {candidate.name for candidate in task.candidates}
        for task in tasks
    }
    missing = list(wanted)
    for run in sorted(on_gpus, key=lambda run: run.created, reverse=True):
        found = {(measured.lab, measured.workload): measured for measured in run.measurements}
        if not (missing := [key for key in wanted if key not in found]):
            parts = (_narrowed(found[key], variants, peers) for key, variants in wanted.items())
            return replace(run, measurements=tuple(parts))
    raise UnavailableError(f"there is no GPU here, and no recorded run of {': '.join(missing[0])}")


def _narrowed(measured: Measurement, variants: set[str], peers: bool) -> Measurement:
    rows = (row for row in measured.rows if (peers if row.is_peer else row.name in variants))
    return replace(measured, rows=tuple(rows))
