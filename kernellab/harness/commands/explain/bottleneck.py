"""Names the likely bottleneck, by asking which resource a variant's counts would keep busy longest.

Costs are in clock cycles of one multiprocessor, at rough rates for a data-centre GPU. They only
rank the suspects, and are never shown as a time.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernellab.backends.emulator.records import SECTOR_BYTES, WARP_SIZE
from kernellab.harness.engine.machines import MULTIPROCESSORS
from kernellab.harness.records.explain import Access, KernelModel

SMALL_BYTES = 4 << 20
"""Below this a call's time is mostly its launches, so an idle GPU is no fault of the kernel's."""

_MEMORY_BYTES_PER_CYCLE = 13
_L2_BYTES_PER_CYCLE = 24
_FLOPS_PER_CYCLE = 256
_TENSOR_FLOPS_PER_CYCLE = {"f64": 256, "tf32": 2048, "f16": 4096, "bf16": 4096}
_NARROW_TENSOR_FLOPS_PER_CYCLE = 8192
# These three are fitted to the nearest lab's ladders on an H100. Some instructions never run.
_INSTRUCTIONS_PER_CYCLE = 6
_CYCLES_PER_REQUEST = {"global": 5, "shared": 2, "local": 5}
_CYCLES_PER_16_BIT_ATOMIC = 4
# Longer code than this is mostly unrolled loops and rare paths, which few threads go through.
_MAX_STRAIGHT_INSTRUCTIONS = 400
_CYCLES_PER_ATOMIC = {"global": 0.5, "shared": 0.125}
_CYCLES_PER_QUEUED_ATOMIC = 2
_CYCLES_PER_LAUNCH = 4000 * MULTIPROCESSORS
_CYCLES_PER_BLOCK = 130
_LOAD_LATENCY_CYCLES = 900
_MAX_WARPS = 64
_USUAL_LOADS_AT_ONCE = 4
# A suspect must cost so many times the unavoidable work to be named.
_MARGIN = 1.25


class Suspect(NamedTuple):
    cycles: float
    name: str
    reason: str


def rank_suspects(kernels: Sequence[KernelModel], needed_bytes: int, flops: int) -> list[Suspect]:
    """The costliest first, one of each name, ending with the work that cannot be avoided."""
    moved = sum(kernel.memory_bytes for kernel in kernels)
    launches = sum(kernel.launches for kernel in kernels)
    traffic = moved / max(needed_bytes, 1)
    suspects = [suspect for kernel in kernels for suspect in _suspects(kernel, needed_bytes)]
    how = f" in {launches} launches" if launches > 1 else ""
    reason = f"It moves {traffic:.1f} times the bytes that the operation needs{how}."
    suspects.append(Suspect(moved / _MEMORY_BYTES_PER_CYCLE, "extra traffic", reason))
    if launches > 4:
        reason = f"It makes {launches:,} launches, and each takes microseconds to start."
        suspects.append(Suspect(launches * _CYCLES_PER_LAUNCH, "launches", reason))
    limit = max(
        Suspect(
            needed_bytes / _MEMORY_BYTES_PER_CYCLE,
            "memory bandwidth",
            "It moves little more than it must, and no other count stands out.",
        ),
        _arithmetic(kernels, flops),
    )
    suspects += (spill for kernel in kernels for spill in _spills(kernel, limit.cycles))
    costly = (suspect for suspect in sorted(suspects) if suspect.cycles > _MARGIN * limit.cycles)
    by_name = {suspect.name: suspect for suspect in costly}
    return [*sorted(by_name.values(), reverse=True), limit]


def _arithmetic(kernels: Sequence[KernelModel], flops: int) -> Suspect:
    """The lab's flops; or those that were counted on tensor cores, if there are any."""
    if not (operands := {name for kernel in kernels for name in kernel.tensor_operands}):
        reason = "The lab's flops take longer than its bytes, and no access pattern stands out."
        return Suspect(flops / _FLOPS_PER_CYCLE, "arithmetic", reason)
    rates = (_TENSOR_FLOPS_PER_CYCLE.get(name, _NARROW_TENSOR_FLOPS_PER_CYCLE) for name in operands)
    cycles = sum(kernel.tensor_flops for kernel in kernels) / max(rates)
    reason = "Its products take longer than its bytes, and no access pattern stands out."
    return Suspect(cycles, "tensor cores", reason)


def _suspects(kernel: KernelModel, needed_bytes: int) -> Iterator[Suspect]:
    if not kernel.accesses:
        return
    yield from _global_pattern(kernel)
    yield from _shared_pattern(kernel)
    yield from _atomics(kernel)
    yield _instructions(kernel)
    if needed_bytes >= SMALL_BYTES:
        yield _latency(kernel, needed_bytes)


def _warps(kernel: KernelModel) -> int:
    return kernel.blocks * -(-math.prod(kernel.block) // WARP_SIZE)


def _global_pattern(kernel: KernelModel) -> Iterator[Suspect]:
    accesses = kernel.select("global", "read") + kernel.select("global", "write")
    if not accesses:
        return

    def cycles(access: Access) -> float:
        # L1 keeps what is read, but passes every write on to L2.
        passed_on = access.fetched_bytes if access.operation == "write" else 0
        return max(access.wavefronts, passed_on / _L2_BYTES_PER_CYCLE)

    worst, total = max(accesses, key=cycles), sum(map(cycles, accesses))
    sectors, used = worst.sectors / worst.requests, worst.used_bytes / worst.fetched_bytes
    if used < 0.45 and worst.wavefronts > 1.5 * worst.requests:
        reason = f"{worst.deed} in {sectors:.1f} sectors a request, and uses {used:.0%} of them."
        # The traffic that the pattern wastes is blamed on the pattern first.
        wasteful = kernel.memory_bytes / _MEMORY_BYTES_PER_CYCLE
        yield Suspect(max(total, math.nextafter(wasteful, math.inf)), "uncoalesced access", reason)
    else:
        asked = sum(other.used_bytes for other in accesses)
        reason = (
            f"{worst.deed} only {worst.used_bytes / worst.requests:.0f} bytes a request, of a "
            f"possible 512, and the kernel asks for each byte {asked / kernel.memory_bytes:.1f} "
            "times."
        )
        yield Suspect(total, "too many requests", reason)


def _shared_pattern(kernel: KernelModel) -> Iterator[Suspect]:
    if not (accesses := kernel.select("shared")):
        return
    wavefronts = kernel.total("wavefronts", "shared")
    if kernel.total("conflicts", "shared") > wavefronts / 3:
        worst = max(accesses, key=lambda access: access.conflicts)
        reason = f"{worst.deed} with {worst.conflict_ways:.3g}-way bank conflicts."
        yield Suspect(wavefronts, "bank conflicts", reason)
    else:
        worst = max(accesses, key=lambda access: access.wavefronts)
        reason = f"{worst.deed} in {worst.requests:,} requests, and the banks serve one a cycle."
        yield Suspect(wavefronts, "shared memory traffic", reason)


def _atomics(kernel: KernelModel) -> Iterator[Suspect]:
    for access in kernel.select(operation="atomic"):
        # Atomics on one global address queue across the whole GPU.
        queued = access.hottest * MULTIPROCESSORS if access.space == "global" else 0
        queue = queued * _CYCLES_PER_QUEUED_ATOMIC
        rate = _CYCLES_PER_16_BIT_ATOMIC if access.width == 2 else _CYCLES_PER_ATOMIC[access.space]
        turns = access.lanes * rate
        counts = f"{access.lanes:,} atomics, up to {access.hottest:,} on one address"
        reason = f"{access.deed} with {counts}."
        name = "atomic contention" if queue > turns else "atomics"
        yield Suspect(max(queue, turns), name, reason)


def _spills(kernel: KernelModel, limit_cycles: float) -> Iterator[Suspect]:
    """A spill in a loop is paid on every turn, which no count shows, so any spill is named."""
    if (built := kernel.compilation) and built.spill_bytes:
        stored_and_loaded = 2 * kernel.threads * built.spill_bytes / _L2_BYTES_PER_CYCLE
        reason = (
            f"{kernel.name} does not fit in {built.registers} registers, so each thread spills "
            f"{built.spill_bytes:,} bytes to memory."
        )
        yield Suspect(_MARGIN * limit_cycles + stored_and_loaded, "register spills", reason)


def _instructions(kernel: KernelModel) -> Suspect:
    compilation, requests = kernel.compilation, kernel.total("requests")
    warps = _warps(kernel)
    length = min(compilation.instructions, _MAX_STRAIGHT_INSTRUCTIONS) if compilation else 0
    straight = warps * length / _INSTRUCTIONS_PER_CYCLE
    looping = kernel.warp_operations + sum(
        access.requests * _CYCLES_PER_REQUEST[access.space] for access in kernel.accesses
    )
    # The two overlap, since a request's own instructions are among the others.
    cycles = max(straight, looping) + min(straight, looping) / 2
    starting = kernel.blocks * _CYCLES_PER_BLOCK
    if starting > 2 * cycles:
        moved = kernel.memory_bytes / kernel.blocks
        reason = f"Each block of {kernel.name} moves {moved:,.0f} bytes, too few to repay a start."
        return Suspect(starting, "small blocks", reason)
    cycles = max(cycles, starting)
    idle = 1 - kernel.total("lanes") / (requests * WARP_SIZE)
    if idle >= 0.5:
        reason = f"{idle:.0%} of the lanes sit out the memory requests of {kernel.name}."
        return Suspect(cycles, "idle lanes", reason)
    if looping > straight:
        width = kernel.total("used_bytes") / requests
        reason = f"{kernel.name} issues {requests:,} requests that carry {width:.0f} bytes each."
        return Suspect(cycles, "too many requests", reason)
    assert compilation is not None
    divisions = f", with {compilation.divisions} integer divisions," * (compilation.divisions > 1)
    reason = (
        f"Each thread of {kernel.name} has {compilation.instructions} instructions{divisions} "
        f"to move only {kernel.memory_bytes / kernel.threads:.3g} bytes."
    )
    return Suspect(cycles, "instructions", reason)


def _latency(kernel: KernelModel, needed_bytes: int) -> Suspect:
    """With too few loads in flight, the bus waits."""
    built, warps = kernel.compilation, _warps(kernel)
    reads = kernel.total("requests", "global", "read")
    room = max((built.occupancy if built else 1) * _MAX_WARPS, 1)
    resident = min(warps / kernel.launches / MULTIPROCESSORS, room)
    at_once = max(min(built.loads_at_once if built else _USUAL_LOADS_AT_ONCE, reads / warps), 1)
    misses = min(reads, kernel.memory_bytes / SECTOR_BYTES)
    cycles = misses * _LOAD_LATENCY_CYCLES / (resident * at_once)
    if kernel.cut_short:
        cycles *= needed_bytes / max(kernel.memory_bytes, 1)
    if resident < min(room, _MAX_WARPS / 4):
        threads = kernel.threads // kernel.launches
        reason = (
            f"{kernel.name} runs {threads:,} threads, and a GPU with {MULTIPROCESSORS} "
            f"multiprocessors holds {MULTIPROCESSORS * _MAX_WARPS * WARP_SIZE:,}."
        )
        return Suspect(cycles, "too few threads", reason)
    if built and built.occupancy < 0.4:
        reason = f"{kernel.name} has {built.occupancy:.0%} occupancy, limited by {built.limiter}."
        return Suspect(cycles, "low occupancy", reason)
    width = kernel.total("used_bytes", "global", "read") / max(reads, 1)
    reason = (
        f"A warp of {kernel.name} waits for only {width * at_once:.0f} bytes at a time, too few "
        "to keep the memory busy."
    )
    return Suspect(cycles, "memory latency", reason)
