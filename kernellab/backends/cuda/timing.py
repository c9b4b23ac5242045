"""Times work on the default stream from a cold L2, with the host's launch cost hidden."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.cuda.driver import Timestamp
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.launch import OPEN
from kernellab.backends.layout import dense

_L2_MULTIPLE = 3
_WARM_UP_S = (0.1, 2.0)
_IDLE_S = 1.0
"""After this long without work, the clocks may have dropped."""


@dataclass(frozen=True)
class GpuSample:
    start: Timestamp
    stop: Timestamp
    host_us: float
    was_late: bool
    """The GPU reached the start before the host had queued everything."""


class Stopwatch:
    def __init__(self, backend: CudaBackend) -> None:
        self._device = device = backend.device
        count = _L2_MULTIPLE * device.attribute("L2_CACHE_SIZE") // 16
        zeros = backend.zeros(dense((count * 16,), np.dtype(np.uint8)))
        self._empty_l2 = prepare_launch(
            Kernel("timing.cu", "kl_empty_l2"),
            backend,
            (zeros, count),
            grid=backend.multiprocessors * 8,
            block=256,
        )
        self._spin = prepare_launch(
            Kernel("timing.cu", "kl_spin"), backend, (OPEN,), grid=1, block=1
        )
        self._cycles_per_us = device.attribute("CLOCK_RATE") / 1000
        self._spare: list[Timestamp] = []
        self._last_used = float("-inf")

    def warm_up(self) -> None:
        """If the GPU has been idle, load it until two bursts of work take the same time."""
        began, previous_us = time.monotonic(), 0.0
        if began - self._last_used < _IDLE_S:
            return

        def burst() -> None:
            for _ in range(100):
                self._empty_l2(0)

        while (waited := time.monotonic() - began) < _WARM_UP_S[1]:
            elapsed_us = self.read_us(self.queue(burst, 0))
            if waited > _WARM_UP_S[0] and abs(elapsed_us - previous_us) < 0.01 * elapsed_us:
                break
            previous_us = elapsed_us

    def queue(self, call: Callable[[], object], lead_us: float | None) -> GpuSample:
        """The host gets `lead_us` to queue the call. With None, its time is part of the sample."""
        start, stop = self._timestamp(), self._timestamp()
        with self._device:
            self._empty_l2(0)
            if lead_us is None:
                self._device.synchronize()
            else:
                self._spin(0, int(lead_us * self._cycles_per_us))
            start.record()
        began = time.perf_counter()
        call()
        host_us = (time.perf_counter() - began) * 1e6
        with self._device:
            stop.record()
            return GpuSample(start, stop, host_us, start.has_passed())

    def read_us(self, sample: GpuSample) -> float:
        """Waits for the sample, which cannot be read again."""
        with self._device:
            elapsed_us = sample.stop.since_us(sample.start)
        self._spare += (sample.start, sample.stop)
        self._last_used = time.monotonic()
        return elapsed_us

    def _timestamp(self) -> Timestamp:
        return self._spare.pop() if self._spare else Timestamp(self._device)
