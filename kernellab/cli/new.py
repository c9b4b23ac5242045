"""`kernellab new`."""

import json
import re
import shlex
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from kernellab.errors import KernelLabError

_TEMPLATES = Path(__file__).with_name("template")


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The lab's name, or a path.")],
) -> None:
    """Write a working lab, with a CUDA and a C++ kernel, in a folder of this name."""
    from kernellab.harness.records.storage import write_text

    folder = folder.expanduser()
    if folder.suffix.lower() in (".py", ".cu", ".cpp"):
        folder = folder.with_suffix("")
    name = folder.resolve().name.strip()
    if not name or not name.isprintable():
        raise ValueError(f"{name!r} cannot be the name of a lab")
    symbol = "_".join(re.findall(r"[a-z][a-z0-9]*", name.lower())) or "my"
    fields = {"name": json.dumps(name, ensure_ascii=False), "symbol": symbol}
    files = {
        folder / "lab.py": "lab.py.in",
        folder / f"{symbol}.cu": "kernel.cu.in",
        folder / f"{symbol}.cpp": "kernel.cpp.in",
    }
    if taken := [file for file in files if file.exists()]:
        raise KernelLabError(f"{taken[0]} exists already, and nothing was written")
    for file, template in files.items():
        text = (_TEMPLATES / template).read_text(encoding="utf-8")
        write_text(file, Template(text).substitute(fields))
        typer.echo(f"Wrote {file}")
    lab = shlex.quote(re.sub("^-", "./-", str(folder / "lab.py")))
    typer.echo("\nNext:")
    for command in (f"verify {lab} --strict", f"bench {lab}", f"tune {lab}"):
        typer.echo(f"  kernellab {command}")
