"""What labs declare, before anything has run."""

from collections.abc import Sequence

from kernellab.harness.lab import Lab, Variant
from kernellab.harness.lab.selection import Point, Selection, ladder, workload_points
from kernellab.report.blocks import Block, Column, Heading, Line, Note, Table

_BACKENDS = ("cuda", "cpu")


def overview(labs: Sequence[Lab]) -> list[Block]:
    lines = []
    for lab in labs:
        variants = [len(ladder(lab, backend)) for backend in _BACKENDS]
        workloads = [len(workload_points(lab, backend, Selection())) for backend in _BACKENDS]
        lines.append(Line([lab.name, *map(str, (*variants, len(lab.checks), *workloads))]))
    names = ("cuda variants", "cpu variants", "cases", "cuda workloads", "cpu workloads")
    hint = Note("`kernellab list LAB` shows a lab's variants, cases and workloads.", "quiet")
    return [Table([Column("lab", False), *map(Column, names)], lines), hint]


def lab_report(lab: Lab) -> list[Block]:
    columns = [
        Column("variant", False),
        Column("on", False),
        Column("configs"),
        Column("of", False),
    ]
    variants = [_variant_line(variant) for variant in lab.variants.values()]
    blocks = [Heading(lab.name), Table(columns, variants).without_empty_columns()]
    blocks.append(_points_table("Cases", Selection().choose_points(lab, lab.checks)))
    for backend in _BACKENDS:
        points = workload_points(lab, backend, Selection())
        if points and ladder(lab, backend):
            blocks.append(_points_table(f"Workloads on {backend}", points))
    return blocks  # type: ignore[return-value]


def _variant_line(variant: Variant) -> Line:
    count = len(Selection().choose_configs(variant))
    return Line([variant.name, variant.backend, str(count), ", ".join(variant.space)])


def _points_table(title: str, points: Sequence[Point]) -> Table:
    lines = [Line([str(p.number), p.label, "headline" * p.is_headline]) for p in points]
    columns = [Column("#"), Column("label", False), Column("", False)]
    return Table(columns, lines, title).without_empty_columns()
