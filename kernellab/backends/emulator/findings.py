"""Turns what the interpreter saw into an error that names the line, the thread and the argument."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kernellab.backends.emulator.memory import (
    HOST_BITS,
    LOCAL_WINDOW,
    SHARED_RANK_BITS,
    SHARED_WINDOW,
    TAG_SHIFT,
    Region,
)
from kernellab.backends.emulator.module import Line, Module
from kernellab.backends.emulator.records import Space
from kernellab.backends.launch import Dim3, Launch
from kernellab.errors import KernelFaultError, KernelTimeoutError, UnsupportedError

_ADVICE_WIDTH = 94
_NULL_BYTES = 1 << 16
_NEAR_BYTES = 8 << 20


@dataclass(frozen=True)
class Actor:
    """A thread, and where it was."""

    block: Dim3
    thread: Dim3
    lines: tuple[Line, ...]
    """The line itself, then those that called it."""


@dataclass(frozen=True)
class Finding:
    kind: str
    """Such as "out of bounds", "race" or "divergent barrier"."""
    argument: str | None
    actors: tuple[Actor, ...]

    @property
    def lines(self) -> set[Line]:
        return {line for actor in self.actors for line in actor.lines}


class FindingError(KernelFaultError):
    def __init__(self, message: str, finding: Finding) -> None:
        super().__init__(message)
        self.finding, self.kind = finding, finding.kind

    def __reduce__(self) -> tuple[type, tuple[str, Finding]]:
        return FindingError, (str(self), self.finding)


class Diagnosis:
    """Of a launch that did not reach its end. `found` is a finding of interpreter/library.cpp."""

    def __init__(
        self, launch: Launch, module: Module, regions: Sequence[Region], found: dict[str, Any]
    ) -> None:
        self._unit, self._geometry, self._found = launch.program.unit, launch.geometry, found
        lines = module.lines(site for _, _, site, _ in found["actors"])
        grid, block = self._geometry.grid, self._geometry.block
        self._actors = [
            Actor(_position(block_index, grid), _position(thread, block), tuple(lines[site]))
            for block_index, thread, site, _ in found["actors"]
        ]
        self._deeds: list[str] = [deed for *_, deed in found["actors"]]
        self._address: int = found["address"]
        self._region = None
        if found["bytes"] and self._address < LOCAL_WINDOW:
            self._address, self._region = _locate(regions, found["address"])

    def error(self) -> Exception:
        kind, name = self._found["kind"], self._unit.name
        if kind == "out of memory":
            return MemoryError(f"there is not enough memory to emulate {name}")
        lines = [line for actor in self._actors for line in actor.lines]
        place = f"{lines[0].path}:{lines[0].number}" if lines else self._unit.source.path
        overdue = self._tell(self._actors[0], self._found.get("deed", ""))
        match kind:
            case "unsupported":
                way_round = ", or give it a plain form under #ifdef KERNELLAB_EMULATOR"
                return UnsupportedError(
                    f"{place}: {name} uses {self._deeds[0]}, which the emulator cannot run. Check "
                    f"it on a GPU{'' if self._unit.is_ptx else way_round}"
                )
            case "time-out":
                verdict = "seems to loop for ever" if self._found["is_endless"] else "is too slow"
                return KernelTimeoutError(f"{place}: {name} {verdict}\n{overdue}")
            case "waits for a later block":
                return KernelTimeoutError(
                    f"{place}: {name} spins for ever on global memory. If it waits for a later "
                    f"block, that one cannot start: a GPU would be full.\n{overdue}"
                )
        stories = [
            self._tell(actor, deed.replace("{}", self._bytes()).replace("{extent}", self._extent()))
            for actor, deed in zip(self._actors, self._deeds, strict=True)
        ]
        advice = textwrap.wrap(self._found["advice"], _ADVICE_WIDTH)
        message = "\n  ".join(["\n".join([f"{place}: {kind} in {name}", *stories]), *advice])
        argument = self._region.name if self._region else None
        return FindingError(message, Finding(kind, argument, tuple(self._actors)))

    def _bytes(self) -> str:
        address, size, region = self._address, self._found["bytes"], self._region
        if LOCAL_WINDOW <= address < LOCAL_WINDOW * 3 // 2:
            return f"{size} bytes of a local array"
        if region is None and _is_shared(address):
            return f"{size} bytes outside its shared memory"
        if region is None:
            what = "a null pointer" if address < _NULL_BYTES else "no argument"
            return f"{size} bytes at address {address:#x}, which belongs to {what}"
        offset = address - region.start - region.origin
        if not region.itemsize or offset % region.itemsize:
            space = "shared " if region.space == Space.SHARED else ""
            return f"{size} bytes at byte {offset} of {space}`{region.name}`"
        index, count = offset // region.itemsize, size // region.itemsize
        return f"`{region.name}[{index}{f':{index + count}' if count > 1 else ''}]`"

    def _extent(self) -> str:
        if (region := self._region) is None:
            return ""
        if not region.itemsize or not region.size:
            return f", which has {region.size} bytes"
        first = -region.origin // region.itemsize
        return f", but its elements are {first} to {first + region.size // region.itemsize - 1}"

    def _tell(self, actor: Actor, deed: str) -> str:
        geometry = self._geometry
        thread, block = _brief(actor.thread, geometry.block), _brief(actor.block, geometry.grid)
        who = f"thread {thread} of block {block}"
        return "\n".join([f"  {who} {deed}", *(f"    {line}: {line.text}" for line in actor.lines)])


def _is_shared(address: int) -> bool:
    return abs(address - SHARED_WINDOW) < 1 << 40


def _locate(regions: Sequence[Region], address: int) -> tuple[int, Region | None]:
    """The region that an address was derived from, and the address as that region counts."""
    reach = 1 << 40 if address >> TAG_SHIFT else _NEAR_BYTES
    if _is_shared(address):
        offset = (address + (1 << 23) & ~SHARED_RANK_BITS) % (1 << 32) - (1 << 23)
        address = SHARED_WINDOW + offset
    elif address < _NULL_BYTES:
        return address, None
    elif not address >> TAG_SHIFT:
        arrays = (region for region in regions if region.space != Space.SHARED)
        regions = [array._replace(start=array.start & HOST_BITS) for array in arrays]

    def distance(region: Region) -> int:
        return max(region.start - address, address - (region.start + region.size - 1), 0)

    nearest = min(regions, key=lambda region: (distance(region), not region.writeable))
    return address, nearest if distance(nearest) <= reach else None


def _position(index: int, sizes: Dim3) -> Dim3:
    return index % sizes[0], index // sizes[0] % sizes[1], index // (sizes[0] * sizes[1])


def _brief(position: Dim3, sizes: Dim3) -> str:
    return str(position if sizes[2] > 1 else position[:2] if sizes[1] > 1 else position[0])
