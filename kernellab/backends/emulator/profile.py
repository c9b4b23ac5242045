"""What a launch asked of the memory system: counts for each source line, and every access."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernellab.backends.base import Unit
from kernellab.backends.emulator.memory import HOST_BITS, SHARED_RANK_BITS, SHARED_WINDOW, Region
from kernellab.backends.emulator.module import Line, Module
from kernellab.backends.emulator.records import SECTOR_BYTES, SUMS, Operation, Space
from kernellab.backends.emulator.runtime import Mode, Outcome
from kernellab.backends.launch import Geometry, Launch

_ACCESS_BUDGET = 1 << 21


@dataclass(frozen=True)
class Site:
    """One load, store or atomic of a kernel. Its counts are summed over its warp requests."""

    line: Line
    argument: str
    space: str
    """"global", "shared" or "local"."""
    operation: str
    """"read", "write" or "atomic"."""
    requests: int
    lanes: int
    used_bytes: int
    """Lanes of a request that touch the same bytes count once."""
    sectors: int
    new_sectors: int
    """Those that the launch had not read before, or for a write, had not written."""
    wavefronts: int
    """Passes through L1: one for each 128-byte line, or each turn of the shared banks."""
    conflicts: int
    """The wavefronts that bank conflicts add."""
    hottest: int
    """The most atomics on one address: in the launch, or for shared memory in a block."""
    width: int
    """Bytes for each lane."""


@dataclass(frozen=True)
class LaunchProfile:
    unit: Unit
    geometry: Geometry
    sites: tuple[Site, ...]
    barriers: int
    warp_operations: int
    tensor_instructions: int
    tensor_flops: dict[str, int]
    """By the PTX name of the inputs' type, such as "bf16"."""
    memory_bytes: int
    """Of the distinct sectors read and written: what must cross the bus if the caches are cold."""
    blocks_run: int
    """If these are only a sample, every count is scaled up to the whole grid."""
    cut_short: bool
    """A block was too long to finish, so the counts are too low."""
    trace: NDArray[Any]
    """The accesses of as many whole blocks as the limit allows."""

    @property
    def is_partial(self) -> bool:
        return self.cut_short or self.blocks_run < math.prod(self.geometry.grid)


@dataclass
class Recorder:
    trace_limit: int
    """How many more accesses the traces may hold."""
    launches: list[LaunchProfile] = field(default_factory=list)

    def mode(self) -> Mode:
        # A variant that launches a thousand times must not take a thousand times as long.
        budget = max(_ACCESS_BUDGET // (1 + len(self.launches) // 4), _ACCESS_BUDGET // 16)
        return Mode(is_profiled=True, trace_limit=self.trace_limit, access_budget=budget)

    def add(
        self, launch: Launch, module: Module, regions: Sequence[Region], outcome: Outcome
    ) -> None:
        unit, report = launch.program.unit, outcome.report
        unknown = [Line(unit.source.path, 0, "")]
        chains = module.lines(outcome.sites["site"].tolist())
        lines = {site: (chain or unknown)[0] for site, chain in chains.items()}
        scale = math.prod(launch.geometry.grid) / report["blocks_run"]
        counts = np.sort(outcome.sites, order="site")
        sites = []
        for row, owner in zip(counts, _owners(regions, counts["address"]), strict=True):
            # Contention grows with the grid only on an address that most blocks use.
            is_common = row["hottest_blocks"] > max(report["blocks_run"] / 2, 1)
            sites.append(
                Site(
                    lines[row["site"]],
                    "local memory" if row["space"] == Space.LOCAL else regions[owner].name,
                    Space(row["space"]).name.lower(),
                    Operation(row["operation"]).name.lower(),
                    **{name: round(int(row[name]) * scale) for name in SUMS},
                    hottest=round(int(row["hottest"]) * (scale if is_common else 1)),
                    width=int(row["width"]),
                )
            )
        trace = _readable(outcome.trace, regions, lines)
        self.trace_limit -= len(trace)
        tensor_flops = Counter[str]()
        for inputs, _, flops in report["tensor_work"]:
            tensor_flops[inputs] += round(flops * scale)
        self.launches.append(
            LaunchProfile(
                unit=unit,
                geometry=launch.geometry,
                sites=tuple(sites),
                barriers=round(report["barriers"] * scale),
                warp_operations=round(report["warp_operations"] * scale),
                tensor_instructions=round(sum(work[1] for work in report["tensor_work"]) * scale),
                tensor_flops=dict(tensor_flops),
                memory_bytes=_memory_bytes(sites, regions, scale),
                blocks_run=report["blocks_run"],
                cut_short=report["cut_short"],
                trace=trace,
            )
        )


class _Current(threading.local):
    recorder: Recorder | None = None


current = _Current()


@contextmanager
def profiling(trace_limit: int = 0) -> Iterator[list[LaunchProfile]]:
    """Collects a profile of each launch that this thread makes on the emulator."""
    recorder = Recorder(trace_limit)
    previous, current.recorder = current.recorder, recorder
    try:
        yield recorder.launches
    finally:
        current.recorder = previous


def _memory_bytes(sites: Sequence[Site], regions: Sequence[Region], scale: float) -> int:
    touched = Counter[tuple[str, bool]]()
    for site in sites:
        # Arrays that are reached through a table are known only as a group.
        name = site.argument.partition("[")[0]
        touched[name, site.operation == "read"] += site.new_sectors * SECTOR_BYTES
    if scale == 1:
        return touched.total()
    # Scaling counts again what blocks share, but no array holds more than its size.
    sizes = Counter[str]()
    for region in regions:
        sizes[region.name.partition("[")[0]] += region.size
    return sum(min(nbytes, sizes[name]) for (name, _), nbytes in touched.items())


def _plain_addresses(addresses: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Without an array's tag, or the rank of a block in its cluster."""
    is_shared = addresses >> 32 == SHARED_WINDOW >> 32
    kept = np.where(is_shared, np.uint64((1 << 63) - 1 - SHARED_RANK_BITS), np.uint64(HOST_BITS))
    return (addresses & kept).astype(np.int64)


def _owners(regions: Sequence[Region], addresses: NDArray[np.uint64]) -> NDArray[np.intp]:
    """For each address, the index of a region that holds it."""
    starts, sizes = np.array([(region.start, region.size) for region in regions], np.uint64).T
    starts, sizes = _plain_addresses(starts), sizes.astype(np.int64)
    order = np.argsort(starts, kind="stable")
    ends = (starts + sizes)[order]
    # Views may nest, so of those that start early enough take the one that reaches furthest.
    is_furthest = ends == np.maximum.accumulate(ends)
    candidates: NDArray[np.intp] = order[is_furthest]
    after = np.searchsorted(starts[candidates], _plain_addresses(addresses), side="right")
    return candidates[after - 1]


def _readable(raw: NDArray[Any], regions: Sequence[Region], lines: dict[int, Line]) -> NDArray[Any]:
    owners = _owners(regions, raw["address"])
    pointers = _plain_addresses(
        np.array([region.start + region.origin for region in regions], np.uint64)
    )
    sites = sorted(lines)
    places = np.searchsorted(sites, raw["site"])
    columns = {
        **{name: raw[name].astype(np.int32) for name in ("block", "thread", "request", "barriers")},
        "argument": np.array([region.name for region in regions])[owners],
        "space": np.array([region.space.name.lower() for region in regions])[owners],
        "operation": np.array([kind.name.lower() for kind in Operation])[raw["operation"]],
        "offset": _plain_addresses(raw["address"]) - pointers[owners],
        "bytes": raw["bytes"].astype(np.int32),
        "file": np.array([Path(lines[site].path).name for site in sites], str)[places],
        "line": np.array([lines[site].number for site in sites], np.int32)[places],
    }
    trace = np.empty(len(raw), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        trace[name] = column
    return trace
