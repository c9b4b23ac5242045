"""The cpu back end: C++ built for this machine, run on one thread pool with the GIL released."""

from __future__ import annotations

import ctypes
import itertools
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.backends import native
from kernellab.backends.base import CACHE_LINE_BYTES, Array, Backend, Program, Stream, Unit
from kernellab.backends.cpu.memory import SMALLEST_POOLED_BYTES, MemoryPool
from kernellab.backends.cpu.targets import TARGET_MACRO, target_flag
from kernellab.backends.cpu.threads import get_num_threads
from kernellab.backends.launch import Launch
from kernellab.backends.layout import Layout, footprint, host_address
from kernellab.backends.signature import decode
from kernellab.backends.sources import assemble, read_text
from kernellab.errors import KernelFaultError

_KERNEL_FLAGS = ("-O3", "-fno-math-errno", "-fvisibility=hidden", "-pthread")
_QUIET_FLAGS = ("-Wno-psabi", "-Wno-invalid-offsetof")
# Checks as calls, not inline, compile several times as fast.
# The stand-in stack that finds uses after a return misaligns 64-byte vectors in GCC 13.
_SANITIZER_FLAGS = (
    "-O1",
    "-fsanitize=address",
    "-fno-sanitize-address-use-after-scope",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-use-after-return=0",
)
_USES_OPENMP = re.compile(r'\bpragma\s+omp\b|_Pragma\s*\(\s*"omp\b|[<"]omp\.h[>"]')
_MAX_IDLE_BYTES = 512 << 20
_BYTE = np.dtype(np.uint8)

_pools: list[ctypes.c_char] = []
_openmp_thread: ThreadPoolExecutor | None = None


class CpuProgram(Program):
    def __init__(self, unit: Unit, image: bytes, uses_openmp: bool) -> None:
        library = native.load_library(image)
        library.kl_open.restype = ctypes.POINTER(ctypes.c_longlong)
        library.kl_run.restype = ctypes.c_char_p
        codes = list(itertools.takewhile(bool, library.kl_open(_thread_pool())))
        super().__init__(unit, decode(codes, unit.source.text, unit.name))
        self._run = library.kl_run
        self._uses_openmp = uses_openmp

    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        threads = launch.geometry.threads or get_num_threads()
        if self._uses_openmp and _openmp_thread is not None:
            message = _openmp_thread.submit(self._run, packed, threads).result()
        else:
            message = self._run(packed, threads)
        if message is None:
            return
        if message == b"std::bad_alloc":
            raise MemoryError(f"{self.unit.name} ran out of memory")
        raise KernelFaultError(f"{self.unit.name} threw: {message.decode(errors='replace')}")


class CpuBackend(Backend):
    """Tests make their own, for a narrower target or AddressSanitizer, and put it in a Session.

    With `sanitize`, the process must have been started with libasan in LD_PRELOAD.
    """

    name = "cpu"
    language = "cpp"

    def __init__(self, target: str = "native", *, sanitize: bool = False) -> None:
        super().__init__()
        native.compiler()
        self.target = target
        self._sanitize = sanitize
        self._memory = MemoryPool(min(_MAX_IDLE_BYTES, self.memory_bytes // 8))

    def build(self, unit: Unit) -> Program:
        uses_openmp = bool(_USES_OPENMP.search(unit.source.text))
        flags = [
            target_flag(dict(unit.defines).get(TARGET_MACRO, self.target)),
            *_KERNEL_FLAGS,
            *_QUIET_FLAGS,
            *(_SANITIZER_FLAGS if self._sanitize else ()),
            *(("-fopenmp",) if uses_openmp else ()),
            *unit.options,
        ]
        what = f"{unit.name} in {Path(unit.source.path).name}"
        image = native.build_library(unit.text(after=_own_source("entry.cpp")), flags, what)
        return CpuProgram(unit, image, uses_openmp)

    def empty(self, layout: Layout, stream: Stream = 0) -> Array:
        nbytes, strides = footprint(layout)
        if self._sanitize:  # With no slack for an overrun to hide in.
            return np.ndarray(layout.shape, layout.dtype, strides=strides)
        if nbytes < SMALLEST_POOLED_BYTES:
            return super().empty(layout)
        memory = self._memory.allocate(nbytes)
        return np.ndarray(layout.shape, layout.dtype, memory, 0, strides)

    def maker(self, layout: Layout) -> Callable[[Stream], Array]:
        """`empty` for one layout, with a small one made quick."""
        shape, _, dtype, _ = layout
        nbytes, strides = layout.size * dtype.itemsize, layout.byte_strides
        if self._sanitize or nbytes >= SMALLEST_POOLED_BYTES:
            return super().maker(layout)
        nbytes, empty, ndarray, byte = nbytes + CACHE_LINE_BYTES, np.empty, np.ndarray, _BYTE

        def make(_: Stream) -> Array:
            memory = empty(nbytes, byte)
            return ndarray(shape, dtype, memory, -host_address(memory) % CACHE_LINE_BYTES, strides)

        return make


def open_backend() -> Backend:
    return CpuBackend()


@cache
def _own_source(name: str) -> str:
    path = Path(__file__).with_name(name).resolve()
    return assemble(read_text(path), str(path), path.parent).text


def _thread_pool() -> Any:
    if not _pools:
        image = native.build_library(_own_source("pool.cpp"), ["-O1", "-pthread"], "the pool")
        _pools.append(ctypes.c_char.in_dll(native.load_library(image), "kl_pool"))
    # Python threads that race to get here may each load one, but all use the first.
    return ctypes.byref(_pools[0])


def _renew_openmp_thread() -> None:
    """After a fork, GNU OpenMP waits for ever for the old thread's team. A new thread has none."""
    global _openmp_thread
    _openmp_thread = ThreadPoolExecutor(1, "kernellab-openmp")


os.register_at_fork(after_in_child=_renew_openmp_thread)
