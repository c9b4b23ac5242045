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
_EXAMPLES = {
    "elementwise": "an axpy, out = a * x + y,",
    "row-reduction": "a softmax of each row",
    "tiled": "a matrix product in tiles",
}
_ALIASES = {
    "elementwise": ("axpy", "pointwise"),
    "row-reduction": ("reduction", "row", "rows", "softmax"),
    "tiled": ("tile", "tiles", "matmul"),
}


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The lab's name, or a path.")],
    start: Annotated[
        str, typer.Option("--from", metavar="TEMPLATE", help=f"One of {', '.join(_EXAMPLES)}.")
    ] = "elementwise",
    torch: Annotated[
        bool, typer.Option("--torch", help="Write its inputs and reference in PyTorch.")
    ] = False,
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
    kind, library = _template_named(start), "torch" if torch else "numpy"
    fields = {
        "name": json.dumps(name, ensure_ascii=False),
        "symbol": symbol,
        "library": library,
        "import": "import torch" if torch else "import numpy as np",
        "problem": (_TEMPLATES / kind / f"{library}.py.in").read_text(encoding="utf-8").strip(),
    }
    files = {
        folder / "lab.py": "lab.py.in",
        folder / f"{symbol}.cu": "kernel.cu.in",
        folder / f"{symbol}.cpp": "kernel.cpp.in",
    }
    if taken := [file for file in files if file.exists()]:
        raise KernelLabError(f"{taken[0]} exists already, and nothing was written")
    for file, template in files.items():
        text = (_TEMPLATES / kind / template).read_text(encoding="utf-8")
        write_text(file, Template(text).substitute(fields))
        typer.echo(f"Wrote {file}")
    lab = shlex.quote(re.sub("^-", "./-", str(folder / "lab.py")))
    typer.echo(f"\nIt is {_EXAMPLES[kind]} for you to edit. --from has other starting points.")
    typer.echo("\nNext:")
    for command in (f"verify {lab} --strict", f"bench {lab}", f"tune {lab}"):
        typer.echo(f"  kernellab {command}")


def _template_named(given: str) -> str:
    letters = re.sub("[^a-z]", "", given.lower())
    for kind, aliases in _ALIASES.items():
        if letters in (kind.replace("-", ""), *aliases):
            return kind
    raise ValueError(f"there is no template {given!r}; choose from {', '.join(_EXAMPLES)}")
