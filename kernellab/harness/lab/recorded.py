"""The benchmark runs that are recorded beside a lab, one file for each device."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from kernellab.harness.lab.loading import Loaded, Target, load
from kernellab.harness.records import BenchRun, Machine, Measurement
from kernellab.harness.records.storage import read


def recordings(run: BenchRun, loaded: Sequence[Loaded]) -> dict[Path, BenchRun]:
    """What to save of each file's labs, by its path: under `results/`, with the device's name.

    Headline workloads keep every config. The others keep the ladder, the peers and any failure.
    """
    parts = {}
    for file in dict.fromkeys(source.file for source in loaded if source.file):
        names = {source.lab.name for source in loaded if source.file == file}
        sources = {name: digest for name, digest in run.sources.items() if name in names}
        if kept := tuple(_thinned(found) for found in run.measurements if found.lab in names):
            path = _results_folder(file) / f"{device_slug(run.machine)}.json"
            parts[path] = dataclasses.replace(run, measurements=kept, sources=sources)
    return parts


def runs_of(target: Target) -> dict[str, BenchRun]:
    """The runs recorded for a lab, by the name of their file, such as "h100"."""
    folders = dict.fromkeys(_results_folder(loaded.file) for loaded in load(target) if loaded.file)
    runs = {file.stem: read(file) for folder in folders for file in sorted(folder.glob("*.json"))}
    return {name: run for name, run in runs.items() if isinstance(run, BenchRun)}


def device_slug(machine: Machine) -> str:
    """Like "h100", "rtx-4090" or "cpu-6-threads"."""
    if machine.backend == "cpu":
        return f"cpu-{machine.threads}-thread{'s' * (machine.threads > 1)}"
    words = re.findall(r"[a-z0-9]+", machine.device.lower())
    noise = r"nvidia|geforce|tesla|\d+gb|hbm\w*|sxm\d*"
    return "-".join(word for word in words if not re.fullmatch(noise, word))


def _results_folder(file: Path) -> Path:
    folder = file.parent / "results"
    return folder if file.name == "lab.py" else folder / file.stem


def _thinned(measurement: Measurement) -> Measurement:
    ladder = set(map(id, measurement.ladder()))
    rows = (
        row
        for row in measurement.rows
        if measurement.is_headline or row.is_peer or id(row) in ladder or row.outcome.status.failed
    )
    return dataclasses.replace(measurement, rows=tuple(rows))
