"""Markdown, CSV and JUnit."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from xml.etree import ElementTree

from kernellab.harness.records import BenchRun, Status, VerifyRun, settings_text
from kernellab.report.blocks import Block, Heading, Listing, Note, Table, printable

# An underscore within a word starts no emphasis, and most names here have one.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_FORMULA_START = re.compile(r"\s*[-=+@]")


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks)) + "\n"


def _markdown_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {_escaped(block.text)}"
    if isinstance(block, Note):
        return _escaped(block.text)
    if isinstance(block, Listing):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}\n{printable(block.text)}\n{fence}"
    return "\n".join(_markdown_table(block))


def _markdown_table(table: Table) -> Iterator[str]:
    if table.title:
        yield f"*{_escaped(table.title)}*\n"
    yield f"| {' | '.join(_escaped(column.name) for column in table.columns)} |"
    yield f"|{'|'.join('--:' if column.is_numeric else '---' for column in table.columns)}|"
    for line in table.lines:
        cells = [_escaped(cell) for cell in line.cells]
        if line.tone in ("strong", "bad") and cells[0]:
            cells[0] = f"**{cells[0]}**"
        yield f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(printable(text).split()))


def as_csv(run: BenchRun) -> str:
    """A line for every config and peer, with numbers unrounded."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS.split())
    for each in run.measurements:
        ladder = set(map(id, each.ladder()))
        for row in each.rows:
            timing, outcome = row.timing, row.outcome
            cells: list[object] = [run.machine.device, each.lab, each.workload, each.bytes]
            cells += [each.limit_us, row.name, settings_text(row.config), row.is_peer]
            cells += [id(row) in ladder, outcome.status, outcome.error]
            if timing is None:
                cells += [None] * 7
            else:
                cells += [timing.median_us, timing.spread, len(timing.samples_us), timing.host_us]
                cells += [timing.wall_us, timing.host_bound, timing.extra_bytes]
            cells.append("; ".join(launched.kernel for launched in outcome.launches))
            if not outcome.launches:
                cells += [None] * 6
            else:
                main = outcome.main_launch
                cells += ["x".join(map(str, sizes)) for sizes in (main.grid, main.block)]
                cells += [main.registers, main.spill_bytes, main.shared_bytes, main.occupancy]
            writer.writerow(map(spreadsheet_cell, [*cells, outcome.message]))
    return text.getvalue()


_CSV_COLUMNS = """device lab workload bytes limit_us name config is_peer in_ladder status error
time_us spread samples host_us wall_us host_bound extra_bytes kernels grid block registers
spill_bytes shared_bytes occupancy message"""


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula gets the apostrophe that keeps it text."""
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA_START.match(value)) + printable(value)


def as_junit(run: VerifyRun) -> str:
    """A suite for each lab and back end, and a test for each config and case."""
    root = ElementTree.Element("testsuites", name="kernellab verify")
    for (lab, backend), group in groupby(
        sorted(run.checks, key=lambda check: (check.lab, check.backend)),
        key=lambda check: (check.lab, check.backend),
    ):
        suite = ElementTree.SubElement(root, "testsuite", name=printable(f"{lab} on {backend}"))
        for check in group:
            name = " ".join(filter(None, (check.variant, settings_text(check.config), check.case)))
            case = ElementTree.SubElement(
                suite, "testcase", classname=printable(f"{lab}.{backend}"), name=printable(name)
            )
            status, message = check.outcome.status, printable(check.outcome.message)
            if status.failed:
                summary = message.partition("\n")[0]
                failure = ElementTree.SubElement(
                    case, "failure", type=status.value, message=summary
                )
                failure.text = f"{message}\n{printable(check.reproduce)}"
            elif not status.passed:
                reason = "compiled, and not run" if status is Status.COMPILED else message
                ElementTree.SubElement(case, "skipped", message=reason)
        suite.set("tests", str(len(suite)))
        suite.set("failures", str(len(suite.findall("*/failure"))))
        suite.set("skipped", str(len(suite.findall("*/skipped"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
