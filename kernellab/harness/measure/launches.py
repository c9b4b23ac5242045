"""Records of the kernels that a call launched."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from kernellab.backends.base import Program
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.launch import Dim3, Launch
from kernellab.backends.occupancy import ARCHITECTURES, occupancy
from kernellab.harness.records import Launched


def summarise(launches: Sequence[Launch]) -> tuple[Launched, ...]:
    by_program: dict[Program, list[Launch]] = {}
    for launch in launches:
        by_program.setdefault(launch.program, []).append(launch)
    return tuple(_record(group[0], len(group)) for group in by_program.values())


def _record(launch: Launch, count: int) -> Launched:
    backend, geometry, resources = launch.backend, launch.geometry, launch.program.resources
    record = partial(Launched, launch.program.unit.name, _source_hash(launch.program), count)
    if backend.language != "cuda":
        return record(threads=geometry.threads)
    grid, block = trimmed(geometry.grid), trimmed(geometry.block)
    if resources is None or not isinstance(backend, CudaBackend):
        return record(grid=grid, block=block, shared_bytes=geometry.shared)
    shared = geometry.shared + resources.static_shared_bytes
    architecture, fit = backend.architecture, None
    if architecture in ARCHITECTURES:
        fit = occupancy(architecture, math.prod(block), resources.registers, shared)
    return record(
        grid=grid,
        block=block,
        shared_bytes=shared,
        registers=resources.registers,
        spill_bytes=resources.spill_bytes,
        occupancy=fit.fraction if fit else None,
        limiter=fit.limiter if fit else "",
    )


@lru_cache(maxsize=1024)
def _source_hash(program: Program) -> str:
    return program.unit.source.digest[:12]


def trimmed(sizes: Dim3) -> tuple[int, ...]:
    x, y, z = sizes
    return sizes if z != 1 else (x, y) if y != 1 else (x,)
