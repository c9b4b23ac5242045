"""An array in GPU memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from kernellab.backends.base import Stream
from kernellab.backends.cuda.dlpack import DEVICE_CUDA, export
from kernellab.backends.cuda.memory import Block
from kernellab.backends.dtypes import DType, as_dtype
from kernellab.backends.layout import HostArray, Layout, Shape, alias, host_layout, place
from kernellab.backends.session import note_other_work

if TYPE_CHECKING:
    from kernellab.backends.cuda.backend import CudaBackend

LEGACY_STREAM, _UNORDERED = 1, -1
RIVAL_CONTEXT: Stream = -2
"""In place of a stream: the array's library works in a context other than the primary one."""
UNKNOWN_STREAM: Stream = -3
"""Of DLPack: the array is ready on the default stream, but may be reused on any other."""


class DeviceArray:
    """What operators return on the GPU. Other libraries take it with no copy.

    Slicing, `transpose`, `reshape` and `view` give views, as in NumPy; none of them copies.
    """

    __slots__ = ("_block", "_layout", "_owner", "_pointer", "_stream", "_writeable", "backend")

    def __init__(
        self,
        backend: CudaBackend,
        pointer: int,
        layout: Layout,
        block: Block | None,
        owner: object = None,
        stream: Stream | None = None,
        writeable: bool = True,
    ) -> None:
        self.backend = backend
        self._pointer = pointer
        self._layout = layout
        self._block = block
        # Of another library's memory: its array, and the stream that library is working on.
        self._owner = owner
        self._stream = stream
        self._writeable = writeable

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def strides(self) -> Shape:
        """In bytes, as in NumPy."""
        return self._layout.byte_strides

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> int:
        """The GPU's ordinal."""
        return self.backend.device.ordinal

    def __len__(self) -> int:
        return len(self._alias())

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def get(self) -> HostArray:
        """A NumPy copy with the same order of axes in memory. Waits for the array to be ready."""
        layout = self._layout
        if not layout.size:
            return np.empty(layout.shape, layout.dtype)
        join_streams([self], 0)
        if layout.is_sparse:
            return self.backend.packed(self).get()
        self._admit(0, writes=False)
        memory = np.empty(layout.span * self.itemsize, np.uint8)
        self.backend.device.download(memory, self._pointer + layout.extent[0] * self.itemsize)
        array = place(memory, layout)
        return array if layout.span == layout.size else array.copy("K")

    def __array__(self, dtype: Any = None, copy: Any = None) -> HostArray:
        raise TypeError("a DeviceArray is not copied to the host implicitly; call .get()")

    def __bool__(self) -> NoReturn:
        raise TypeError("a DeviceArray has no truth value on the host; call .get()")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray cannot be pickled or copied; call .get()")

    def __getitem__(self, index: Any) -> DeviceArray:
        index = index if isinstance(index, tuple) else (index,)
        for part in index:
            is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
            if not (is_integer or isinstance(part, slice) or part is None or part is Ellipsis):
                raise IndexError(f"a DeviceArray takes integers and slices, not {part!r}")
        # With an Ellipsis NumPy returns a view even of one element, and so reads nothing.
        return self._like(self._alias()[index if Ellipsis in index else (*index, Ellipsis)])

    def __setitem__(self, index: Any, values: Any) -> None:
        """Copies from the host, broadcasting and casting as NumPy does."""
        if not self._writeable:
            raise ValueError("this DeviceArray is read-only")
        target = self if index is Ellipsis else self[index]
        layout, device = target._layout, self.backend.device
        memory = np.empty(layout.span * self.itemsize, np.uint8)
        lowest = target._pointer + layout.extent[0] * self.itemsize
        _, others = join_streams([self], 0)
        self._admit(0, writes=True)
        if layout.span > layout.size:  # The gaps go back as they were.
            device.download(memory, lowest)
        place(memory, layout)[...] = values
        if memory.size:
            device.upload(lowest, memory)
        release_streams(self.backend, 0, others)

    def transpose(self, *axes: Any) -> DeviceArray:
        return self._like(self._alias().transpose(*axes))

    def reshape(self, *shape: Any) -> DeviceArray:
        return self._like(self._alias().reshape(*shape, copy=False))

    def view(self, dtype: Any) -> DeviceArray:
        return self._like(self._alias().view(as_dtype(dtype)))

    def as_gpuarray(self) -> Any:
        """A PyCUDA GPUArray over the same memory. Using it needs a current PyCUDA context."""
        from pycuda.gpuarray import GPUArray

        self._export(0)
        with self.backend.device:
            return GPUArray(
                self.shape, self.dtype, base=self, gpudata=self._pointer, strides=self.strides
            )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._export(0)
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "data": (self._pointer if self.size else 0, not self._writeable),
            "stream": LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return DEVICE_CUDA, self.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported in place; call .get() for a host copy")
        if stream == _UNORDERED:
            self._lend()
        else:
            self._export(0 if stream == LEGACY_STREAM else stream or 0)
        view = self._alias()
        view.flags.writeable = self._writeable
        return export(view, self.device, max_version)

    def _alias(self) -> HostArray:
        return alias(self._pointer, self._layout, self)

    def _like(self, view: HostArray) -> DeviceArray:
        provenance = (self._block, self._owner, self._stream, self._writeable)
        return DeviceArray(self.backend, view.ctypes.data, host_layout(view), *provenance)

    def _admit(self, stream: Stream, *, writes: bool) -> None:
        if self._block is not None:
            self.backend.streams.admit(self._block.chunk, stream, writes)

    def _lend(self) -> None:
        note_other_work()
        if self._block is not None:
            self._block.quarantine = self.backend.pool.quarantine

    def _export(self, stream: Stream) -> None:
        """Make the array ready on `stream`, and on those that its likely consumers are using."""
        backend = self.backend
        _, consumers = join_streams([self], stream)
        self._admit(stream, writes=True)  # The consumer may write, so it waits for readers too.
        release_streams(backend, stream, {*consumers, *_library_streams(backend)} - {stream})
        self._lend()


def join_streams(
    arrays: Sequence[DeviceArray], chosen: Stream | None
) -> tuple[Stream, set[Stream] | tuple[()]]:
    """The stream for a call, and the others on which its arrays' libraries are working.

    It is made to wait for those others. With none chosen, it is the first foreign array's.
    """
    stream = chosen
    for array in arrays:
        if array._block is not None:
            if array._block.quarantine is not None:
                break
        elif array._stream != stream:
            if stream is not None or array._stream < 0:  # type: ignore[operator]
                break
            stream = array._stream
    else:
        return stream or 0, ()
    backend = arrays[0].backend
    theirs = [array._stream for array in arrays if array._stream is not None]
    if any(array._block is not None and array._block.quarantine is not None for array in arrays):
        theirs += _library_streams(backend)
    if chosen is None:
        chosen = max(theirs[0], 0) if theirs else 0
    others = set(theirs) - {chosen}
    if RIVAL_CONTEXT in others:
        backend.device.wait_for_rival()
    if earlier := {max(other, 0) for other in others - {RIVAL_CONTEXT}} - {chosen}:
        backend.streams.order(earlier, [chosen])
    return chosen, others


def release_streams(backend: CudaBackend, stream: Stream, others: set[Stream] | tuple[()]) -> None:
    """Make the `others` wait for a call, before their libraries read its memory or reuse it."""
    if RIVAL_CONTEXT in others or UNKNOWN_STREAM in others:
        backend.device.wait_for(stream)
    elif others:
        backend.streams.order([stream], others)


def _library_streams(backend: CudaBackend) -> list[Stream]:
    """Where this thread's other libraries would queue work on an array that they borrowed."""
    ordinal, streams = backend.device.ordinal, []
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        streams.append(torch._C._cuda_getCurrentRawStream(ordinal))
    if cupy:
        streams.append(cupy.cuda.get_current_stream(ordinal).ptr)
    if backend.device.is_rival_current():
        streams.append(RIVAL_CONTEXT)
    return streams
