"""Sentences and small tables made from results, so that no figure is typed into prose."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec

import numpy as np
from IPython.display import display

from kernellab import plot
from kernellab.harness.records import BenchRun, Measurement, Row
from kernellab.report import units
from kernellab.report.blocks import Column, Line, Note, Table, Tone
from kernellab.report.explain_tables import code_table, traffic_table
from kernellab.report.readings import UntimedError, first_measurement, origin, row_named, time_us
from kernellab.report.results import ExplainResult, Report

_WHOLE_CALL_NOISE = 0.05
"""Whole calls keep no samples to judge a tie by."""

Arguments = ParamSpec("Arguments")


def _or_why_not(narrate: Callable[Arguments, Report]) -> Callable[Arguments, Report]:
    """Where a time is missing, say so, and let "Run All" carry on."""

    @wraps(narrate)
    def narrated(*arguments: Arguments.args, **options: Arguments.kwargs) -> Report:
        try:
            return narrate(*arguments, **options)
        except UntimedError as error:
            return Report([Note(f"No figure: {error}.", "warning")])

    return narrated


@_or_why_not
def limit(run: BenchRun) -> Report:
    """The first workload's bytes, and how long a plain copy takes to move them."""
    measured = first_measurement(run)
    if measured.copy is None:
        raise UntimedError(f"this run timed no copy beside {measured.workload}")
    copy_us = measured.copy.median_us
    rate = measured.bytes / copy_us / 1e3
    text = (
        f"{measured.workload} must move {units.size(measured.bytes)}. On {run.machine.device}, "
        f"a copy moves as much in {units.figure(copy_us)} µs, at {rate:,.0f} GB/s."
    )
    if measured.compute_us:
        text += (
            f" Its arithmetic, at the peak rate, would take {units.figure(measured.compute_us)} µs."
        )
    return Report([Note(text, "strong")])


def step(run: BenchRun, variant: str, against: str | None = None, *, whole: bool = False) -> None:
    """Show the ladder up to a variant, and what it gained on `against` or on the one before it."""
    if run.executed:
        display(plot.ladder(run, variant, whole=whole))
    display(_gain(run, variant, against, whole))


@_or_why_not
def _gain(run: BenchRun, variant: str, against: str | None, whole: bool) -> Report:
    measured = first_measurement(run)
    row, ladder = row_named(measured, variant), measured.ladder()
    earlier = [one for one in ladder[: ladder.index(row)] if one.timing]
    before = row_named(measured, against) if against else earlier[-1] if earlier else None
    text = f"{variant} takes {units.figure(time_us(row, whole))} µs"
    if before:
        text += f", {_comparison(before, row, whole)}"
    if measured.limit_us and not whole:
        text += f". That is {units.times(row.time_us / measured.limit_us)} the limit"
    return Report([Note(f"{text}.", "strong")])


def _is_tie(before: Row, after: Row, whole: bool) -> bool:
    if whole:
        times = time_us(before, whole), time_us(after, whole)
        return max(times) <= (1 + _WHOLE_CALL_NOISE) * min(times)
    return bool(before.timing and after.timing and before.timing.ties(after.timing))


def _comparison(before: Row, after: Row, whole: bool) -> str:
    gain = time_us(before, whole) / time_us(after, whole)
    if _is_tie(before, after, whole):
        return f"which noise cannot tell from {before.name}"
    if gain > 1:
        return f"{units.times(gain)} as fast as {before.name}"
    return f"{units.times(1 / gain)} as long as {before.name}"


@_or_why_not
def claim(
    run: BenchRun,
    text: str,
    before: str,
    after: str,
    *,
    gain_under: float | None = None,
    whole: bool = False,
) -> Report:
    """Whether a claim holds, on each workload where both variants ran.

    The claim is that `after` is faster, or with `gain_under`, that it gains less than that factor.
    """
    verdicts, lines = [], []
    for measured in run.measurements:
        if {before, after} <= {row.name for row in measured.rows if row.timing}:
            old, new = row_named(measured, before), row_named(measured, after)
            times = time_us(old, whole), time_us(new, whole)
            gain, is_tie = times[0] / times[1], _is_tie(old, new, whole)
            verdicts.append(gain < gain_under if gain_under else gain > 1 and not is_tie)
            cells = [*map(units.figure, times), units.times(gain) + " (a tie)" * is_tie]
            lines.append(Line([_name(run, measured), *cells, "yes" if verdicts[-1] else "no"]))
    if not verdicts:
        raise UntimedError(f"no workload of this run timed both {before} and {after}")
    verdict = f"It holds on {sum(verdicts)} of these {len(verdicts)} workloads."
    tone: Tone = "warning"
    if all(verdicts) or not any(verdicts):
        verdict, tone = ("It holds.", "good") if all(verdicts) else ("It does not hold.", "bad")
    columns = [Column("workload", False), *map(Column, (f"{before} µs", f"{after} µs", "gain"))]
    evidence = Table([*columns, Column("holds", False)], lines)
    return Report([Note(f"“{text}” {verdict}", tone), evidence, Note(f"{origin(run)}.", "quiet")])


def _name(run: BenchRun, measured: Measurement) -> str:
    has_labs = any(other.lab != measured.lab for other in run.measurements)
    return f"{measured.lab}: " * has_labs + measured.workload


@_or_why_not
def scoreboard(run: BenchRun) -> Report:
    """A line for each workload: the last variant against the limit and the best peer."""
    lines = []
    for measured in run.measurements:
        if ours := measured.shipped_row():
            peer = measured.best_peer()
            cells = [_name(run, measured), units.figure(ours.time_us)]
            cells.append(units.times(measured.limit_us and ours.time_us / measured.limit_us))
            cells += [peer.name, units.figure(peer.time_us)] if peer else ["", ""]
            cells.append(units.times(peer.time_us / ours.time_us if peer else None))
            is_behind = peer and peer.time_us < ours.time_us and not _is_tie(peer, ours, False)
            lines.append(Line(cells, "warning" if is_behind else "plain"))
    if not lines:
        raise UntimedError("this run did not time the last variant")
    columns = [Column("workload", False), Column("last variant µs"), Column("time/limit")]
    columns += [Column("best peer", False), Column("peer µs"), Column("peer/ours")]
    peers = "".join(f"; {name} {version}" for name, version in run.libraries.items())
    board = Table(columns, lines).without_empty_columns()
    return Report([board, Note(f"{origin(run)}{peers}.", "quiet")])


def counts(result: ExplainResult, *variants: str, code: bool = False) -> Report:
    """From `kl.explain`, these variants' traffic or `code`, and the last one's bottleneck."""
    rows = [result[variant] for variant in variants] or list(result.explanations)
    if idle := next((row for row in rows if not row.kernels), None):
        raise ValueError(f"{idle.variant} was not modelled: {idle.outcome.message}")
    last = rows[-1]
    reading = Note(f"The model's reading of {last.variant}: {last.bottleneck}. {last.reason}")
    return Report([code_table(rows) if code else traffic_table(rows), reading])


def table(rows: Iterable[Mapping[str, Any]]) -> Report:
    """A line for each dict, and a column for each key."""
    listed = list(rows)
    names = list(dict.fromkeys(name for row in listed for name in row))
    kinds = [all(isinstance(row.get(name, 0), Real) for row in listed) for name in names]
    lines = [Line([_cell(row.get(name, "")) for name in names]) for row in listed]
    return Report([Table(list(map(Column, names, kinds)), lines)])


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return units.figure(float(value)) if value >= 1 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def check(answer: Any, expected: Any, hint: str = "", *, within: float = 0) -> Report:
    """Mark an exercise. `...` is no answer yet, and `within` is a relative tolerance."""
    if answer is ... or answer is None:
        return Report([Note("Not answered yet.", "quiet")])
    if _agrees(answer, expected, within):
        return Report([Note("Right.", "good")])
    return Report([Note(f"Not yet. {hint}".strip(), "warning")])


def _agrees(answer: Any, expected: Any, within: float) -> bool:
    if isinstance(expected, str):
        return str(answer).strip().casefold() == expected.casefold()
    try:
        given, wanted = np.asarray(answer, np.float64), np.asarray(expected, np.float64)
    except (TypeError, ValueError):
        return False
    return given.shape == wanted.shape and bool(np.allclose(given, wanted, within, 0))
