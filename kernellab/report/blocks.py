"""A report is a list of blocks, which each output format renders in its own way.

Every string in a block is plain text. Escaping it is the renderer's job.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "good", "bad", "warning", "quiet", "strong"]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Listing:
    """Lines that must stay as they are, such as a compiler's message or a command."""

    text: str


@dataclass(frozen=True)
class Column:
    name: str
    is_numeric: bool = True
    is_optional: bool = False
    """A terminal that is too narrow leaves it out."""


@dataclass(frozen=True)
class Line:
    cells: Sequence[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    lines: Sequence[Line]
    title: str = ""

    def without_empty_columns(self) -> "Table":
        kept = [n for n in range(len(self.columns)) if any(line.cells[n] for line in self.lines)]
        return self.only(kept)

    def only(self, kept: Sequence[int]) -> "Table":
        lines = [Line([line.cells[n] for n in kept], line.tone) for line in self.lines]
        return Table([self.columns[n] for n in kept], lines, self.title)


Block = Heading | Note | Listing | Table


def printable(text: str) -> str:
    """Text with control characters spelt out, so that it cannot drive a terminal or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
