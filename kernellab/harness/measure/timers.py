"""Times calls in alternation, by the same code whoever made them."""

from __future__ import annotations

import gc
import random
import resource
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from kernellab.backends.base import Backend
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.cuda.timing import GpuSample, Stopwatch
from kernellab.harness.process.guards import timeout
from kernellab.harness.records import Timing

_MIN_SAMPLES = 3
_SLOW_US = 200_000
"""One sample of a call this long is all that it gets."""


@dataclass(eq=False)
class TimedCall:
    """A call that has run once already, and what has been learnt of it."""

    call: Callable[[], object]
    restore: Callable[[], None] = lambda: None
    samples_us: list[float] = field(default_factory=list)
    host_us: list[float] = field(default_factory=list)
    wall_us: float | None = None
    extra_bytes: int | None = None
    lead_us: float | None = 100.0
    """The head start that the host needs over a GPU; None if none is enough."""
    discarded_us: float = 0
    """The time of its calls on the CPU that met fresh pages, and were made again."""

    def timing(self) -> Timing:
        return Timing(
            tuple(map(_rounded, self.samples_us)),
            _rounded(statistics.median(self.host_us)) if self.host_us else None,
            self.wall_us and _rounded(self.wall_us),
            self.lead_us is None,
            self.extra_bytes,
        )


class Timer(ABC):
    budget_us: float
    """What a finalist's samples may take together."""
    max_samples: int

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    @abstractmethod
    def sample(self, counts: Mapping[TimedCall, int], timeout_s: float) -> None:
        """Add so many samples to each call, taking turns."""

    def screen(self, timed: TimedCall, timeout_s: float) -> None:
        """Take just enough samples to tell whether a config is among the leaders."""
        self.sample({timed: 1}, timeout_s)
        if timed.samples_us[0] < self.budget_us / 20:
            self.sample({timed: 2}, timeout_s)

    def retime(self, calls: Sequence[TimedCall], timeout_s: float, effort: float = 1) -> None:
        """Replace the screening samples, which chose the calls and so flatter them."""
        counts = {}
        for timed in calls:
            estimate_us = min(timed.samples_us)
            if estimate_us < _SLOW_US:
                affordable = effort * min(self.budget_us / estimate_us, self.max_samples)
                counts[timed] = max(int(affordable), _MIN_SAMPLES)
                timed.samples_us, timed.host_us = [], []
        with _no_collection():
            self.sample(counts, timeout_s)

    def time_whole_call(self, timed: TimedCall, timeout_s: float) -> None:
        if timed.lead_us is None and min(timed.samples_us) > self.budget_us:
            timed.wall_us = statistics.median(timed.samples_us)  # They are whole calls already.
            return
        calls_us: list[float] = []
        while not calls_us or (len(calls_us) < self.max_samples and sum(calls_us) < self.budget_us):
            with timeout(timeout_s):
                calls_us.append(self._whole_call_us(timed))
        timed.wall_us = statistics.median(calls_us)

    def _whole_call_us(self, timed: TimedCall) -> float:
        timed.restore()
        self.backend.synchronize()
        began = time.perf_counter()
        timed.call()
        self.backend.synchronize()
        return (time.perf_counter() - began) * 1e6


class CpuTimer(Timer):
    budget_us = 45_000
    max_samples = 45

    _MAX_FAULTS = 32
    _MAX_DISCARDED_US = 400_000

    def sample(self, counts: Mapping[TimedCall, int], timeout_s: float) -> None:
        # In bursts, since one library's threads spin for a while on the cores that the next needs.
        for turn in range(_MIN_SAMPLES):
            for timed, count in counts.items():
                for sample in range(len(range(turn, count, _MIN_SAMPLES))):
                    elapsed_us = self._settled_call_us(timed, timeout_s)
                    if sample == 0 and elapsed_us < self.budget_us:
                        # That one met caches that others had filled.
                        elapsed_us = self._settled_call_us(timed, timeout_s)
                    timed.samples_us.append(elapsed_us)

    def _settled_call_us(self, timed: TimedCall, timeout_s: float) -> float:
        """The heap grows for ten or so of PyTorch's results before it reuses any, as loops do."""
        while True:
            faults = _page_faults()
            with timeout(timeout_s):
                elapsed_us = self._whole_call_us(timed)
            is_settled = _page_faults() - faults <= self._MAX_FAULTS
            if is_settled or timed.discarded_us + elapsed_us > self._MAX_DISCARDED_US:
                return elapsed_us
            timed.discarded_us += elapsed_us


class GpuTimer(Timer):
    budget_us = 5_000
    max_samples = 15
    backend: CudaBackend

    _MAX_LEAD_US = 20_000
    _MAX_TRIES = 4
    _HOST_BUDGET_US = 2_000
    _MAX_HOST_CALLS = 20

    def __init__(self, backend: CudaBackend) -> None:
        super().__init__(backend)
        self._stopwatch = Stopwatch(backend)
        self._random = random.Random(0)

    def sample(self, counts: Mapping[TimedCall, int], timeout_s: float) -> None:
        self._stopwatch.warm_up()
        for turn in range(max(counts.values(), default=0)):
            calls = [timed for timed, count in counts.items() if turn < count]
            self._random.shuffle(calls)  # So that none always follows the same neighbour.
            # One at a time: in a deep queue, an H100 added up to 2 µs by a sample's place there.
            for timed in calls:
                with timeout(timeout_s * self._MAX_TRIES):
                    sample = self._queue(timed)
                    timed.samples_us.append(self._stopwatch.read_us(sample))
                timed.host_us.append(sample.host_us)

    def retime(self, calls: Sequence[TimedCall], timeout_s: float, effort: float = 1) -> None:
        super().retime(calls, timeout_s, effort)
        for timed in calls:
            count = int(min(self._HOST_BUDGET_US / min(timed.samples_us), self._MAX_HOST_CALLS))
            if timed.lead_us is not None and count > _MIN_SAMPLES:
                with timeout(timeout_s):
                    timed.host_us = [self._host_us(timed) for _ in range(count)][1:]
                    self.backend.synchronize()

    def _host_us(self, timed: TimedCall) -> float:
        """Calls in turns find the CPU's caches cold. Back to back, they cost what a loop pays."""
        timed.restore()
        began = time.perf_counter()
        timed.call()
        return (time.perf_counter() - began) * 1e6

    def _queue(self, timed: TimedCall) -> GpuSample:
        for _ in range(self._MAX_TRIES):
            if timed.lead_us is None:
                break
            timed.restore()
            sample = self._stopwatch.queue(timed.call, timed.lead_us)
            if not sample.was_late:
                timed.lead_us = min(timed.lead_us, 1.5 * sample.host_us + 20)
                return sample
            if sample.host_us > max(_SLOW_US, 100 * timed.lead_us):
                timed.lead_us = None  # The head start hid under 1% of it.
                return sample
            timed.lead_us = min(2 * max(sample.host_us, timed.lead_us), self._MAX_LEAD_US)
        timed.lead_us = None
        timed.restore()
        return self._stopwatch.queue(timed.call, None)


@cache
def timer_of(backend: Backend) -> Timer:
    return GpuTimer(backend) if isinstance(backend, CudaBackend) else CpuTimer(backend)


@contextmanager
def _no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
