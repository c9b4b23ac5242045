"""A comparison of two runs of `explain`: the counts that changed, and the lines to blame."""

import math
from collections.abc import Iterator

from kernellab.harness.commands.compare import Verdict
from kernellab.harness.commands.compare_counts import CountChange, CountComparison
from kernellab.harness.records.explain import Access
from kernellab.report import units
from kernellab.report.blocks import Block, Column, Heading, Line, Listing, Note, Table
from kernellab.report.compare_tables import MAX_MESSAGES, MAX_ROWS, TONES
from kernellab.report.readings import full_name
from kernellab.report.verify_tables import clipped


def counts_report(comparison: CountComparison, *, detail: bool = False) -> list[Block]:
    changes = sorted(comparison.changes, key=lambda change: list(Verdict).index(change.verdict))
    shown = changes if detail else changes[:MAX_ROWS]
    old, new, rows = comparison.old, comparison.new, units.count(comparison.compared_rows, "row")
    blocks: list[Block] = [
        Heading(_headline(comparison)),
        Note(f"{rows} compared, as modelled for {new.architecture}."),
    ]
    if old.version != new.version:
        versions = f"kernellab {old.version} and {new.version} made these files"
        blocks.append(Note(f"{versions}, and may count differently.", "warning"))
    columns = [Column(name, False) for name in ("verdict", "variant", "count")]
    columns += [*map(Column, ("old", "new", "change")), Column("at", False, is_optional=True)]
    for lab, workload in dict.fromkeys((c.row.lab, c.row.workload) for c in shown):
        lines = [_line(c) for c in shown if (c.row.lab, c.row.workload) == (lab, workload)]
        blocks.append(Table(columns, lines, f"{lab}: {workload}").without_empty_columns())
    if hidden := len(changes) - len(shown):
        blocks.append(Note(f"And {units.count(hidden, 'more change')} with --detail.", "quiet"))
    alarms = [change for change in changes if change.verdict.is_alarm]
    for change in alarms if detail else alarms[:MAX_MESSAGES]:
        blocks += _cause(change)
    legend = f"A count has changed if it moved by more than {100 * comparison.threshold:g}%."
    return [*blocks, Note(f"{legend} Nothing was timed.", "quiet")]


def _headline(comparison: CountComparison) -> str:
    if comparison.alarms:
        return f"{units.count(len(comparison.alarms), 'regression')} in the counts"
    return "No count got worse" if comparison.executed else "No row was modelled in both runs"


def _name(change: CountChange) -> str:
    return full_name(change.row.variant, change.row.config)


def _line(change: CountChange) -> Line:
    cells = [change.verdict.value, _name(change), change.count, "", "", "", _place(change)]
    if change.count:
        growth = f"{change.growth:+,.0%}" if math.isfinite(change.growth) else "new"
        cells[3:6] = _amount(change.count, change.old), _amount(change.count, change.new), growth
    return Line(cells, TONES.get(change.verdict, "plain"))


def _amount(count: str, value: float) -> str:
    if count == "occupancy":
        return units.percent(value)
    return units.size(int(value)) if count in ("traffic", "spills") else f"{value:,}"


def _place(change: CountChange) -> str:
    """The line of an access; for a whole kernel, that of its first access."""
    cause = change.cause
    if cause is None or isinstance(cause, Access):
        return cause.place if cause else ""
    first = min(cause.accesses, key=lambda access: access.line, default=None)
    return first.place if first else cause.name


def _cause(change: CountChange) -> Iterator[Block]:
    cause, subject = change.cause, f"{_name(change)}, {change.count or change.row.outcome.title}"
    if isinstance(cause, Access):
        yield Note(f"{subject}: {cause.deed}.", "bad")
        yield Listing(cause.text)
    elif cause and (built := cause.compilation):
        facts = f"{built.registers} registers and {units.size(built.shared_bytes)} of shared memory"
        limit = f"; its occupancy is limited by {built.limiter}" * (change.count == "occupancy")
        yield Note(f"{subject}: {cause.name} ({_place(change)}) has {facts}{limit}.", "bad")
    elif change.row.outcome.message:
        yield Note(f"{subject}:", "bad")
        yield clipped(change.row.outcome.message)
