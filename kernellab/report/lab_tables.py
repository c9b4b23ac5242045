"""What labs declare, before anything has run."""

from collections.abc import Sequence

from kernellab.harness.lab import Lab, Variant
from kernellab.harness.lab.selection import Point, Selection, ladder, workload_points
from kernellab.report.blocks import Block, Column, Heading, Line, Note, Table

_BACKENDS = ("cuda", "cpu")


def overview(labs: Sequence[Lab]) -> list[Block]:
    lines = []
    for lab in labs:
        rungs = [len(ladder(lab, backend)) for backend in _BACKENDS]
        workloads = [len(workload_points(lab, backend, Selection())[0]) for backend in _BACKENDS]
        lines.append(Line([lab.name, *map(str, (*rungs, len(lab.checks), *workloads))]))
    names = ("cuda rungs", "cpu rungs", "cases", "cuda workloads", "cpu workloads")
    hint = Note("`kernellab list LAB` shows a lab's rungs, cases and workloads.", "quiet")
    return [Table([Column("lab", False), *map(Column, names)], lines), hint]


def lab_report(lab: Lab) -> list[Block]:
    columns = [Column("rung", False), Column("on", False), Column("configs"), Column("of", False)]
    rungs = [_rung_line(variant) for variant in lab.variants.values()]
    blocks = [Heading(lab.name), Table(columns, rungs).without_empty_columns()]
    blocks.append(_points_table("Cases", Selection().choose_points(lab, lab.checks), ()))
    for backend in _BACKENDS:
        points, headline = workload_points(lab, backend, Selection())
        if points and ladder(lab, backend):
            blocks.append(_points_table(f"Workloads on {backend}", points, headline))
    return blocks  # type: ignore[return-value]


def _rung_line(variant: Variant) -> Line:
    count = len(Selection().choose_configs(variant))
    return Line([variant.name, variant.backend, str(count), ", ".join(variant.space)])


def _points_table(title: str, points: Sequence[Point], headline: Sequence[Point]) -> Table:
    lines = [Line([str(p.number), p.label, "headline" * (p in headline)]) for p in points]
    columns = [Column("#"), Column("label", False), Column("", False)]
    return Table(columns, lines, title).without_empty_columns()
