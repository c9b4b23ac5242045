"""`%%kernel`: a cell of CUDA or C++ becomes a variant of a lab, and is checked at once."""

import argparse
import inspect
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.magic import no_var_expand
from IPython.display import display

from kernellab import api, plot
from kernellab.backends.kernel import Kernel
from kernellab.errors import KernelLabError
from kernellab.harness.lab import Lab
from kernellab.notebook.measuring import has_gpu, sole_use
from kernellab.report.blocks import Note
from kernellab.report.results import Report, VerifyResult

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY_POINTS = {
    "cuda": re.compile(r"__global__[^;{]*?\b(?!__launch_bounds__)(\w+)\s*\("),
    "cpu": re.compile(r'^(?:extern "C" )?void\s+(\w+)\s*\(', re.MULTILINE),
}


class _Stopped(KeyboardInterrupt):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through our own code."""
        return ["Stopped. The kernel's process has ended, and the notebook's variables are kept."]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


_PARSER = _Parser("%%kernel", add_help=False)
for _name in ("lab", "launch", "--name", "--function", "--configs"):
    _PARSER.add_argument(_name)
for _name in ("--cpu", "--explain", "--bench"):
    _PARSER.add_argument(_name, action="store_true")
_PARSER.add_argument("--timeout", type=float, metavar="SECONDS")


@no_var_expand  # type: ignore[untyped-decorator]
def run_kernel_cell(line: str, cell: str) -> None:
    """%%kernel LAB LAUNCH [options]: add this cell's kernel to a lab as a variant, and verify it.

    LAB names a kl.Lab, and LAUNCH a function `launch(kernel, *outputs, *inputs, **config)`.

      --name NAME        The variant's name; the default is the kernel's. It replaces a namesake.
      --function NAME    Which kernel, if the cell has several, or a template's instance.
      --configs EXPR     Launch configs: the name of a dict, or one in quotes.
      --cpu              The cell is C++, for the cpu back end.
      --explain          If it passes, model its memory traffic.
      --bench            If it passes, time the lab's ladder.
      --timeout SECONDS  For one call.
    """
    try:
        options = _PARSER.parse_args(shlex.split(line))
        lab, name = _add_variant(options, cell)
        _examine(lab, name, options)
    except (KernelLabError, ValueError, TypeError) as error:
        raise UsageError(str(error)) from None
    except KeyboardInterrupt:
        raise _Stopped from None


def _add_variant(options: argparse.Namespace, cell: str) -> tuple[Lab, str]:
    if options.cpu and options.explain:
        raise ValueError("--explain models CUDA kernels, so it cannot go with --cpu")
    backend = "cpu" if options.cpu else "cuda"
    lab, launch = _evaluate(options.lab), _evaluate(options.launch)
    if not isinstance(lab, Lab):
        raise TypeError(f"{options.lab} must be a kl.Lab, not {type(lab).__name__}")
    if not callable(launch) or not inspect.signature(launch).parameters:
        raise TypeError(f"{options.launch} must be a function whose first argument is the kernel")
    function = options.function or _only_kernel(cell, backend)
    stem = re.sub(r"\W+", "_", function).strip("_")
    # The magic's own line is the cell's first, so messages give the numbers that the editor shows.
    kernel = Kernel.from_source(
        f"\n{cell}", function, filename=f"{stem}.{'cpp' if options.cpu else 'cu'}"
    )
    name, configs = options.name or stem, options.configs and _evaluate(options.configs)
    if configs is not None and not isinstance(configs, dict):
        raise TypeError(f'--configs takes a dict such as {{"block": [128, 256]}}, not {configs!r}')
    launcher: Callable[..., Any] = partial(launch, kernel)
    lab.variant(name=name, configs=configs, backend=backend)(launcher)
    return lab, name


def _evaluate(expression: str) -> Any:
    try:
        return get_ipython().ev(expression)
    except (NameError, AttributeError, LookupError, SyntaxError) as error:
        raise ValueError(f"cannot evaluate {expression}: {error}") from None


def _only_kernel(cell: str, backend: str) -> str:
    names = list(dict.fromkeys(_ENTRY_POINTS[backend].findall(_COMMENT.sub("", cell))))
    if len(names) != 1:
        found = f"the kernels {', '.join(names)}" if names else "no kernel that could be found"
        raise ValueError(f"this cell has {found}: name one with --function")
    return str(names[0])


def _examine(lab: Lab, name: str, options: argparse.Namespace) -> None:
    common: dict[str, Any] = {"timeout": options.timeout, "check": False, "show": False}
    verified = _verify(lab, name, options.cpu, common)
    display(verified)
    if verified and options.explain:
        display(api.explain(lab, variant=name, **common))
    if not (verified and options.bench):
        return
    if not (options.cpu or has_gpu()):
        display(Report([Note("Not timed: there is no GPU here to time it on.", "warning")]))
        return
    backend = lab.variants[name].backend
    with sole_use(backend):
        timed = api.bench(lab, backend=backend, **common)
    for measured in timed.measurements:
        display(plot.ladder(replace(timed, measurements=(measured,))))


def _verify(lab: Lab, name: str, is_cpu: bool, common: dict[str, Any]) -> VerifyResult:
    """A GPU gets only what the emulator finds no fault in, since a hang there can freeze it."""
    first = api.verify(lab, backend="cpu" if is_cpu else "emulator", variant=name, **common)
    if is_cpu or first.failures or not has_gpu():
        return first
    with sole_use("cuda"):
        second = api.verify(lab, backend="cuda", variant=name, **common)
    return replace(
        second, machines=first.machines + second.machines, checks=first.checks + second.checks
    )
