"""Runs as versioned JSON files."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path

from kernellab.backends.cache import write_atomically
from kernellab.errors import KernelLabError
from kernellab.harness.records import BenchRun, Run, VerifyRun
from kernellab.harness.records.explain import ExplainRun
from kernellab.harness.records.stored_format import decode, encode
from kernellab.harness.records.tune import TuneRun

FORMAT_VERSION = 1
_KINDS: dict[str, type[Run]] = {
    "kernellab-bench": BenchRun,
    "kernellab-verify": VerifyRun,
    "kernellab-explain": ExplainRun,
    "kernellab-tune": TuneRun,
}


class ResultsError(KernelLabError):
    """A file cannot be read as results, or written."""


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """All of it or nothing, in a folder that is made if need be. A log or a pipe is added to."""
    file, content = Path(path).expanduser(), text.encode(errors="backslashreplace")
    try:
        if (descriptor := _descriptor_of(file)) or (file.exists() and not file.is_file()):
            with open(os.dup(descriptor) if descriptor else file, "wb") as stream:
                stream.write(content)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file.resolve(), content)
    except OSError as error:
        raise ResultsError(f"cannot write {path}: {error.strerror}") from None


def _descriptor_of(file: Path) -> int | None:
    """The output of this process that leads to the file, as after a shell's `>>`."""
    is_numbered = file.parent.name == "fd" and file.name.isdecimal()
    for descriptor in [int(file.name)] if is_numbered else [1, 2]:
        with contextlib.suppress(OSError):
            if os.path.samestat(file.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def as_json(run: Run) -> str:
    name = next(name for name, kind in _KINDS.items() if isinstance(run, kind))
    document = {"format": name, "format_version": FORMAT_VERSION, **encode(run)}
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # A line for each workload and row keeps a recorded run's diff readable.
    return re.sub(r'(?<=[\[,])(?=\{"(?:lab|name)":)', "\n", text) + "\n"


def save(run: Run, path: str | os.PathLike[str]) -> None:
    write_text(path, as_json(run))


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
