"""How many blocks of a kernel fit on one multiprocessor, and what stops more from fitting."""

from dataclasses import dataclass

_WARP_THREADS = 32
_PARTITIONS = 4
_REGISTERS_PER_PARTITION = 16 * 1024
_REGISTER_GRAIN = 256


@dataclass(frozen=True)
class Multiprocessor:
    warps: int
    blocks: int
    shared_kib: int
    reserved_bytes: int = 1024
    """Shared memory that the driver takes for each block."""
    shared_grain: int = 128

    @property
    def max_shared_bytes(self) -> int:
        """The most that one block can ask for."""
        return self.shared_kib * 1024 - self.reserved_bytes


ARCHITECTURES = {
    "sm_70": Multiprocessor(64, 32, 96, 0, 256),
    "sm_72": Multiprocessor(64, 32, 96, 0, 256),
    "sm_75": Multiprocessor(32, 16, 64, 0, 256),
    "sm_80": Multiprocessor(64, 32, 164),
    "sm_86": Multiprocessor(48, 16, 100),
    "sm_87": Multiprocessor(48, 16, 164),
    "sm_89": Multiprocessor(48, 24, 100),
    "sm_90": Multiprocessor(64, 32, 228),
    "sm_100": Multiprocessor(64, 32, 228),
    "sm_103": Multiprocessor(64, 32, 228),
    "sm_110": Multiprocessor(48, 24, 228),
    "sm_120": Multiprocessor(48, 24, 100),
    "sm_121": Multiprocessor(48, 24, 100),
}


@dataclass(frozen=True)
class Occupancy:
    blocks: int
    fraction: float
    """Resident warps over the most that the multiprocessor holds."""
    limiter: str
    """"warps", "blocks", "registers" or "shared memory"."""


def canonical_architecture(name: str) -> str:
    """Takes "sm_90", "SM90", "90", "9.0" and "sm_90a" alike."""
    digits = str(name).strip().lower().removeprefix("sm").lstrip("_-").replace(".", "")
    digits = digits.removesuffix("a").removesuffix("f")
    if f"sm_{digits}" not in ARCHITECTURES:
        raise ValueError(f"unknown architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return f"sm_{digits}"


def occupancy(
    architecture: str, block_threads: int, registers: int, shared_bytes: int
) -> Occupancy:
    """`registers` is per thread; `shared_bytes` is per block, static and dynamic together."""
    unit = ARCHITECTURES[canonical_architecture(architecture)]
    warps = -(-block_threads // _WARP_THREADS)
    warp_registers = _round_up(max(registers, 1) * _WARP_THREADS, _REGISTER_GRAIN)
    shared = _round_up(shared_bytes + unit.reserved_bytes, unit.shared_grain)
    limits = {
        "warps": unit.warps // warps,
        "blocks": unit.blocks,
        # A warp's registers all lie in one partition.
        "registers": _REGISTERS_PER_PARTITION // warp_registers * _PARTITIONS // warps,
        "shared memory": unit.shared_kib * 1024 // max(shared, 1),
    }
    limiter = min(limits, key=limits.__getitem__)
    return Occupancy(limits[limiter], limits[limiter] * warps / unit.warps, limiter)


def max_block_threads(registers: int) -> int:
    """The largest block whose registers fit on a multiprocessor."""
    warp_registers = _round_up(max(registers, 1) * _WARP_THREADS, _REGISTER_GRAIN)
    return min(_REGISTERS_PER_PARTITION // warp_registers * _PARTITIONS * _WARP_THREADS, 1024)


def _round_up(value: int, grain: int) -> int:
    return -(-value // grain) * grain
