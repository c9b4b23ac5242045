"""A launch that has been checked once and can be repeated cheaply."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from kernellab.backends.base import Array, Backend, Program, Stream
from kernellab.backends.dtypes import DType
from kernellab.backends.session import current
from kernellab.errors import DeviceLimitError

Dim3 = tuple[int, int, int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_BLOCK_THREADS = 1024
MAX_PARAMETER_BYTES = 4096
MAX_CPU_THREADS = 1024


class _Open:
    """Stands for an argument that each call supplies."""


OPEN = _Open()


@dataclass(frozen=True)
class Geometry:
    grid: Dim3 = (1, 1, 1)
    block: Dim3 = (1, 1, 1)
    shared: int = 0
    """Dynamic shared memory, in bytes."""
    threads: int | None = None
    """Of a C++ kernel. None is the process's default."""


def cuda_geometry(grid: Any, block: Any, shared: Any) -> Geometry:
    """Refuses what a GPU would, apart from shared memory, whose limit depends on the device."""
    geometry = Geometry(
        _dim3("grid", grid, 0, _MAX_GRID),
        _dim3("block", block, 1, _MAX_BLOCK),
        _whole("shared", shared),
    )
    x, y, z = geometry.block
    if x * y * z > _MAX_BLOCK_THREADS:
        raise ValueError(f"block {block} has {x * y * z} threads; the most is {_MAX_BLOCK_THREADS}")
    if geometry.shared < 0:
        raise ValueError(f"shared is a number of bytes, but got {shared}")
    return geometry


def cpu_geometry(threads: Any) -> Geometry:
    if threads is not None and not 1 <= (threads := _whole("threads", threads)) <= MAX_CPU_THREADS:
        raise ValueError(f"threads must be from 1 to {MAX_CPU_THREADS}, not {threads}")
    return Geometry(threads=threads)


def _whole(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{what} takes whole numbers, not {value!r}") from None


def _dim3(what: str, value: Any, least: int, most: Dim3) -> Dim3:
    sizes = [_whole(what, n) for n in (value if isinstance(value, tuple | list) else (value,))]
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"{what} has one to three dimensions, but got {value}")
    for axis, size, limit in zip("xyz", sizes, most, strict=False):
        if not least <= size <= limit:
            raise ValueError(f"{what}.{axis} is {size}; a GPU takes {least} to {limit}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


class Launch:
    """A program, its geometry and its arguments, of which those given as OPEN come with each call.

    Open arguments are trusted: arrays of the back end for pointers, and for the rest what
    `Parameter.convert` returns.
    """

    def __init__(
        self, backend: Backend, program: Program, geometry: Geometry, arguments: Sequence[Any]
    ) -> None:
        self.backend = backend
        self.program = program
        self.geometry = geometry
        self.arguments = tuple(arguments)
        parameters = program.parameters
        name = program.unit.name
        if len(arguments) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(
                f"{name}({names}) takes {len(parameters)}, but got {len(arguments)} arguments"
            )
        with self._naming_errors():
            self._fields = [self._convert(slot) for slot in range(len(parameters))]
        open_slots = [slot for slot, argument in enumerate(arguments) if argument is OPEN]
        self._open = [
            (position, slot, backend.address if parameters[slot].is_pointer else None)
            for position, slot in enumerate(open_slots)
        ]
        self._fixed_uses = [
            (argument, not parameter.is_const)
            for parameter, argument in zip(parameters, arguments, strict=True)
            if parameter.is_pointer and argument is not None and argument is not OPEN
        ]
        self._open_writes = [not parameters[slot].is_const for slot in open_slots]
        self._is_empty = 0 in geometry.grid
        if backend.language == "cuda":
            self._check_limits()

    def __call__(self, stream: Stream, *values: Any) -> None:
        """Values past the open arguments are arrays that the kernel reaches by address alone."""
        if self._is_empty:
            return
        fields = self._fields.copy()
        for position, slot, address in self._open:
            fields[slot] = address(values[position]) if address else values[position]
        session = current.session
        if session is not None and session.launches is not None:
            session.launches.append(self)
        self.program.run(self, self.program.pack(*fields), values, stream)

    def check_open_arrays(self, kinds: Sequence[tuple[DType, bool]]) -> None:
        """Refuses an array, given as its dtype and whether it is writeable, that does not fit."""
        with self._naming_errors():
            for (_, slot, _), kind in zip(self._open, kinds, strict=True):
                self.program.parameters[slot].check_array(*kind)

    def arrays(self, values: Sequence[Any]) -> list[tuple[str, Array, bool]]:
        """Each array of a call, with its name and whether the kernel may write it.

        An array that is reached by address alone counts as read-only.
        """
        supplied = iter(values)
        arguments = [next(supplied) if each is OPEN else each for each in self.arguments]
        named = [
            (parameter.name, argument, not parameter.is_const)
            for parameter, argument in zip(self.program.parameters, arguments, strict=True)
            if parameter.is_pointer and argument is not None
        ]
        return named + [(f"reached[{n}]", array, False) for n, array in enumerate(supplied)]

    def uses(self, values: Sequence[Any]) -> list[tuple[Any, bool | None]]:
        """A quick `arrays`: with no names, and with the call's other values left in."""
        return [*self._fixed_uses, *zip_longest(values, self._open_writes)]

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.program.unit.name}: {error}") from None

    def _convert(self, slot: int) -> int | bytes:
        argument, parameter = self.arguments[slot], self.program.parameters[slot]
        if argument is OPEN:
            return 0
        description = self.backend.describe(argument)
        if description is None:
            return parameter.convert(argument)
        parameter.check_array(*description)
        return self.backend.address(argument)

    def check_shared(self, static_bytes: int) -> None:
        shared = self.geometry.shared + static_bytes
        if shared > self.backend.max_shared_bytes:
            raise DeviceLimitError(
                f"{self.program.unit.name} asks for {shared} bytes of shared memory per block; "
                f"the most here is {self.backend.max_shared_bytes}"
            )

    def _check_limits(self) -> None:
        name, resources = self.program.unit.name, self.program.resources
        self.check_shared(resources.static_shared_bytes if resources else 0)
        threads, most_threads = math.prod(self.geometry.block), self.program.max_block_threads
        if threads > most_threads:
            raise DeviceLimitError(
                f"{name} can have at most {most_threads} threads per block, by its registers or "
                f"launch bounds, but got {threads}"
            )
        if self.program.parameter_bytes > MAX_PARAMETER_BYTES:
            raise ValueError(f"{name}'s parameters take more than {MAX_PARAMETER_BYTES} bytes")
