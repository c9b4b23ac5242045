"""A kernel on a GPU, whose launches and variables keep their order across streams."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kernellab.backends.base import Array, Stream, Unit
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.cuda.driver import is_capturing
from kernellab.backends.cuda.function import Function
from kernellab.backends.cuda.streams import History
from kernellab.backends.launch import Launch
from kernellab.backends.layout import dense
from kernellab.backends.nvrtc import PtxProgram

if TYPE_CHECKING:
    from kernellab.backends.cuda.backend import CudaBackend


class CudaProgram(PtxProgram):
    def __init__(self, backend: CudaBackend, unit: Unit) -> None:
        self._device, self._streams = backend.device, backend.streams
        self._backend, self._captured = backend, backend.captured
        super().__init__(unit, self._device.architecture)
        self.function = Function(self._device, self.compiled, backend.max_shared_bytes)
        self.resources = self.function.resources
        self.max_block_threads = self.function.max_block_threads
        self._variables_history: History | None = None
        self._staged: dict[str, tuple[bytes, DeviceArray]] = {}
        """The bytes that each variable was last given, on the host and on the device."""

    def resident(self, launch: Launch) -> int:
        geometry = launch.geometry
        blocks = self.function.resident_blocks(math.prod(geometry.block), geometry.shared)
        return blocks * self._backend.multiprocessors

    def write_variable(self, symbol: str, data: bytes, stream: Stream = 0) -> None:
        with self._device, self._device.lock:
            previous, staged = self._staged.get(symbol, (None, None))
            if staged is None or data != previous:
                staged = self._backend.constant(np.frombuffer(data, np.uint8))
            elif self._still_holds(symbol, stream):
                return
            self.fill_variable(symbol, staged, stream)
            self._staged[symbol] = data, staged

    def _still_holds(self, symbol: str, stream: Stream) -> bool:
        """A kernel can change a `__device__` variable, and a graph's replay any variable."""
        is_in_graph = self in self._captured or self._streams.queue(stream) is None
        return self.declared_variables[symbol].is_const and not is_in_graph

    def fill_variable(self, symbol: str, array: Array, stream: Stream = 0) -> None:
        if type(array) is not DeviceArray:
            return self.write_variable(symbol, array.tobytes(), stream)
        if array._layout != dense(array.shape, array.dtype):
            return self.write_variable(symbol, array.get().tobytes(), stream)
        device, block = self._device, array._block
        with device, device.lock:
            self._staged.pop(symbol, None)
            self._variables_history = self._variables_history or History(self._streams.default)
            queue = self._streams.queue(stream)
            if queue is None:
                self._captured.add(block)
                device.finish_set_up()
            else:
                self._variables_history.admit(queue, True)
                if block is not None:
                    block.chunk.admit(queue, False)
            # The launch that follows marks the stream, for those that must wait for this copy.
            device.copy(self.function.variable(symbol)[0], array._pointer, array.nbytes, stream)

    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        if stream:
            self._run_on(stream, launch, packed, values)
            return
        if self._streams.has_foreign:
            default = self._streams.default
            if self._variables_history:
                self._streams.admit(self._variables_history, 0, False)
            for array, writes in launch.uses(values):
                if type(array) is DeviceArray and array._block is not None:
                    chunk = array._block.chunk
                    if chunk.writer is not default or (writes and chunk.readers):
                        self._streams.admit(chunk, 0, bool(writes))
        self.function.launch(launch.geometry, packed)

    def _run_on(self, stream: Stream, launch: Launch, packed: bytes, values: Sequence[Any]) -> None:
        device = self._device
        if not device.is_current():
            with device:
                return self._run_on(stream, launch, packed, values)
        uses = [
            (array._block, writes)
            for array, writes in launch.uses(values)
            if type(array) is DeviceArray and array._block is not None
        ]
        if not (uses or self._variables_history):  # Other libraries order their own memory.
            if self not in self._captured and is_capturing(stream):
                self._captured.add(self)
            return self.function.launch(launch.geometry, packed, stream)
        with device.lock:
            queue = self._streams.queue(stream)
            if queue is None:
                self._captured.add(self)
            elif self._variables_history:
                self._variables_history.admit(queue, False)
            for block, writes in uses:
                if queue is not None:
                    block.chunk.admit(queue, writes)
                elif block not in self._captured:
                    self._captured.add(block)
                    device.finish_set_up()
            self.function.launch(launch.geometry, packed, stream)
            if queue:
                queue.mark()
