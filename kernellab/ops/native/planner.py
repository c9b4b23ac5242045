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
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.cuda.driver import entry_point
from kernellab.backends.cuda.program import CudaProgram
from kernellab.backends.kernel import Kernel, load_program
from kernellab.backends.launch import Dim3, Geometry, Launch
from kernellab.backends.layout import Layout
from kernellab.backends.parameters import offsets
from kernellab.backends.session import current
from kernellab.ops.dispatch import Config, settings
from kernellab.ops.native import function
from kernellab.ops.native.arrays import reader

# A build, a grid, a block, bytes of shared memory, the packed parameters, and the arrays it needs.
_Step = tuple["_Build", Dim3, Dim3, int, bytes, Any]


class _Build(NamedTuple):
    program: Program
    places: bytes
    """As int64: the bytes of all parameters, then each field's offset and size, in their order."""
    macros: Mapping[str, Any]
    """Kept alive, since the key of the build holds their addresses."""
    backend: Backend
    driver_site: bytes | None
    writes: Sequence[bool]
    """For each pointer among the parameters."""

    def launch_of(self, step: _Step, threads: int | None = None) -> Launch:
        _, grid, block, shared, packed, _ = step
        geometry = Geometry(grid, block, shared, threads)
        return _PlannedLaunch(self, geometry, packed)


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
    def _plan(self) -> Callable[..., list[_Step]]:
        return function(self._path, "plan")

    def launches(
        self,
        backend: Backend,
        out: Layout,
        inputs: Sequence[Layout],
        options: Hashable,
        config: Config,
    ) -> list[tuple[Callable[..., None], Any]]:
        """Each `launch(stream, *arrays)`, with what the planner says of the arrays it needs."""
        chosen = settings(config, self._choices) if config else {}
        steps = self._plan(out, tuple(inputs), options, chosen, backend, self._builders)
        if backend.on_device:
            return [(reader.as_function(step), step[-1]) for step in steps]
        return [(step[0].launch_of(step, chosen.get("threads")), step[-1]) for step in steps]

    def _build(
        self, key: tuple[Backend, bytes], file: str, macros: Mapping[str, Any], fields: list[str]
    ) -> _Build:
        if file not in self._kernels:
            source = self._path.parent.parent / file
            self._kernels[file] = Kernel(source, source.stem)
        backend, _ = key
        program = load_program(self._kernels[file], backend, macros)
        names = [parameter.name for parameter in program.parameters]
        if sorted(fields) != sorted(names[len(names) - len(fields) :]):
            raise TypeError(f"{file} takes {names}, but its planner sets {fields}")
        starts, places = offsets(program.parameters), array("q", [program.parameter_bytes])
        for slot in map(names.index, fields):
            places.extend((starts[slot], program.parameters[slot].size))
        site = _driver_site(program, backend)
        writes = [not kind.is_const for kind in program.parameters if kind.is_pointer]
        build = _Build(program, places.tobytes(), macros, backend, site, writes)
        return self._builds.put(key, build)


def _driver_site(program: Program, backend: Backend) -> bytes | None:
    """What launch.hpp needs to launch a kernel on a GPU by itself."""
    if not isinstance(program, CudaProgram) or not isinstance(backend, CudaBackend):
        return None
    calls = map(entry_point, ("cuLaunchKernel", "cuCtxGetCurrent", "cuStreamIsCapturing"))
    return array("Q", [program.function.handle, backend.device.context, *calls]).tobytes()


class _PlannedLaunch(Launch):
    """It is called as `launch(stream, *arrays)`, and pointers past those arrays are null.

    It trusts its planner, and checks nothing.
    """

    def __init__(self, build: _Build, geometry: Geometry, packed: bytes) -> None:
        self._build = build
        self.backend = build.backend
        self.program = build.program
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
        return list(zip_longest(values, self._build.writes))
