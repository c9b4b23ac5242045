"""Markdown, CSV and JUnit."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from xml.etree import ElementTree

from kernellab.harness.records import BenchRun, Check, Status, VerifyRun, settings_text
from kernellab.report.blocks import Block, Heading, Listing, Note, Table, printable
from kernellab.report.readings import full_name

# An underscore within a word starts no emphasis, and most names here have one.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_JUNIT_TOTALS = dict(tests="testcase", failures="failure", errors="error", skipped="skipped")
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
    lines = []
    for measured in run.measurements:
        ladder = set(map(id, measured.ladder()))
        for row in measured.rows:
            timing, outcome = row.timing, row.outcome
            cells: list[object] = [run.machine.device, measured.lab, measured.workload]
            cells += [measured.bytes, measured.limit_us, row.name, settings_text(row.config)]
            cells += [row.is_peer, id(row) in ladder, outcome.status, outcome.error]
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
            lines.append([*cells, outcome.message])
    return csv_text(_CSV_COLUMNS.split(), lines)


_CSV_COLUMNS = """device lab workload bytes limit_us name config is_peer in_ladder status error
time_us spread samples host_us wall_us host_bound extra_bytes kernels grid block registers
spill_bytes shared_bytes occupancy message"""


def csv_text(columns: Iterable[str], lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    rows = (map(_spreadsheet_cell, line) for line in lines)
    csv.writer(text, lineterminator="\n").writerows([columns, *rows])
    return text.getvalue()


def _spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula gets the apostrophe that keeps it text."""
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA_START.match(value)) + printable(value)


def as_junit(run: VerifyRun) -> str:
    """A suite for each lab and back end, and a test for each config and case."""
    root = ElementTree.Element("testsuites", name="kernellab verify")
    for (lab, backend), group in groupby(sorted(run.checks, key=_suite), key=_suite):
        suite = ElementTree.SubElement(root, "testsuite", name=printable(f"{lab} on {backend}"))
        suite.extend([_test_case(run, check) for check in group])
    for element in (root, *root):
        for total, tag in _JUNIT_TOTALS.items():
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _suite(check: Check) -> tuple[str, str]:
    return check.lab, check.backend


def _test_case(run: VerifyRun, check: Check) -> ElementTree.Element:
    """A failure is a verdict against the kernel. An error is a check that came to no verdict."""
    name = f"{full_name(check.variant, check.config)} {check.case}".rstrip()
    classname, outcome = printable(f"{check.lab}.{check.backend}"), check.outcome
    case = ElementTree.Element("testcase", classname=classname, name=printable(name))

    def add(tag: str, kind: str, message: str) -> None:
        summary = printable(message).partition("\n")[0]
        element = ElementTree.SubElement(case, tag, type=kind, message=summary)
        element.text = printable(f"{message}\n{check.reproduce}")

    warnings = "\n".join(run.warnings_of(check))
    if outcome.status.failed:
        is_verdict = outcome.status is Status.WRONG or outcome.finding
        add("failure" if is_verdict else "error", outcome.title, outcome.message)
    elif warnings and run.strict:
        add("failure", "warning", f"{warnings}\n{outcome.message}".strip())
    elif not outcome.status.passed:
        reason = "compiled, and not run" if outcome.status is Status.COMPILED else outcome.message
        ElementTree.SubElement(case, "skipped", message=printable(reason))
    elif warnings:
        ElementTree.SubElement(case, "system-out").text = printable(warnings)
    return case
