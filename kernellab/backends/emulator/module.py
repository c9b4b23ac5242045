"""A kernel's loaded library: its variables from the symbol table, its lines from the debug data."""

import ctypes
import itertools
import re
import subprocess
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kernellab.backends import elf, native
from kernellab.backends.emulator.memory import Region
from kernellab.backends.emulator.records import Space
from kernellab.backends.sources import INCLUDE_DIR, Source

_dlclose = ctypes.CDLL(None).dlclose


@dataclass(frozen=True, order=True)
class Line:
    path: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{Path(self.path).name}:{self.number}"


class Module:
    def __init__(self, image: bytes, source: Source) -> None:
        self._image, self._source = image, source
        self._chains: dict[int, list[Line]] = {0: []}
        self._library = native.load_library(image)
        weakref.finalize(self, _dlclose, ctypes.c_void_p(self._library._handle)).atexit = False
        self._library.kl_anchor_address.restype = ctypes.c_void_p
        self._library.kl_parameter_codes.restype = ctypes.POINTER(ctypes.c_longlong)
        sections = [each for each in elf.sections(image) if each.flags & elf.LOADED]
        symbols = {symbol.name: symbol for symbol in elf.symbols(image)}
        self.entry = ctypes.cast(self._library.kl_entry, ctypes.c_void_p).value or 0
        self.start = self.entry - symbols["kl_entry"].offset
        self.size = max(each.address + each.size for each in sections)
        self._anchor_offset = symbols.pop("kl_anchor").offset
        thread_local = [each for each in symbols.values() if each.kind == elf.THREAD_LOCAL]
        # GCC gives a shared array of a class, such as __half, a flag that says it is constructed.
        self._guards = [each for each in thread_local if each.name.startswith("_ZGV")]
        self._shared = [each for each in thread_local if each not in self._guards]
        self.static_shared_bytes = sum(each.size for each in self._shared)
        self._variables = [
            Region(_plain(name), self.start + offset, size, Space.MODULE, True)
            for name, kind, offset, size, writeable in symbols.values()
            if kind == elf.OBJECT and writeable and size
        ] + [
            Region("constants", self.start + each.address, each.size, Space.MODULE, False)
            for each in sections
            if not each.flags & (elf.WRITEABLE | elf.CODE)
        ]

    def parameter_codes(self) -> list[int]:
        return list(itertools.takewhile(bool, self._library.kl_parameter_codes()))

    def regions(self) -> list[Region]:
        """The module's own variables. Shared ones lie elsewhere for each host thread."""
        base = self._library.kl_anchor_address() - self._anchor_offset
        for guard in self._guards:
            ctypes.memset(base + guard.offset, 1, 1)
        return self._variables + [
            Region(_plain(each.name), base + each.offset, each.size, space, space == Space.SHARED)
            for symbols, space in ((self._shared, Space.SHARED), (self._guards, Space.MODULE))
            for each in symbols
        ]

    def lines(self, sites: Iterable[int]) -> dict[int, list[Line]]:
        """For each site, its line in the user's files and then the lines that called it."""
        wanted = set(sites)
        if unknown := wanted - self._chains.keys():
            self._look_up(unknown)
        return {site: self._chains[site] for site in wanted}

    def _look_up(self, sites: Iterable[int]) -> None:
        with tempfile.NamedTemporaryFile(prefix="kernellab-", suffix=".so") as file:
            file.write(self._image)
            file.flush()
            # A site is a return address, so the call is just before it.
            listing = subprocess.run(
                ["addr2line", "--addresses", "--inlines", "--exe", file.name],
                input="".join(f"{site - 1:#x}\n" for site in sites),
                capture_output=True, text=True, errors="replace", check=True,
            ).stdout  # fmt: skip
        for row in listing.splitlines():
            if re.fullmatch("0x[0-9a-f]+", row):
                chain = self._chains[int(row, 16) + 1] = []
            elif (place := re.match(r"(.*):(\d+)", row)) and (path := self._own_file(place[1])):
                chain.append(Line(path, int(place[2]), self._source.line(path, int(place[2]))))

    def _own_file(self, reported: str) -> str | None:
        if reported.startswith(str(INCLUDE_DIR)):
            return None  # The line that calls kernellab's own helper says more.
        # A relative name, which a kernel from a string has, comes back under the compiler's folder.
        return next((path for path in self._source.files if reported.endswith(path)), None)


def _plain(mangled: str) -> str:
    """A variable's own name, which ends its mangled one after its length: _ZZ4scanPfE4tile."""
    for match in re.finditer(r"(?=(\d+)([A-Za-z_].*))", mangled if mangled[:2] == "_Z" else ""):
        name, rest = match[2][: int(match[1])], match[2][int(match[1]) :]
        if len(name) == int(match[1]) and re.fullmatch(r"E?(_\d|__\d+_)?(\.\d+)?", rest):
            return name
    return mangled
