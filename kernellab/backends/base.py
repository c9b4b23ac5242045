"""What a back end is: an allocator, a compiler and a way to run what it compiled."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kernellab.backends.cache import BoundedCache
from kernellab.backends.dtypes import DType
from kernellab.backends.layout import HostArray, Layout, dense, footprint, host_address
from kernellab.backends.parameters import Parameter, packer
from kernellab.backends.signature import HEADER, probe
from kernellab.backends.sources import Source

if TYPE_CHECKING:
    from kernellab.backends.launch import Launch

# A NumPy array on a host back end, a DeviceArray on cuda.
Array: TypeAlias = Any
# A CUDA stream's handle. 0 is the legacy default stream, and all that host back ends know.
Stream: TypeAlias = int

CACHE_LINE_BYTES = 64
_DEVICE_ALIGNMENT_BYTES = 256


@dataclass(frozen=True)
class Unit:
    """One compilation: a function of a source, under a set of macros."""

    source: Source
    name: str
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...] = ()
    """For the compiler."""

    @property
    def is_ptx(self) -> bool:
        return self.source.path.lower().endswith(".ptx")

    @property
    def address(self) -> str:
        """The function's, in C++. A name like `scale(float*, int)` chooses among overloads."""
        if overload := re.fullmatch(r"(.*?[\w>])\s*\(([^()]*)\)", self.name):
            return f"(void (*)({overload[2]}))&{overload[1]}"
        return f"&{self.name}"

    def __hash__(self) -> int:
        return hash((self.source.text, self.name, self.defines, self.options))

    def text(self, before: str = "", after: str = "") -> str:
        """The source between two pieces of glue, neither of which sees the macros.

        The second can use `kl_kernel`, and `kl_codes`, the type that describes its parameters.
        """
        defined = "".join(f"#define {name} {value}\n" for name, value in self.defines)
        undefined = "".join(f"#undef {name}\n" for name, _ in self.defines)
        # The kernel's name may use the macros, so it is resolved while they stand.
        return (
            f'{before}\n#line 1 "<glue>"\n{HEADER}\n'
            f'#line 1 "<defines>"\n{defined}{self.source.text}\n'
            f'#line 1 "<kernel name>"\nstatic constexpr auto kl_kernel = {self.address};\n'
            f"{undefined}{probe(self.source.text)}{after}\n"
        )


@dataclass(frozen=True)
class Resources:
    """What the CUDA compiler gave a kernel."""

    registers: int
    spill_bytes: int
    local_bytes: int
    static_shared_bytes: int


class Program(ABC):
    """A compiled unit, ready to run."""

    resources: Resources | None = None
    max_block_threads = 1024

    def __init__(self, unit: Unit, parameters: tuple[Parameter, ...]) -> None:
        self.unit = unit
        self.parameters = parameters
        buffer = packer(parameters)
        self.pack, self.parameter_bytes = buffer.pack, buffer.size

    def check_launch(self, launch: Launch) -> None:  # noqa: B027
        """Refuses a geometry that this kernel cannot run with."""

    def variables(self, names: tuple[str, ...]) -> list[tuple[str | None, Parameter]]:
        """The symbol and type of each `__constant__` or `__device__` variable.

        One that the compiler dropped as unused has no symbol.
        """
        raise TypeError(f"{self.unit.name} is a C++ kernel: constants= is for CUDA kernels")

    def write_variable(self, symbol: str, data: bytes, stream: Stream = 0) -> None:
        raise NotImplementedError

    def fill_variable(self, symbol: str, array: Array, stream: Stream = 0) -> None:
        self.write_variable(symbol, array.tobytes(), stream)

    @abstractmethod
    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None: ...


class Backend(ABC):
    """As it stands, a back end whose arrays are NumPy's."""

    name: str
    language: str
    """Of the kernels that it runs: "cuda" or "cpp"."""
    on_device = False
    architecture = ""
    """The GPU that it builds for, such as "sm_90"; none for the CPU and the emulator."""
    multiprocessors = 1
    max_shared_bytes = 48 * 1024
    """The most shared memory that one block can ask for."""

    def __init__(self) -> None:
        self._programs: BoundedCache[Program] = BoundedCache(1024)
        self.memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    @abstractmethod
    def build(self, unit: Unit) -> Program: ...

    def program(self, unit: Unit) -> Program:
        return self._programs.get(unit) or self._programs.put(unit, self.build(unit))

    def empty(self, layout: Layout, stream: Stream = 0) -> Array:
        """A new array with a `dense` layout, aligned as a GPU aligns it if the language is CUDA."""
        alignment = _DEVICE_ALIGNMENT_BYTES if self.language == "cuda" else CACHE_LINE_BYTES
        nbytes, strides = footprint(layout)
        memory = np.empty(nbytes + alignment, np.uint8)
        offset = -host_address(memory) % alignment
        return np.ndarray(layout.shape, layout.dtype, memory, offset, strides)

    def maker(self, layout: Layout) -> Callable[[Stream], Array]:
        """`empty` for one layout."""
        return partial(self.empty, layout)

    def zeros(self, layout: Layout, stream: Stream = 0) -> Array:
        array = self.empty(layout, stream)
        array[...] = 0
        return array

    def counters(self, count: int, stream: Stream = 0) -> Array:
        """At least `count` uint32 zeros, private to `stream`. The kernel must leave them zero."""
        return self.zeros(dense((count,), np.dtype(np.uint32)))

    def upload(self, array: HostArray) -> Array:
        """`array` where kernels can reach it, with the same strides and misalignment."""
        return array

    def constant(self, array: HostArray) -> Array:
        """A contiguous, aligned copy of a table that kernels only read."""
        table = self.empty(dense(array.shape, array.dtype))
        table[...] = array
        return table

    def address(self, array: Array) -> int:
        return host_address(array)

    def describe(self, value: Any) -> tuple[DType, bool] | None:
        """The dtype of one of this back end's arrays and whether it is writeable; else None."""
        return (value.dtype, value.flags.writeable) if isinstance(value, np.ndarray) else None

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all launches, and raise if one of them failed."""
