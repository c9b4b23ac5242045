"""What the publishing scripts share: recorded files in, Markdown out."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from kernellab.report import units
from kernellab.report.blocks import Column, Line, Table
from kernellab.report.exports import as_markdown


@cache
def recorded(script: str) -> dict[str, Any]:
    """What a script of this folder recorded."""
    return json.loads(Path(__file__).with_name(f"{script}.json").read_text(encoding="utf-8"))


def table(
    first: str, names: Iterable[str], rows: Iterable[Sequence[str]], title: str = ""
) -> Table:
    """The first column holds text, and the others figures."""
    columns = [Column(first, False), *map(Column, names)]
    return Table(columns, list(map(Line, rows)), title).without_empty_columns()


def markdown_table(first: str, names: Iterable[str], rows: Iterable[Sequence[str]]) -> str:
    return as_markdown([table(first, names, rows)]).rstrip()


def typical_and_worst(ratios: Sequence[float], higher_is_worse: bool = True) -> str:
    """The geometric mean, with the worst in brackets."""
    if not ratios:
        return ""
    worst = max(ratios) if higher_is_worse else min(ratios)
    return f"{units.times(geometric_mean(ratios))} (worst {units.times(worst)})"


def folded(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{text}\n\n</details>"
