"""For notebooks: the `%%kernel` magic, sliders, exercises, and sentences made from measurements."""

from importlib.util import find_spec
from typing import Any

from kernellab.errors import UnavailableError

if not all(map(find_spec, ("IPython", "ipywidgets"))):
    raise UnavailableError("kernellab.notebook needs ipywidgets: run `pip install ipywidgets`")

from kernellab.notebook.listings import diff, locate, source
from kernellab.notebook.magic import run_kernel_cell
from kernellab.notebook.measuring import load, measure
from kernellab.notebook.narration import check, claim, counts, limit, scoreboard, step, table
from kernellab.notebook.widgets import sliders

__all__ = [
    "check",
    "claim",
    "counts",
    "diff",
    "limit",
    "load",
    "locate",
    "measure",
    "scoreboard",
    "sliders",
    "source",
    "step",
    "table",
]


def load_ipython_extension(shell: Any) -> None:
    shell.register_magic_function(run_kernel_cell, "cell", "kernel")
