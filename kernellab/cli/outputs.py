"""The files that a command writes, and the status that it ends with."""

import functools
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import typer

from kernellab.errors import KernelLabError
from kernellab.report.blocks import printable

FAILED, UNUSABLE, INTERRUPTED = 1, 2, 130

_SOURCE_SUFFIX = re.compile(r"\.(py[ix]?|ipynb|ptx|cuh?|[ch](c|h|pp|xx|\+\+)?|[it]pp|in[cl]|def)")
_OUR_HEADER = b"/* Written by kernellab "


def output_option(flag: str, what: str) -> Any:
    return typer.Option(flag, metavar="FILE", callback=_writable, help=what)


def _writable(path: Path | None) -> Path | None:
    """Refused before the run, so that no result is lost after it."""
    if path is None:
        return None
    path = path.expanduser()
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        mode = 0
    except OSError as error:
        raise typer.BadParameter(f"it cannot be the name of a file: {error.strerror}") from None
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if stat.S_ISDIR(mode):
        raise typer.BadParameter(f"{path} cannot be the name of a file")
    if not os.access(nearest, os.W_OK):
        raise typer.BadParameter(f"{nearest} is read-only")
    is_source = stat.S_ISREG(mode) and _SOURCE_SUFFIX.fullmatch(path.resolve().suffix.lower())
    if is_source and path.read_bytes()[: len(_OUR_HEADER)] not in (_OUR_HEADER, b""):
        raise typer.BadParameter(f"{path} is a source file, which would be overwritten")
    return path


def require_distinct(*paths: Path | None) -> None:
    """Several outputs may share a terminal or a stream, but not a file."""
    files = [path.resolve() for path in paths if path and path.parent != Path("/dev")]
    if shared := [file for file in files if files.count(file) > 1]:
        raise ValueError(f"{shared[0]} is named twice, and each output needs a file of its own")


def finish(
    has_failed: bool, executed: bool, *exports: tuple[Path | None, Callable[[], str]]
) -> NoReturn:
    """Write each export that has a path, whatever befalls the others, and exit."""
    from kernellab.harness.records.storage import write_text

    for path, render in exports:
        try:
            if path:
                write_text(path, render())
        except KernelLabError as error:
            complain(error)
            executed = False
    raise typer.Exit(FAILED if has_failed else 0 if executed else UNUSABLE)


def complain(error: object) -> None:
    typer.echo(printable(f"kernellab: {error}"), err=True)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Errors that the user can mend end as a message, with no traceback."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except (KernelLabError, ValueError, TypeError, MemoryError, OSError) as error:
            complain(error)
            raise typer.Exit(UNUSABLE) from None
        except KeyboardInterrupt:
            complain("interrupted")
            raise typer.Exit(INTERRUPTED) from None

    return run
