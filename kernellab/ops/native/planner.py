"""The Python face of planner.hpp: launches that a planner in C++ lays out.

`prepare_launch` checks all that a user might get wrong, and takes a hundred microseconds. Here what
depends on the build alone is done once, and a new shape takes a few.
"""

from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from kernellab.backends.base import Array, Backend, Program, Stream
from kernellab.backends.cache import BoundedCache
from kernellab.backends.kernel import Kernel, load_program
from kernellab.backends.launch import Geometry, Launch
from kernellab.backends.layout import Layout
from kernellab.backends.parameters import offsets
from kernellab.backends.session import current
from kernellab.ops.dispatch import Config, settings
from kernellab.ops.native import function
from kernellab.ops.native.arrays import reader


class _Build(NamedTuple):
    program: Program
    places: bytes
    """As int64: the bytes of all parameters, then each field's offset and size, in their order."""
    macros: Mapping[str, Any]
    """Kept alive, since the key of the build holds their addresses."""


class NativePlanner:
    """The `plan` of a C++ file, which names kernels in the folder above its own.

    A kernel's first parameters are addresses, and the planner sets all the others by name.
    """

    def __init__(self, path: Path, choices: Mapping[str, Sequence[int]]) -> None:
        self._path, self._choices = path, choices
        self._builds: BoundedCache[_Build] = BoundedCache(1024)
        self._kernels: dict[str, Kernel] = {}
        self._builders = (self._builds.get, self._build)

    @cached_property
    def _plan(self) -> Callable[..., list[Any]]:
        return function(self._path, "plan")

    def launches(
        self,
        backend: Backend,
        out: Layout,
        inputs: Sequence[Layout],
        options: Hashable,
        config: Config,
    ) -> list[tuple[Launch, Any]]:
        """Each launch, with what the planner says of the arrays that it needs."""
        chosen = settings(config, self._choices) if config else {}
        steps = self._plan(out, tuple(inputs), options, chosen, backend, self._builders)
        for position, (program, grid, block, shared, packed, needs) in enumerate(steps):
            geometry = Geometry(grid, block, shared, chosen.get("threads"))
            steps[position] = _PlannedLaunch(backend, program, geometry, packed), needs
        return steps

    def _build(
        self, key: tuple[Backend, bytes], file: str, macros: Mapping[str, Any], fields: list[str]
    ) -> _Build:
        if file not in self._kernels:
            source = self._path.parent.parent / file
            self._kernels[file] = Kernel(source, source.stem)
        program = load_program(self._kernels[file], key[0], macros)
        names = [parameter.name for parameter in program.parameters]
        if sorted(fields) != sorted(names[len(names) - len(fields) :]):
            raise TypeError(f"{file} takes {names}, but its planner sets {fields}")
        starts, places = offsets(program.parameters), array("q", [program.parameter_bytes])
        for slot in map(names.index, fields):
            places.extend((starts[slot], program.parameters[slot].size))
        return self._builds.put(key, _Build(program, places.tobytes(), macros))


class _PlannedLaunch(Launch):
    """It is called as `launch(stream, *arrays)`, and pointers past those arrays are null.

    It trusts its planner, and checks nothing.
    """

    def __init__(self, backend: Backend, program: Program, geometry: Geometry, packed: bytes):
        self.backend = backend
        self.program = program
        self.geometry = geometry
        self._packed = packed

    def __call__(self, stream: Stream, *values: Any) -> None:
        session = current.session
        if session is not None and session.launches is not None:
            session.launches.append(self)
        self.program.run(self, reader.with_addresses(self._packed, values), values, stream)

    def arrays(self, values: Sequence[Any]) -> list[tuple[str, Array, bool]]:
        pointers = [parameter for parameter in self.program.parameters if parameter.is_pointer]
        return [
            (pointers[n].name, array, not pointers[n].is_const)
            if n < len(pointers)
            else (f"reached[{n - len(pointers)}]", array, False)
            for n, array in enumerate(values)
        ]

    def uses(self, values: Sequence[Any]) -> list[tuple[Any, bool | None]]:
        return list(zip_longest(values, self._writes))

    @cached_property
    def _writes(self) -> list[bool]:
        return [not kind.is_const for kind in self.program.parameters if kind.is_pointer]
