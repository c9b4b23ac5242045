"""The command line. A command imports what it needs when it runs, so that --help is quick."""

import io
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from kernellab import __version__
from kernellab.cli.bench import bench
from kernellab.cli.compare import compare
from kernellab.cli.doctor import doctor
from kernellab.cli.explain import explain
from kernellab.cli.listing import list_labs
from kernellab.cli.new import new
from kernellab.cli.notebooks import notebooks
from kernellab.cli.outputs import reporting_errors
from kernellab.cli.tune import tune
from kernellab.cli.verify import verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "new": new,
    "verify": verify,
    "bench": bench,
    "tune": tune,
    "explain": explain,
    "compare": compare,
    "list": list_labs,
    "notebooks": notebooks,
    "doctor": doctor,
}
for name, command in _COMMANDS.items():
    app.command(name)(reporting_errors(command))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"kernellab {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Write a CUDA kernel, prove it right, see why it is slow, make it fast.

    Exit status: 0 if all held, 1 if a check failed, 2 for wrong usage or what cannot be done here.
    """


def main() -> None:
    # So that a CI runner's way of cancelling cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale has µ.
    app(prog_name="kernellab")
