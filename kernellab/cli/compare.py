"""`kernellab compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kernellab.cli import options
from kernellab.cli.outputs import finish, require_distinct


def _fraction(text: str) -> float:
    return float(text.strip().removesuffix("%")) / 100


def compare(
    old: Annotated[
        Path, Argument(metavar="OLD", help="The --json of bench or explain, or a folder of them.")
    ],
    new: Annotated[Path, Argument(metavar="NEW", help="The same, after the change.")],
    threshold: Annotated[
        float | None,
        Option(
            "--threshold",
            metavar="PERCENT",
            parser=_fraction,
            help="The least change that counts. Default: 3 on a GPU, 20 on a CPU, 5 for counts.",
        ),
    ] = None,
    any_device: Annotated[
        bool, Option("--any-device", help="Compare runs from different devices.")
    ] = False,
    detail: Annotated[bool, Option("--detail", help="Print every row, however many.")] = False,
    markdown: options.Markdown = None,
) -> None:
    """Say which times, or counts, got better or worse. Exit with 1 on a regression."""
    from kernellab.harness.commands import compare as times
    from kernellab.harness.commands.compare_counts import CountComparison, compare_counts
    from kernellab.harness.records import BenchRun
    from kernellab.report import exports, terminal
    from kernellab.report.compare_tables import compare_report
    from kernellab.report.count_tables import counts_report

    require_distinct(old, markdown)
    require_distinct(new, markdown)
    before, after = times.read_runs(old, new)
    result: times.Comparison | CountComparison
    if isinstance(before[0], BenchRun):
        result = times.compare(before, after, threshold, any_device=any_device)
        report = compare_report(result, detail=detail)
    else:
        result = compare_counts(before, after, threshold, any_device)
        report = counts_report(result, detail=detail)
    terminal.show(report, terminal.open_console())
    finish(bool(result.alarms), result.executed, (markdown, lambda: exports.as_markdown(report)))
