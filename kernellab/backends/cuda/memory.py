"""Pooled device memory that is never reused ahead of work that may still be using it."""

from __future__ import annotations

import contextlib
from collections import defaultdict, deque

from kernellab.backends.base import Stream
from kernellab.backends.cuda.driver import Device
from kernellab.backends.cuda.streams import History, Queue, Streams

_SMALLEST_BLOCK_BYTES = 512
_SIZES_PER_DOUBLING = 8
_MOST_SLACK_BYTES = 32 << 20
_MOST_IDLE_FRACTION = 1 / 8
_MOST_QUARANTINED_BLOCKS = 1024
# Streams keep to shelves of their own, so that reuse does not make one wait for another.
# A prime, since handles are aligned addresses.
_STREAM_GROUPS = 251


class Chunk(History):
    """One allocation. Its history outlives each array, so the next one waits for the last."""

    __slots__ = ("address", "shelf", "size")

    def __init__(self, address: int, size: int, shelf: list[Chunk], writer: Queue) -> None:
        super().__init__(writer)
        self.address, self.size, self.shelf = address, size, shelf


class Block:
    """A chunk, for as long as some array uses it."""

    __slots__ = ("chunk", "quarantine")

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self.quarantine: deque[Chunk] | None = None
        """Set once another library has had it, and so may use it on streams that we never see."""

    def __del__(self) -> None:
        # The collector can run this anywhere, so it takes no lock and makes no driver call.
        (self.chunk.shelf if self.quarantine is None else self.quarantine).append(self.chunk)


class Pool:
    """A free chunk is reused at once, unless it was exported.

    Then it waits in quarantine until the whole device has been synchronised.
    """

    def __init__(self, device: Device, streams: Streams) -> None:
        self._device, self._streams = device, streams
        self.quarantine: deque[Chunk] = deque()
        self.requested_bytes = 0
        """A running total, whose growth over a call is the memory that the call took."""
        self.held_bytes = 0
        """Taken from the driver, whether in use or idle."""
        self.is_exact = False
        """Sizes are not rounded up, so that a sanitizer sees an overrun of one byte."""
        self._waiting: list[Chunk] = []
        self._waiting_bytes = 0
        self._shelves: dict[tuple[int, int], list[Chunk]] = defaultdict(list)
        self._most_idle_bytes = int(device.total_bytes * _MOST_IDLE_FRACTION)

    def allocate(self, nbytes: int, stream: Stream = 0) -> Block:
        """Memory for `stream`. Only the default one may write it other than by a launch."""
        self.requested_bytes += nbytes
        size = self.rounded(nbytes)
        try:
            chunk = self.shelf(size, stream).pop()
        except IndexError:
            chunk = self._restock(size, nbytes, stream)
        block = Block(chunk)
        if not stream:
            self._streams.admit(chunk, 0, writes=True)
        return block

    def rounded(self, nbytes: int) -> int:
        if self.is_exact:
            return nbytes or 1
        step = (1 << nbytes.bit_length()) // (2 * _SIZES_PER_DOUBLING)
        if step < _SMALLEST_BLOCK_BYTES:  # Quicker than min and max, on the path of a new shape.
            step = _SMALLEST_BLOCK_BYTES
        elif step > _MOST_SLACK_BYTES:
            step = _MOST_SLACK_BYTES
        return -(-nbytes // step) * step or step

    def shelf(self, size: int, stream: Stream) -> list[Chunk]:
        """Idle chunks of a rounded size. Any thread may pop one, with no lock."""
        return self._shelves[size, stream % _STREAM_GROUPS]

    def trim(self) -> None:
        """Give every unused chunk back to the driver."""
        with self._device.lock:
            self._end_quarantine()
            idle = []
            for shelf in self._shelves.copy().values():
                with contextlib.suppress(IndexError):
                    while True:
                        idle.append(shelf.pop())
            self._device.synchronize()
            for chunk in idle:
                self.held_bytes -= chunk.size
                self._device.free(chunk.address)

    def _restock(self, size: int, nbytes: int, stream: Stream) -> Chunk:
        shelf = self.shelf(size, stream)
        with self._device, self._device.lock:
            queue = self._streams.live_queue(stream)
            self._collect_quarantine()
            crowded = len(self._waiting) > _MOST_QUARANTINED_BLOCKS
            if crowded or self._waiting_bytes > self._most_idle_bytes // 4:
                self._end_quarantine()
            with contextlib.suppress(IndexError):
                return shelf.pop()
            chunk = Chunk(self._obtain(size, nbytes), size, shelf, queue)
            self.held_bytes += size
            return chunk

    def _obtain(self, size: int, nbytes: int) -> int:
        device = self._device
        idle_bytes = sum(key[0] * len(shelf) for key, shelf in self._shelves.copy().items())
        if idle_bytes > self._most_idle_bytes:
            self.trim()
        if nbytes <= device.total_bytes:
            with contextlib.suppress(MemoryError):
                return device.allocate(size)
            self.trim()
            with contextlib.suppress(MemoryError):
                return device.allocate(size)
        raise MemoryError(
            f"cannot allocate {nbytes:,} bytes on {device.name}: {device.free_bytes():,} of its "
            f"{device.total_bytes:,} bytes are free, and kernellab holds {self.held_bytes:,}"
        )

    def _collect_quarantine(self) -> None:
        while self.quarantine:
            self._waiting.append(self.quarantine.popleft())
            self._waiting_bytes += self._waiting[-1].size

    def _end_quarantine(self) -> None:
        self._collect_quarantine()
        self._device.wait_for_rival()
        self._device.synchronize()
        while self._waiting:
            chunk = self._waiting.pop()
            chunk.shelf.append(chunk)
        self._waiting_bytes = 0
