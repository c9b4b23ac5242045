"""What `explain` found: counts from the emulator and facts from NVRTC, and no measured time."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernellab.backends.emulator.records import SECTOR_BYTES, WARP_SIZE
from kernellab.harness.records import Outcome, Run, Scalar


@dataclass(frozen=True)
class Access:
    """What one source line does to one array, summed over warp requests."""

    file: str
    line: int
    text: str
    argument: str
    space: str
    """"global", "shared" or "local"."""
    operation: str
    """"read", "write" or "atomic"."""
    requests: int
    lanes: int
    used_bytes: int
    sectors: int
    wavefronts: int
    """Passes through L1: one for each 128-byte line, or each turn of the shared banks."""
    conflicts: int
    """The wavefronts that bank conflicts add."""
    hottest: int
    """The most atomics on one address: in a launch, or for shared memory in a block."""
    width: int
    """The most bytes that one lane accesses at once."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def deed(self) -> str:
        verb = {"read": "reads", "write": "writes", "atomic": "updates"}[self.operation]
        return f"{self.place} {verb} `{self.argument}`"

    @property
    def fetched_bytes(self) -> int:
        return self.sectors * SECTOR_BYTES

    @property
    def idle_fraction(self) -> float:
        return 1 - self.lanes / (self.requests * WARP_SIZE)

    @property
    def conflict_ways(self) -> float:
        return self.wavefronts / max(self.wavefronts - self.conflicts, 1)


@dataclass(frozen=True)
class Compilation:
    """What NVRTC made of a kernel, for the run's architecture."""

    registers: int
    spill_bytes: int
    local_bytes: int
    shared_bytes: int
    """Static and dynamic."""
    instructions: int
    """The instructions of its machine code, each counted once however often it runs."""
    divisions: int
    """Integer divisions and remainders by a variable, in its PTX."""
    loads_at_once: int
    """The most global loads that a thread can have in flight, judged from its PTX."""
    occupancy: float
    limiter: str
    ptx: str = ""
    sass: str = ""


@dataclass(frozen=True)
class KernelModel:
    """All the launches of one kernel in a call. The geometry is the largest one's."""

    name: str
    launches: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    threads: int
    accesses: tuple[Access, ...]
    memory_bytes: int
    """The bytes of the distinct sectors that each launch reads and writes."""
    barriers: int
    warp_operations: int
    blocks: int
    blocks_run: int
    """Where these are only a sample, the counts are scaled up to all the blocks."""
    cut_short: bool = False
    """A block was too long to finish, so the counts are too low."""
    compilation: Compilation | None = None
    tensor_instructions: int = 0
    """Products on tensor cores, each counted once for a warp."""
    tensor_flops: int = 0
    tensor_operands: tuple[str, ...] = ()
    """The types that they multiply, such as "bf16"."""

    def total(self, count: str, space: str | None = None, operation: str | None = None) -> int:
        return sum(getattr(access, count) for access in self.select(space, operation))

    def select(self, space: str | None = None, operation: str | None = None) -> list[Access]:
        return [
            access
            for access in self.accesses
            if space in (None, access.space) and operation in (None, access.operation)
        ]


@dataclass(frozen=True)
class Explanation:
    """A config of a variant on one workload."""

    lab: str
    workload: str
    variant: str
    outcome: Outcome
    config: dict[str, Scalar] = field(default_factory=dict)
    needed_bytes: int = 0
    kernels: tuple[KernelModel, ...] = ()
    bottleneck: str = ""
    """A word or two, such as "bank conflicts"."""
    reason: str = ""
    """A sentence with the numbers and the line behind it."""
    next_suspects: dict[str, str] = field(default_factory=dict)
    """The other bottlenecks that it would meet, the likeliest first, with their reasons."""

    def total(self, count: str, space: str | None = None, operation: str | None = None) -> int:
        """A count of `Access`, such as "sectors", summed over every kernel and line."""
        return sum(kernel.total(count, space, operation) for kernel in self.kernels)

    @property
    def memory_bytes(self) -> int:
        return sum(kernel.memory_bytes for kernel in self.kernels)

    @property
    def main_kernel(self) -> KernelModel:
        return max(self.kernels, key=lambda kernel: kernel.total("lanes"))


@dataclass(frozen=True)
class ExplainRun(Run):
    architecture: str
    explanations: tuple[Explanation, ...]

    @property
    def failures(self) -> list[Explanation]:
        return [row for row in self.explanations if row.outcome.status.failed]

    @property
    def executed(self) -> bool:
        return any(row.kernels for row in self.explanations)
