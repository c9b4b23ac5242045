"""What `bench` prints when no lab is named: all the labs, in about two screens."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from kernellab.harness.records import BenchRun, Measurement, Row
from kernellab.report import bench_tables, units
from kernellab.report.blocks import Block, Column, Heading, Line, Listing, Note, Table
from kernellab.report.readings import origin, share_of_limit, shown_name

_MAX_VARIANTS = 4
_MAX_CONFIGS = 5
_MAX_LOSSES = 4
_LEGEND = (
    "Times are medians in µs. limit: the machine's limit over the row's time. gain: over the first "
    "variant. lead: the best peer's time over ours."
)
_NEXT = """\
kernellab bench {lab}     # every variant, config and headline workload of one lab
kernellab explain {lab}   # why each CUDA kernel beats the one before, with no GPU
kernellab new mine{gap}   # a lab of your own, to verify, time and tune"""


def overview_report(run: BenchRun, recorded: Sequence[BenchRun]) -> list[Block]:
    """`recorded` are runs from a GPU, which stand in for one if this run had none."""
    leading = _leading(run.measurements)
    blocks: list[Block] = [Heading(f"Measured here: {run.machine.summary()}")]
    blocks += map(_brief_ladder, leading)
    blocks += bench_tables.losses_report(run.measurements, _MAX_LOSSES)
    if run.machine.backend != "cuda" and recorded:
        leading = _leading([measured for past in recorded for measured in past.measurements])
        blocks += _recorded_report(max(recorded, key=lambda past: past.created), leading)
    blocks += _launch_configs(leading)
    for measured in run.measurements:
        if failed := tuple(row for where, row in run.failures if where is measured):
            blocks.append(Heading(f"{measured.lab}: {measured.workload}"))
            blocks += bench_tables.trouble_report(replace(measured, rows=failed))
    lab = min((measured.lab for measured in leading), key=len, default="sum")
    blocks += [Heading("Next"), Listing(_NEXT.format(lab=lab, gap=" " * len(lab))), Note("")]
    return [*blocks, Note(_LEGEND, "quiet"), *bench_tables.closing_report(run)]


def _leading(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Each lab's largest headline workload."""
    return [
        max(group, key=lambda measured: (measured.is_headline, measured.bytes))
        for _, group in groupby(measurements, lambda measured: measured.lab)
    ]


def _landmarks(measured: Measurement) -> list[Row]:
    """The first and last variants, and between them those that gain most on the one before."""
    timed = [row for row in measured.ladder() if row.timing and not row.is_inaccurate]
    steps = sorted(pairwise(timed[:-1]), key=lambda pair: pair[1].time_us / pair[0].time_us)
    kept = [*timed[:1], *(row for _, row in steps[: _MAX_VARIANTS - 2]), *timed[-1:]]
    return [row for row in timed if row in kept]


def _brief_ladder(measured: Measurement) -> Table:
    rows, peer = _landmarks(measured), measured.best_peer()
    lines = []
    for row in [*rows, peer] if peer else rows:
        cells = [shown_name(row), units.figure(row.time_us), share_of_limit(measured, row)]
        cells.append(units.times(rows[0].time_us / row.time_us if rows else None))
        lines.append(Line(cells, "strong" if row.name == measured.shipped else "plain"))
    count = len(measured.ladder())
    part = f"; {len(rows)} of {count} variants" * (len(rows) < count)
    columns = [Column("variant", False), *map(Column, ("µs", "limit", "gain"))]
    return Table(columns, lines, f"{measured.lab}: {measured.workload}{part}")


def _recorded_report(run: BenchRun, leading: Sequence[Measurement]) -> Iterator[Block]:
    lines = []
    for measured in leading:
        if rows := _landmarks(measured):
            first, last, peer = rows[0], rows[-1], measured.best_peer()
            lead = peer.time_us / last.time_us if peer else None
            cells = [measured.lab, *map(units.figure, (first.time_us, last.time_us))]
            cells += [share_of_limit(measured, last), peer.name if peer else ""]
            cells += [units.times(lead), measured.workload]
            lines.append(Line(cells))
    columns = [Column("lab", False), *map(Column, ("first µs", "last µs", "limit"))]
    columns += [Column("best peer", False), Column("lead"), Column("workload", False, True)]
    yield Heading("The CUDA kernels: a recorded run, and not this machine's")
    yield Note(f"{origin(run)}.", "quiet")
    yield Table(columns, lines).without_empty_columns()


def _launch_configs(leading: Sequence[Measurement]) -> Iterator[Block]:
    """The table of the variant whose launch config matters most."""

    def spread(choice: tuple[Measurement, str]) -> float:
        times_us = [row.time_us for row in choice[0].configs(choice[1]) if row.timing]
        return max(times_us) / min(times_us)

    choices = [(measured, row.name) for measured in leading for row in _landmarks(measured)[-1:]]
    if choices and spread(best := max(choices, key=spread)) > 1:
        table = bench_tables.config_table(*best, _MAX_CONFIGS)
        yield replace(table, title=f"Launch configs of {best[0].lab}'s {table.title}")
