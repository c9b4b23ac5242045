"""The sections and symbols of a 64-bit ELF image, which shared libraries and cubins both are."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

OBJECT, THREAD_LOCAL = 1, 6
WRITEABLE, LOADED, CODE = 1, 2, 4

_SYMBOL_TABLE = 2
_TABLE_OF_SECTIONS = struct.Struct("<40xQ12xH")
_SECTION = struct.Struct("<4xIQQQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")


class Section(NamedTuple):
    kind: int
    flags: int
    address: int
    start: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    kind: int
    offset: int
    size: int
    writeable: bool


def sections(image: bytes) -> list[Section]:
    start, count = _TABLE_OF_SECTIONS.unpack_from(image)
    rows = _SECTION.iter_unpack(image[start : start + count * _SECTION.size])
    return [Section(*row) for row in rows]


def symbols(image: bytes) -> Iterator[Symbol]:
    """Those that the image defines."""
    homes = sections(image)
    table = next(section for section in homes if section.kind == _SYMBOL_TABLE)
    names = homes[table.link].start
    rows = _SYMBOL.iter_unpack(image[table.start : table.start + table.size])
    for name, kind, home, offset, size in rows:
        if 0 < home < len(homes):
            text = image[names + name : image.index(0, names + name)].decode(errors="replace")
            yield Symbol(text, kind & 15, offset, size, bool(homes[home].flags & WRITEABLE))
