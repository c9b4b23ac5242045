"""A comparison of two benchmarks, with the worst news first."""

from collections import Counter

from kernellab.harness.commands.compare import Change, Comparison, Verdict
from kernellab.harness.records import settings_text
from kernellab.report import units
from kernellab.report.blocks import Block, Column, Heading, Line, Note, Table, Tone
from kernellab.report.readings import full_name
from kernellab.report.verify_tables import clipped

# A pull request's comment holds 65,536 characters.
MAX_ROWS = 100
MAX_MESSAGES = 5
TONES: dict[Verdict, Tone] = {
    Verdict.NEWLY_FAILING: "bad",
    Verdict.SLOWER: "bad",
    Verdict.WORSE: "bad",
    Verdict.FASTER: "good",
    Verdict.BETTER: "good",
    Verdict.FIXED: "good",
    Verdict.STILL_FAILING: "warning",
    Verdict.SAME: "quiet",
}


def compare_report(comparison: Comparison, *, detail: bool = False) -> list[Block]:
    counts = Counter(change.verdict for change in comparison.changes)
    old, new = comparison.old.summary(), comparison.new.summary()
    changes = sorted(comparison.changes, key=_urgency)
    shown = changes if detail else changes[:MAX_ROWS]
    columns = [Column(name, False) for name in ("verdict", "workload", "variant", "config")]
    columns += map(Column, ("old µs", "new µs", "change", "noise"))
    title = f"The first {len(shown)} of {len(changes):,} rows" * (len(shown) < len(changes))
    blocks: list[Block] = [
        Heading(_headline(comparison)),
        Note(
            ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
            + "."
        ),
        Note(new) if old == new else Note(f"Old: {old}. New: {new}.", "warning"),
        Table(columns, list(map(_line, shown)), title).without_empty_columns(),
    ]
    failures = [
        (change, change.failure) for change in shown if change.verdict.is_alarm and change.failure
    ]
    for change, failure in failures[: None if detail else MAX_MESSAGES]:
        name = full_name(change.row.name, change.row.config)
        blocks.append(Note(f"{name} on {change.workload}: {failure.status}", "bad"))
        blocks.append(clipped(failure.message))
    legend = f"A change counts if it passes both its noise and {100 * comparison.threshold:g}%."
    return [*blocks, Note(legend, "quiet")]


def _headline(comparison: Comparison) -> str:
    if comparison.alarms:
        return f"Regression in {units.count(len(comparison.alarms), 'row')}"
    return "No regression found" if comparison.executed else "No row was timed in both runs"


def _ratio(change: Change) -> float | None:
    return change.new_us / change.old_us if change.old_us and change.new_us else None


def _urgency(change: Change) -> tuple[int, float]:
    ratio = _ratio(change) or 1
    return list(Verdict).index(change.verdict), -max(ratio, 1 / ratio)


def _config_text(change: Change) -> str:
    old, new = change.old_row.config, change.row.config
    if old == new:
        return settings_text(new)
    return " to ".join(settings_text(side) or "default" for side in (old, new))


def _line(change: Change) -> Line:
    ratio = _ratio(change)
    cells = [
        change.verdict.value,
        f"{change.lab}: {change.workload}",
        change.row.name,
        _config_text(change),
        units.figure(change.old_us),
        units.figure(change.new_us),
        f"{ratio - 1:+.1%}" if ratio else "",
        units.percent(change.noise, 1),
    ]
    return Line(cells, TONES.get(change.verdict, "plain"))
