"""A launch that has been checked once and can be repeated cheaply."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, NamedTuple

from kernellab.backends.base import Array, Backend, Program, Stream
from kernellab.backends.dtypes import DType
from kernellab.backends.packing import OPEN as OPEN
from kernellab.backends.packing import Leaf, Packing, leaves
from kernellab.backends.parameters import offsets
from kernellab.backends.session import current
from kernellab.errors import DeviceLimitError

Dim3 = tuple[int, int, int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_BLOCK_THREADS = 1024
_MAX_CLUSTER = (16, 16, 16)
MAX_PARAMETER_BYTES = 32764
MAX_CPU_THREADS = 1024


class Geometry(NamedTuple):
    grid: Dim3 = (1, 1, 1)
    block: Dim3 = (1, 1, 1)
    shared: int = 0
    """Dynamic shared memory, in bytes."""
    threads: int | None = None
    """Of a C++ kernel. None is the process's default."""
    cluster: Dim3 | None = None
    """In blocks. None leaves it to the kernel's `__cluster_dims__`."""
    cooperative: bool = False


def cuda_geometry(
    grid: Any, block: Any, shared: Any, cluster: Any = None, cooperative: Any = False
) -> Geometry:
    """Refuses what a GPU would, apart from shared memory, whose limit depends on the device."""
    geometry = Geometry(
        _dim3("grid", grid, 0, _MAX_GRID),
        _dim3("block", block, 1, _MAX_BLOCK),
        _whole("shared", shared),
        cluster=None if cluster is None else _dim3("cluster", cluster, 1, _MAX_CLUSTER),
        cooperative=bool(cooperative),
    )
    x, y, z = geometry.block
    if x * y * z > _MAX_BLOCK_THREADS:
        raise DeviceLimitError(
            f"block {block} has {x * y * z} threads; the most is {_MAX_BLOCK_THREADS}"
        )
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
            kind = DeviceLimitError if size > limit else ValueError
            raise kind(f"{what}.{axis} is {size}; a GPU takes {least} to {limit}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


class Launch:
    """A program, its geometry and its arguments, of which those given as OPEN come with each call.

    A struct is a dict and an array a list, and either may hold OPEN. Open values come in the
    order in which they were written, those in `constants` last. They are trusted: arrays of the
    back end for pointers and arrays, and for the rest what `Parameter.convert` returns.
    """

    def __init__(
        self,
        backend: Backend,
        program: Program,
        geometry: Geometry,
        arguments: Sequence[Any],
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        self.backend = backend
        self.program = program
        self.geometry = geometry
        parameters = program.parameters
        name = program.unit.name
        if len(arguments) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(
                f"{name}({names}) takes {len(parameters)}, but got {len(arguments)} arguments"
            )
        self._open: list[Leaf] = []
        self._pointers: list[Leaf] = []
        self._variables: list[tuple[str, Packing | int]] = []
        """What fills each symbol: packed values, or the open array at a position."""
        variables = program.variables(tuple(constants)) if constants else []
        with self._naming_errors():
            placed = zip(parameters, arguments, offsets(parameters), strict=True)
            found = [leaf for argument in placed for leaf in leaves(*argument)]
            self._pack = self._packing(found, program.parameter_bytes).pack
            for (symbol, kind), value in zip(variables, (constants or {}).values(), strict=True):
                position = len(self._open)
                packing = self._packing(list(leaves(kind, value)), kind.size)
                if symbol is not None:
                    is_whole_array = value is OPEN and kind.element is not None
                    self._variables.append((symbol, position if is_whole_array else packing))
        self._fixed_uses = [
            (leaf.array, leaf.is_written) for leaf in self._pointers if not leaf.is_open
        ]
        self._open_writes = [leaf.is_written for leaf in self._open]
        self.by_value = {n for n, leaf in enumerate(self._open) if not leaf.is_reached}
        """The positions of the open values whose contents the kernel gets, not their addresses."""
        self._is_empty = 0 in geometry.grid
        if backend.language == "cuda":
            self._check_limits()

    def __call__(self, stream: Stream, *values: Any) -> None:
        """Values past the open arguments are arrays that the kernel reaches by address alone."""
        if self._is_empty:
            return
        session = current.session
        if session is not None and session.launches is not None:
            session.launches.append(self)
            if session.trace is not None:
                session.trace.append((self, stream, values))
        for symbol, filling in self._variables:
            if isinstance(filling, Packing):
                self.program.write_variable(symbol, filling.pack(values), stream)
            else:
                self._open[filling].kind.check_contents(values[filling])
                self.program.fill_variable(symbol, values[filling], stream)
        self.program.run(self, self._pack(values), values, stream)

    def check_open_arrays(self, kinds: Sequence[tuple[DType, bool]]) -> None:
        """Refuses an array, given as its dtype and whether it is writeable, that does not fit."""
        with self._naming_errors():
            for leaf, kind in zip(self._open, kinds, strict=True):
                if leaf.value is OPEN:
                    leaf.kind.check_array(*kind)

    def arrays(self, values: Sequence[Any]) -> list[tuple[str, Array, bool]]:
        """Each array that the kernel can reach, with its name and whether it may write it.

        An array that is reached by address alone counts as read-only.
        """
        supplied = {id(leaf): value for leaf, value in zip(self._open, values, strict=False)}
        named = []
        for leaf in self._pointers:
            array = supplied.get(id(leaf), leaf.array)
            _, is_writeable = self.backend.describe(array) or (None, False)
            named.append((leaf.kind.name, array, leaf.is_written and is_writeable))
        reached = values[len(self._open) :]
        return named + [(f"reached[{n}]", array, False) for n, array in enumerate(reached)]

    def uses(self, values: Sequence[Any]) -> list[tuple[Any, bool | None]]:
        """A quick `arrays`: with no names, and with the call's other values left in."""
        return [*self._fixed_uses, *zip_longest(values, self._open_writes)]

    def _packing(self, found: list[Leaf], size: int) -> Packing:
        packing = Packing(self.backend, found, size, first_position=len(self._open))
        self._open += [leaf for leaf in found if leaf.is_open]
        self._pointers += [leaf for leaf in found if leaf.is_reached]
        return packing

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.program.unit.name}: {error}") from None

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
            raise DeviceLimitError(
                f"{name}'s parameters take more than {MAX_PARAMETER_BYTES} bytes"
            )
        self.program.check_launch(self)
