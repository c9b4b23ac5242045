"""Kernels on a GPU: compiled by NVRTC, launched by PyCUDA."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.backends import nvrtc
from kernellab.backends.base import Backend, Program, Stream, Unit
from kernellab.backends.cache import BoundedCache
from kernellab.backends.cuda import driver
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.cuda.memory import Block, Pool
from kernellab.backends.cuda.program import CudaProgram
from kernellab.backends.cuda.streams import Streams
from kernellab.backends.dtypes import DType
from kernellab.backends.launch import Launch, cuda_geometry
from kernellab.backends.layout import (
    WIDEST_ACCESS_BYTES,
    HostArray,
    Layout,
    alias,
    dense,
    host_bounds,
    host_layout,
)
from kernellab.backends.sources import assemble, read_text
from kernellab.errors import UnavailableError

_GATHER = Path(__file__).with_name("gather.cu")
_GATHER_BLOCK = 256
_BYTE = np.dtype(np.uint8)
_LEAST_COUNTERS = 1024


class CudaBackend(Backend):
    name = "cuda"
    language = "cuda"
    on_device = True

    def __init__(self, ordinal: int) -> None:
        super().__init__()
        driver_major, nvrtc_major = driver.driver_version()[0], nvrtc.version()[0]
        if nvrtc_major > driver_major:
            raise UnavailableError(
                f"the driver is for CUDA {driver_major}, but NVRTC is version {nvrtc_major}. In "
                f'the kernellab folder, run `pip install ".[cuda{driver_major}]"`'
            )
        self.device = driver.Device(ordinal)
        self.streams = Streams(self.device)
        self.pool = Pool(self.device, self.streams)
        self.captured: set[object] = set()
        """Kernels and memory that a CUDA graph refers to, and may replay at any time."""
        self.architecture = self.device.architecture
        self.memory_bytes = self.device.total_bytes
        self.multiprocessors = self.device.attribute("MULTIPROCESSOR_COUNT")
        self.max_shared_bytes = self.device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._counters: BoundedCache[DeviceArray] = BoundedCache(256)

    def build(self, unit: Unit) -> Program:
        return CudaProgram(self, unit)

    def empty(self, layout: Layout, stream: Stream = 0) -> DeviceArray:
        block = self.pool.allocate(math.prod(layout.shape) * layout.dtype.itemsize, stream)
        return DeviceArray(self, block.chunk.address, layout, block)

    def maker(self, layout: Layout) -> Callable[[Stream], DeviceArray]:
        """`empty` for one layout, with the common case made quick."""
        nbytes = math.prod(layout.shape) * layout.dtype.itemsize
        pool, default = self.pool, self.streams.default
        size = pool.rounded(nbytes)
        default_shelf = pool.shelf(size, 0)

        def make(stream: Stream) -> DeviceArray:
            try:
                chunk = (pool.shelf(size, stream) if stream else default_shelf).pop()
            except IndexError:
                return self.empty(layout, stream)
            pool.requested_bytes += nbytes
            if not stream and (chunk.readers or chunk.writer is not default):
                self.streams.admit(chunk, 0, writes=True)
            return DeviceArray(self, chunk.address, layout, Block(chunk))

        return make

    def zeros(self, layout: Layout, stream: Stream = 0) -> DeviceArray:
        # Filled on the default stream, which any other stream waits for when it first has a block.
        array = self.empty(layout)
        self.device.fill(array._pointer, 0, array.nbytes)
        return array

    def counters(self, count: int, stream: Stream = 0) -> DeviceArray:
        key = 0
        if stream:
            with self.device:
                key = self.streams.live_queue(stream).identity
        counters = self._counters.get(key)
        if counters is None or counters._layout.shape[0] < count:
            layout = dense((max(count, _LEAST_COUNTERS),), np.dtype(np.uint32))
            counters = self._counters.put(key, self.zeros(layout))
        return counters

    def upload(self, array: HostArray) -> DeviceArray:
        return self.upload_together([array])[0]

    def upload_together(self, arrays: Sequence[HostArray]) -> list[DeviceArray]:
        """Views of one buffer, which overlap on the device as they do on the host."""
        bounds = [host_bounds(array) for array in arrays]
        low, high = min(ends[0] for ends in bounds), max(ends[1] for ends in bounds)
        lead = low % WIDEST_ACCESS_BYTES
        block = self.pool.allocate(lead + high - low)
        start = block.chunk.address + lead
        if high > low:
            self.device.upload(start, alias(low, dense((high - low,), _BYTE)))
        return [
            DeviceArray(
                self,
                start + array.ctypes.data - low,
                host_layout(array),
                block,
                writeable=array.flags.writeable,
            )
            for array in arrays
        ]

    def packed(self, array: DeviceArray) -> DeviceArray:
        """A copy with no gaps, and the same order of axes in memory."""
        order = array._layout.order
        result = self.empty(dense(array.shape, array.dtype, order))
        axes = self.constant(np.array([array.shape, array.strides], np.int64).T[list(order)])
        source = assemble(read_text(_GATHER), str(_GATHER), _GATHER.parent)
        geometry = cuda_geometry(-(-array.size // _GATHER_BLOCK), _GATHER_BLOCK, 0)
        arguments = (result, array, axes, array.ndim, array.itemsize, array.size)
        Launch(self, self.program(Unit(source, "kl_gather", ())), geometry, arguments)(0)
        return result

    def constant(self, array: HostArray) -> DeviceArray:
        table = self.empty(dense(array.shape, array.dtype))
        if array.size:
            self.device.upload(table._pointer, np.ascontiguousarray(array).ravel().view(_BYTE))
        return table

    def address(self, array: Any) -> int:
        """Of a DeviceArray, or of a CUDA tensor that an operator has passed on as it came."""
        return array._pointer if type(array) is DeviceArray else array.data_ptr()

    def describe(self, value: Any) -> tuple[DType, bool] | None:
        return (value.dtype, value._writeable) if isinstance(value, DeviceArray) else None

    def synchronize(self) -> None:
        self.device.synchronize()


_backends: dict[int, CudaBackend] = {}
_opening = threading.Lock()


@cache
def backend_of(ordinal: int) -> CudaBackend:
    with _opening:
        if ordinal not in _backends:
            _backends[ordinal] = CudaBackend(ordinal)
    return _backends[ordinal]


def empty_cache() -> None:
    """Give the GPU memory that no array is using back to the driver, for other libraries."""
    for backend in list(_backends.values()):
        backend.pool.trim()


def open_backend() -> CudaBackend:
    return backend_of(driver.current_ordinal())
