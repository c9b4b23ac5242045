"""The few things that the harness does to raw bytes, on the host or on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import xxhash

from kernellab.backends.base import Array, Backend
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.dtypes import DType
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.layout import WIDEST_ACCESS_BYTES, HostArray, Layout, dense

BYTE = np.dtype(np.uint8)
_WORD = np.dtype(np.uint64)
_BLOCK = 256
_BLOCKS_PER_MULTIPROCESSOR = 8

_DIGEST = Kernel("kernels/inspect.cu", "kl_digest")
_COUNT_POISON = Kernel("kernels/inspect.cu", "kl_count_poison<BITS>")


def bits_of(dtype: DType) -> DType:
    """A type of plain bits as wide as an element, or as each half of a complex one."""
    width = dtype.itemsize // (2 if dtype.kind == "c" else 1)
    return np.dtype(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}")


class HostMemory:
    """A span is a 1-D array of bytes."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def allocate(self, nbytes: int) -> Array:
        return self.backend.empty(dense((nbytes,), BYTE))

    def view(self, span: Array, offset: int, layout: Layout) -> Array:
        return np.ndarray(layout.shape, layout.dtype, span, offset, layout.byte_strides)

    def fill(self, span: Array, byte: int) -> None:
        span.fill(byte)

    def write(self, span: Array, contents: HostArray) -> None:
        span[:] = contents

    def copy(self, target: Array, source: Array) -> None:
        target[:] = source

    def repeat(self, span: Array, pattern: HostArray) -> None:
        filled = min(pattern.size, span.size)
        self.write(span[:filled], pattern[:filled])
        while filled < span.size:
            count = min(filled, span.size - filled)
            self.copy(span[filled : filled + count], span[:count])
            filled += count

    def read(self, array: Array) -> HostArray:
        """The array's values on the host, which is not always a copy."""
        return np.asarray(array)

    def digester(self, spans: Sequence[Array]) -> Callable[[], list[int]]:
        """A function that hashes what each span holds when it is called."""
        return lambda: [xxhash.xxh3_64_intdigest(span) for span in spans]

    def count_poison(self, span: Array, bits: DType) -> int:
        return int(np.count_nonzero(span.view(bits) == np.iinfo(bits).max))


class DeviceMemory(HostMemory):
    backend: CudaBackend

    def view(self, span: Array, offset: int, layout: Layout) -> Array:
        address = self.backend.address(span) + offset
        layout = layout._replace(misalignment=address % WIDEST_ACCESS_BYTES)
        return DeviceArray(self.backend, address, layout, span._block)

    def fill(self, span: Array, byte: int) -> None:
        self.backend.device.fill(self.backend.address(span), byte, span.size)

    def write(self, span: Array, contents: HostArray) -> None:
        if contents.size:
            self.backend.device.upload(self.backend.address(span), contents)

    def copy(self, target: Array, source: Array) -> None:
        address = self.backend.address
        self.backend.device.copy(address(target), address(source), source.size)

    def read(self, array: Array) -> HostArray:
        return array.get()  # type: ignore[no-any-return]

    def digester(self, spans: Sequence[Array]) -> Callable[[], list[int]]:
        backend = self.backend
        regions = [(backend.address(span), span.size) for span in spans]
        digests = backend.empty(dense((len(spans),), _WORD))
        longest = max(span.size for span in spans)
        blocks = min(longest // (64 * _BLOCK) + 1, self._full_grid())
        arguments = (digests, backend.constant(np.array(regions, _WORD)))
        launch = prepare_launch(
            _DIGEST, backend, arguments, grid=(len(spans), blocks), block=_BLOCK
        )

        def digest() -> list[int]:
            backend.device.fill(backend.address(digests), 0, digests.nbytes)
            launch(0, *spans)
            return digests.get().tolist()  # type: ignore[no-any-return]

        return digest

    def count_poison(self, span: Array, bits: DType) -> int:
        total, elements = self.backend.zeros(dense((1,), _WORD)), span.view(bits)
        prepare_launch(
            _COUNT_POISON,
            self.backend,
            (total, elements, elements.size),
            grid=self._full_grid(),
            block=_BLOCK,
            defines={"BITS": bits},
        )(0)
        return int(total.get()[0])

    def _full_grid(self) -> int:
        return self.backend.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR


def memory_of(backend: Backend) -> HostMemory:
    return DeviceMemory(backend) if backend.on_device else HostMemory(backend)
