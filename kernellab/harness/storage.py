"""Runs as versioned JSON files, and the recorded runs that live beside a lab."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import typing
from pathlib import Path

from kernellab.backends.cache import write_atomically
from kernellab.errors import KernelLabError
from kernellab.harness.explain_records import ExplainRun
from kernellab.harness.loading import Loaded, Target, load
from kernellab.harness.records import BenchRun, Machine, Measurement, VerifyRun
from kernellab.harness.stored_format import decode, encode
from kernellab.harness.tuning.records import TuneRun

FORMAT_VERSION = 1
Run = BenchRun | VerifyRun | ExplainRun | TuneRun
_KINDS: dict[str, type[Run]] = {
    "kernellab-bench": BenchRun,
    "kernellab-verify": VerifyRun,
    "kernellab-explain": ExplainRun,
    "kernellab-tune": TuneRun,
}


class ResultsError(KernelLabError):
    """A file cannot be read as results, or written."""


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """All of it or nothing, in a folder that is made if need be."""
    file = Path(path).expanduser()
    try:
        if file.exists() and not file.is_file():
            file.write_text(text, encoding="utf-8")  # A pipe or a terminal cannot be replaced.
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file.resolve(), text.encode())
    except OSError as error:
        raise ResultsError(f"cannot write {path}: {error.strerror}") from None


def save(run: Run, path: str | os.PathLike[str]) -> None:
    kind = next(name for name, each in _KINDS.items() if isinstance(run, each))
    document = {"format": kind, "format_version": FORMAT_VERSION, **encode(run)}
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # A line for each workload and row keeps a recorded run's diff readable.
    write_text(path, re.sub(r'(?<=[\[,])(?=\{"(?:lab|name)":)', "\n", text) + "\n")


def read(path: str | os.PathLike[str]) -> Run:
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        document = json.loads(text)
    except OSError as error:
        raise ResultsError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        if "kernellab-" in text[:64] or not text.strip():
            raise ResultsError(f"{path} is truncated or damaged ({error})") from None
        document = None
    except (UnicodeDecodeError, RecursionError):
        document = None
    if not isinstance(document, dict) or str(document.get("format")) not in _KINDS:
        raise ResultsError(f"{path} is not a kernellab results file")
    kind, version = _KINDS[document.pop("format")], document.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ResultsError(
            f"{path} was written by a newer kernellab (format {version}; this one reads "
            f"{FORMAT_VERSION}): upgrade to read it"
        )
    try:
        return decode(kind, document, path)  # type: ignore[no-any-return]
    except (TypeError, ValueError) as error:
        raise ResultsError(f"{path} is damaged: {error}") from None


def record(run: BenchRun, loaded: typing.Sequence[Loaded]) -> list[Path]:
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


def recorded(target: Target) -> dict[str, BenchRun]:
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
