"""What a run found. Commands, notebooks and charts only format these."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

LARGE_BYTES = 32_000_000
"""From here up, a workload's time is mostly memory traffic and not the cost of a launch."""

_MIN_NOISE = 0.01

Scalar = bool | int | float | str | None


def settings_text(settings: Mapping[str, Scalar]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def as_scalars(settings: Mapping[str, Any]) -> dict[str, Scalar]:
    """A config or parameters as a record holds them."""
    return {name: as_scalar(value) for name, value in settings.items()}


def as_scalar(value: Any) -> Scalar:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    # With no address, the name of a partial or an object is the same in every process.
    text = re.sub(r" at 0x[0-9a-f]+>", ">", str(value))
    return getattr(value, "__name__", None) or text.replace(", ", ",")


class Status(StrEnum):
    OK = "ok"
    INACCURATE = "inaccurate"
    """Outside the tolerance, as the variant declared that it would be."""
    COMPILED = "compiled"
    """Compiled by NVRTC, and not run."""
    WRONG = "wrong"
    COMPILE_ERROR = "compile error"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    ERROR = "error"
    """The variant's Python raised, or its launch was refused."""
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"

    @property
    def passed(self) -> bool:
        """Whether the code ran, and may be timed."""
        return self in (Status.OK, Status.INACCURATE)

    @property
    def failed(self) -> bool:
        return not self.passed and self not in (Status.COMPILED, Status.UNSUPPORTED, Status.SKIPPED)


@dataclass(frozen=True)
class Machine:
    backend: str
    device: str
    compiler: str
    architecture: str = ""
    driver: str = ""
    threads: int = 0
    """How many the cpu back end uses."""
    multiprocessors: int = 0
    max_shared_bytes: int = 0

    def summary(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}" if self.threads else ""
        parts = (self.device, self.architecture, threads, self.driver, self.compiler)
        return ", ".join(filter(None, parts))

    def has_threads_for(self, config: Mapping[str, Any]) -> bool:
        """A config must not win by using more threads than the peers and the limit get."""
        return self.backend != "cpu" or (config.get("threads") or 1) <= self.threads


@dataclass(frozen=True)
class Launched:
    """A kernel that one call of a variant launched `count` times; the geometry is the first's."""

    kernel: str
    source: str
    """A hash of its file and headers."""
    count: int = 1
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    threads: int | None = None
    shared_bytes: int = 0
    """Static and dynamic."""
    registers: int | None = None
    spill_bytes: int = 0
    occupancy: float | None = None
    limiter: str = ""


@dataclass(frozen=True)
class Outcome:
    """What checking one config on one case found."""

    status: Status
    message: str = ""
    error: float | None = None
    """The largest error against float64, relative to the result's scale."""
    launches: tuple[Launched, ...] = ()
    finding: str = ""
    """The kind of fault that the emulator found, such as "data race"."""
    warnings: tuple[str, ...] = ()
    """What is amiss, though it fails only a strict run: a sentence, and any lines of detail."""
    doubts: tuple[str, ...] = ()
    """Sentences that become warnings if every pass of the variant has them."""
    hard_inputs: int = 0
    """How many that were derived from the case it passed too."""

    @property
    def title(self) -> str:
        return self.finding or self.status.value

    @property
    def main_launch(self) -> Launched:
        """The one with the most threads, which stands for the call in a table."""
        return max(self.launches, key=lambda launched: math.prod((*launched.grid, *launched.block)))


@dataclass(frozen=True)
class Timing:
    samples_us: tuple[float, ...]
    host_us: float | None = None
    """On a GPU, how long the call took to queue its work."""
    wall_us: float | None = None
    """The whole call, waiting included, if the lab is `host_timed`."""
    host_bound: bool = False
    """The GPU had to wait for the host, so the samples include the host's work."""
    extra_bytes: int | None = None
    """Memory taken beyond the output."""

    def __post_init__(self) -> None:
        if not self.samples_us or not all(0 < sample < float("inf") for sample in self.samples_us):
            raise ValueError(f"a timing needs positive samples, not {self.samples_us}")

    @property
    def median_us(self) -> float:
        return statistics.median(self.samples_us)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a fraction of the median."""
        if len(self.samples_us) < 2:
            return 0.0
        low, middle, high = statistics.quantiles(self.samples_us, method="inclusive")
        return (high - low) / 2 / middle

    def ties(self, other: Timing) -> bool:
        noise = max(_MIN_NOISE, self.spread + other.spread)
        return abs(self.median_us - other.median_us) <= noise * min(self.median_us, other.median_us)


@dataclass(frozen=True)
class Trial:
    outcome: Outcome
    timing: Timing | None = None


NOT_APPLICABLE = Trial(Outcome(Status.SKIPPED, "the variant does not apply"))


@dataclass(frozen=True)
class Retiming:
    """The leaders timed again, in alternation with the copy."""

    trials: list[Trial]
    copy: Timing
    moved_bytes: int
    flops: int | None
    peak_flops: float | None


@dataclass(frozen=True)
class Row:
    """A config of a variant, or a peer, on one workload."""

    name: str
    outcome: Outcome
    config: dict[str, Scalar] = field(default_factory=dict)
    timing: Timing | None = None
    is_peer: bool = False
    is_default: bool = False
    is_inaccurate: bool = False
    """Whether its variant is declared so, whatever the error was here."""

    @property
    def time_us(self) -> float:
        return self.timing.median_us if self.timing else float("inf")


@dataclass(frozen=True)
class Measurement:
    """Every row of one workload."""

    lab: str
    workload: str
    parameters: dict[str, Scalar]
    bytes: int
    rows: tuple[Row, ...]
    shipped: str
    """The name of the last variant."""
    copy: Timing | None = None
    flops: int | None = None
    peak_flops: float | None = None
    """Flops per second, measured in the same run."""
    is_headline: bool = False

    @property
    def compute_us(self) -> float:
        return self.flops / self.peak_flops * 1e6 if self.flops and self.peak_flops else 0.0

    @property
    def limit_us(self) -> float | None:
        """The copy's time, or the arithmetic's at the measured peak if that is longer."""
        return max(self.copy.median_us, self.compute_us) if self.copy else None

    def configs(self, rung: str) -> list[Row]:
        return [row for row in self.rows if row.name == rung and not row.is_peer]

    def ladder(self) -> list[Row]:
        """A row for each variant: its default config if it has one, else its fastest."""
        variants = dict.fromkeys(row.name for row in self.rows if not row.is_peer)
        return [
            min(self.configs(variant), key=lambda row: (not row.is_default, row.time_us))
            for variant in variants
        ]

    def peers(self) -> list[Row]:
        return [row for row in self.rows if row.is_peer]

    def shipped_row(self) -> Row | None:
        return next((row for row in self.ladder() if row.name == self.shipped and row.timing), None)

    def best_peer(self) -> Row | None:
        timed = (row for row in self.peers() if row.timing)
        return min(timed, key=lambda row: row.time_us, default=None)


@dataclass(frozen=True)
class Run:
    """What the record of every command holds."""

    version: str
    """The version of kernellab that made the run."""
    created: str
    seed: int
    _: KW_ONLY
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    strict: bool = False

    @property
    def failed(self: Any) -> bool:
        """Whether a check failed or, in a strict run, warned."""
        return bool(self.failures or (self.strict and self.warnings))


@dataclass(frozen=True)
class BenchRun(Run):
    machine: Machine
    measurements: tuple[Measurement, ...]
    sources: dict[str, str] = field(default_factory=dict)
    """By lab, a hash of its Python file and of every kernel that it launched."""
    libraries: dict[str, str] = field(default_factory=dict)
    """The peers' versions."""

    @property
    def failures(self) -> list[tuple[Measurement, Row]]:
        """The variants' rows that failed. A peer that fails is shown, and fails nothing."""
        return [pair for pair in self._variants_rows() if pair[1].outcome.status.failed]

    @property
    def executed(self) -> bool:
        return any(row.timing for _, row in self._variants_rows())

    def _variants_rows(self) -> list[tuple[Measurement, Row]]:
        return [(part, row) for part in self.measurements for row in part.rows if not row.is_peer]


@dataclass(frozen=True)
class Check:
    """A config of a variant on one case."""

    lab: str
    variant: str
    backend: str
    """The back end, or the architecture if NVRTC only compiled it."""
    case: str
    outcome: Outcome
    config: dict[str, Scalar] = field(default_factory=dict)
    reproduce: str = ""
    """For a failure or a warning, the command that repeats it."""


@dataclass(frozen=True)
class VerifyRun(Run):
    machines: tuple[Machine, ...]
    checks: tuple[Check, ...]

    def warnings_of(self, check: Check) -> list[str]:
        """Those of the run's warnings that this check gave."""
        given = [f"{check.lab}: {text}" for text in check.outcome.warnings + check.outcome.doubts]
        sentences = {warning.partition("\n")[0] for warning in self.warnings}
        return [warning for warning in given if warning.partition("\n")[0] in sentences]

    @property
    def failures(self) -> list[Check]:
        return [
            check
            for check in self.checks
            if check.outcome.status.failed or (self.strict and self.warnings_of(check))
        ]

    @property
    def executed(self) -> bool:
        return any(check.outcome.status.passed for check in self.checks)
