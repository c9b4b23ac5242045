"""An emulator that runs a few blocks of each launch, for their addresses and not their results."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernellab.backends.base import Array, Program, Stream, Unit
from kernellab.backends.emulator.backend import EmulatedProgram, EmulatorBackend, Execute
from kernellab.backends.emulator.findings import Diagnosis
from kernellab.backends.emulator.memory import Region
from kernellab.backends.emulator.runtime import Mode
from kernellab.backends.launch import Dim3, Launch
from kernellab.backends.layout import HostArray, Layout
from kernellab.errors import KernelFaultError, KernelTimeoutError

_BLOCKS_BETWEEN, _BLOCKS_BETWEEN_IF_GATHERING = 3, 255
_GATHERING_BUDGET = 1_000_000
_MAX_LAUNCHES_PER_KERNEL = 4
_WRAP = 1 << 32
_TRACING = Mode(
    is_profiled=True,
    trace_limit=1 << 16,
    access_budget=1 << 16,
    instruction_budget=100_000,
    is_rehearsal=True,
)


class SamplingBackend(EmulatorBackend):
    """`begin` comes before each call of a variant."""

    def build(self, unit: Unit) -> Program:
        return _SampledProgram(unit)

    def zeros(self, layout: Layout, stream: Stream = 0) -> Array:
        """Its user sees to it that new memory is zeros, with no page of it touched."""
        return self.empty(layout)

    def begin(self, instruction_budget: int) -> None:
        """The budget is for each launch."""
        self.instruction_budget = instruction_budget
        self.is_cut_short = False
        """Whether a chosen block was not run to its end."""
        self.launches = Counter[Program]()
        self.unfinished: list[HostArray] = []
        """Integer arrays that blocks which were left out might have filled, say with indices."""


class _SampledProgram(EmulatedProgram):
    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        backend, arrays = launch.backend, launch.arrays(values)
        assert isinstance(backend, SamplingBackend)
        execute = self.bind(launch, packed, values)
        backend.launches[self] += 1
        may_meet_gaps = any(
            np.may_share_memory(array, other)
            for _, array, _ in arrays
            for other in backend.unfinished
        )
        backend.unfinished += [
            array for _, array, is_written in arrays if is_written and array.dtype.kind in "iu"
        ]
        if backend.launches[self] > _MAX_LAUNCHES_PER_KERNEL:
            return
        grid, cluster = launch.geometry.grid, launch.geometry.cluster or self.entry.cluster
        blocks = _choose(grid, cluster, _BLOCKS_BETWEEN)
        mode = Mode(blocks=blocks, instruction_budget=backend.instruction_budget)
        counts = {array.size for _, array, _ in arrays if array.size >= _WRAP // 2}
        try:
            if any(array.nbytes > _WRAP for _, array, _ in arrays):
                self._check_wrapping(launch, execute)
            for count in counts:
                self._check_count(launch, execute, count)
            if counts and any(array.dtype.kind in "iu" for _, array, _ in arrays):
                # Offsets made from indices are largest in no block in particular.
                many = _choose(grid, cluster, _BLOCKS_BETWEEN_IF_GATHERING)
                briefly = Mode(blocks=many, instruction_budget=_GATHERING_BUDGET, is_rehearsal=True)
                execute(self.module, briefly)
            outcome, _ = execute(self.module, mode)
            backend.is_cut_short |= outcome.report["cut_short"]
        except KernelTimeoutError:  # It may wait for a block that was left out.
            backend.is_cut_short = True
        except KernelFaultError:
            if not may_meet_gaps:
                raise
            backend.is_cut_short = True

    def _check_count(self, launch: Launch, execute: Execute, count: int) -> None:
        """A count of elements that overflows idles the blocks from where its 32 bits lead."""

        def is_idle(block: int) -> bool:
            outcome, _ = execute(self.module, replace(_TRACING, blocks=[block]))
            return not (outcome.trace.size or outcome.report["cut_short"])

        last = math.prod(launch.geometry.grid) - 1
        if not last or not is_idle(last):
            return
        for kept in (count % _WRAP, 0):
            edge = (last + 1) * kept // count
            first_idle = edge and edge + 1
            if first_idle < last and is_idle(first_idle) and not (edge and is_idle(edge - 1)):
                deed = "touches no memory, nor does the rest of its block, or the last block"
                advice = f"An array has {count} elements: compute such a count in 64 bits."
                found = dict(kind="32-bit overflow", actors=[(first_idle, 0, 0, deed)], bytes=0)
                found |= dict(advice=advice, address=0)
                raise Diagnosis(launch, self.module, [], found).error()

    def _check_wrapping(self, launch: Launch, execute: Execute) -> None:
        """An unsigned offset that wraps stays in bounds, but breaks the pattern of the grid."""
        x, y, z = grid = launch.geometry.grid
        last, firsts = x * y * z - 1, {}
        neighbours = {
            step: count - 1 for step, count in zip((1, x, x * y), grid, strict=True) if count > 1
        }
        for block in (0, *neighbours, last):
            outcome, regions = execute(self.module, replace(_TRACING, blocks=[block]))
            own = outcome.trace[(outcome.trace["block"] == block) & (outcome.trace["thread"] == 0)]
            firsts[block] = {int(access["site"]): int(access["address"]) for access in own[::-1]}
        for site in sorted(set.intersection(*map(set, firsts.values()))):
            start, reached = firsts[0][site], firsts[last][site]
            due = start + sum(
                (firsts[step][site] - start) * count for step, count in neighbours.items()
            )
            if region := next((r for r in regions if _has_wrapped(r, due, reached)), None):
                element = (due - region.start) // region.itemsize
                deed = f"reaches {{}}, where the first blocks lead to element {element}"
                advice = "An unsigned offset has wrapped round: compute it in 64 bits."
                found: dict[str, Any] = dict(
                    kind="32-bit overflow", actors=[(last, 0, site, deed)], advice=advice
                )
                found |= dict(address=reached, bytes=region.itemsize)
                raise Diagnosis(launch, self.module, regions, found).error()


def _has_wrapped(region: Region, due: int, reached: int) -> bool:
    """The offset may count bytes, elements or vectors."""
    offset, periods = due - region.start, (_WRAP * unit for unit in (1, 2, 4, 8, 16))
    return any(
        period <= offset < region.size and offset % period == reached - region.start
        for period in periods
    )


def _choose(grid: Dim3, cluster: Sequence[int] | None, between: int) -> list[int]:
    """The last, whose offsets are likely the largest, then the first and some between."""
    x, y, z = cluster or (1, 1, 1)
    clusters = (grid[2] // z, grid[1] // y, grid[0] // x)
    last = clusters[0] * clusters[1] * clusters[2] - 1
    steps = between + 1
    numbers = dict.fromkeys([last, 0, *(last * step // steps for step in range(1, steps))])
    corners = (np.multiply(np.unravel_index(number, clusters), (z, y, x)) for number in numbers)
    return [int((k * grid[1] + j) * grid[0] + i) for k, j, i in corners]
