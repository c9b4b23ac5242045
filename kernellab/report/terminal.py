"""Blocks as text, in colour on a terminal."""

import io
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

import rich.progress
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from kernellab.harness.engine.runner import Progress
from kernellab.report.blocks import Block, Heading, Listing, Note, Table, printable

_STYLES = {
    "plain": "",
    "good": "green",
    "bad": "bold red",
    "warning": "yellow",
    "quiet": "dim",
    "strong": "bold",
}
_LOG_INTERVAL_S = 20


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that leaves, like `head`, changes neither the files written nor the status."""
        with suppress(SystemExit):
            super().on_broken_pipe()


def open_console(*, stderr: bool = False) -> Console:
    console = _Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    if not console.file.isatty():
        # A log is scrolled sideways, and is easier to search if its rows stay whole.
        console.width = shutil.get_terminal_size((120, 24)).columns
    return console


def show(blocks: Iterable[Block], console: Console) -> None:
    try:
        _print(blocks, console)
    except OSError as error:
        # A log on a full disk must not cost the files that are yet to be written.
        console.on_broken_pipe()
        with suppress(OSError):
            print(f"kernellab: cannot print the report: {error.strerror}", file=sys.stderr)


def _print(blocks: Iterable[Block], console: Console) -> None:
    for block in blocks:
        if isinstance(block, Heading):
            console.print(Text(f"\n{printable(block.text)}", "bold"))
        elif isinstance(block, Note):
            console.print(Text(printable(block.text), _STYLES[block.tone]))
        elif isinstance(block, Listing):
            for line in printable(block.text).splitlines():
                console.print(Text(f"  {line}"), soft_wrap=True)
        else:
            if block.title:
                console.print(Text(f"\n{printable(block.title)}", "italic"))
            console.print(_fitted(block, console.width))


def as_text(blocks: Iterable[Block], width: int = 120) -> str:
    text = io.StringIO()
    show(blocks, Console(file=text, width=width, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip("\n")


@contextmanager
def progress_bar(console: Console) -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line on stderr now and then."""
    # Jupyter and CI runners ask for colour, which rich takes for a terminal.
    if not console.file.isatty() or console.is_dumb_terminal:
        log, last = open_console(stderr=True), monotonic()

        def report(done: int, total: int, what: str) -> None:
            nonlocal last
            if monotonic() - last > _LOG_INTERVAL_S:
                last = monotonic()
                log.print(Text(f"{done}/{total} {printable(what)}"), soft_wrap=True)

        yield report
        return
    columns = (
        rich.progress.BarColumn(20),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
    )
    # It is redrawn seldom, since it shares the cores with whatever is being timed.
    with rich.progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=1
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda done, total, what: bar.update(
            task, completed=done, total=total, description=printable(what)[: console.width - 42]
        )


def _fitted(table: Table, width: int) -> rich.table.Table:
    widths = [
        max(map(cell_len, (column.name, *(line.cells[n] for line in table.lines))))
        for n, column in enumerate(table.columns)
    ]
    kept = list(range(len(widths)))
    for number in reversed(range(len(widths))):
        if table.columns[number].is_optional and sum(widths[n] + 1 for n in kept) > width + 1:
            kept.remove(number)
    gap = 2 if sum(widths[n] + 2 for n in kept) <= width + 2 else 1
    table = table.only(kept)
    drawn = rich.table.Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim")
    for column in table.columns:
        drawn.add_column(
            Text(printable(column.name)),
            justify="right" if column.is_numeric else "left",
            no_wrap=column.is_numeric,
            overflow="fold",
        )
    for line in table.lines:
        drawn.add_row(*(Text(printable(cell)) for cell in line.cells), style=_STYLES[line.tone])
    return drawn
