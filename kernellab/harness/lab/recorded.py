"""The benchmark runs that are recorded beside a lab, one file for each device."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from kernellab.harness.lab.loading import Loaded, Target, load
from kernellab.harness.records import BenchRun, Machine, Measurement
from kernellab.harness.records.storage import read, save


def record(run: BenchRun, loaded: Sequence[Loaded]) -> list[Path]:
    """Save each file's labs under `results/` beside it, by the device's name.

    Headline workloads keep every config. The others keep the ladder, the peers and any failure.
    """
    paths = []
    for file in dict.fromkeys(each.file for each in loaded if each.file):
        names = {each.lab.name for each in loaded if each.file == file}
        measurements = tuple(_thinned(each) for each in run.measurements if each.lab in names)
        sources = {name: digest for name, digest in run.sources.items() if name in names}
        if measurements:
            paths.append(_results_folder(file) / f"{device_slug(run.machine)}.json")
            save(dataclasses.replace(run, measurements=measurements, sources=sources), paths[-1])
    return paths


def runs_of(target: Target) -> dict[str, BenchRun]:
    """The runs recorded for a lab, by the name of their file, such as "h100"."""
    folders = dict.fromkeys(_results_folder(each.file) for each in load(target) if each.file)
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
