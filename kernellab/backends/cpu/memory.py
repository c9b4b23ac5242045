"""Large results reuse the memory of dead ones.

Fresh memory costs a page fault and a page of zeros for every page, which is more than most
operators spend on filling it.
"""

import contextlib
import mmap
import os
import threading
import weakref

import numpy as np

from kernellab.backends.layout import HostArray

SMALLEST_POOLED_BYTES = 1 << 20
_MAX_IDLE_BLOCKS = 16


class MemoryPool:
    """Keeps up to `max_idle_bytes` of freed blocks, and drops the oldest first."""

    def __init__(self, max_idle_bytes: int) -> None:
        self._max_idle_bytes = max_idle_bytes
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    @property
    def idle_bytes(self) -> int:
        return sum(map(len, self._idle))

    def allocate(self, nbytes: int) -> HostArray:
        """Page-aligned bytes, which come back here when their last view dies."""
        size = _size_class(nbytes)
        block = self._take(size) or self._map(size)
        memory = np.frombuffer(block, np.uint8, nbytes)
        weakref.finalize(memory, self._give_back, block).atexit = False
        return memory

    def _reset(self) -> None:
        self._idle: list[mmap.mmap] = []
        self._lock = threading.Lock()

    def _take(self, size: int) -> mmap.mmap | None:
        with self._lock:
            for position in reversed(range(len(self._idle))):
                if len(self._idle[position]) == size:
                    return self._idle.pop(position)
        return None

    def _map(self, size: int) -> mmap.mmap:
        try:
            block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        except OSError as error:
            with self._lock:
                had_idle, self._idle = bool(self._idle), []
            if had_idle:
                return self._map(size)
            raise MemoryError(f"cannot allocate {size:,} bytes: {error.strerror}") from None
        with contextlib.suppress(OSError):  # Linux may be built without huge pages.
            block.madvise(mmap.MADV_HUGEPAGE)
        return block

    def _give_back(self, block: mmap.mmap) -> None:
        # The garbage collector may call this while this very thread holds the lock.
        if len(block) > self._max_idle_bytes or not self._lock.acquire(blocking=False):
            return
        try:
            self._idle.append(block)
            while len(self._idle) > _MAX_IDLE_BLOCKS or self.idle_bytes > self._max_idle_bytes:
                del self._idle[0]
        finally:
            self._lock.release()


def _size_class(nbytes: int) -> int:
    """Eight classes to each doubling, so that results of nearly one size share blocks."""
    step = max(1 << nbytes.bit_length() >> 4, mmap.PAGESIZE)
    return -(-nbytes // step) * step
