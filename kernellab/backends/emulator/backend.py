"""The emulator as a back end: NumPy arrays, and CUDA kernels interpreted from their PTX."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from kernellab.backends import nvrtc, session
from kernellab.backends.base import Backend, Program, Stream, Unit
from kernellab.backends.emulator import build, profile, runtime
from kernellab.backends.emulator.findings import Diagnosis, FindingError
from kernellab.backends.emulator.memory import Region, array_region, tag_pointers
from kernellab.backends.emulator.module import Module
from kernellab.backends.emulator.runtime import Mode
from kernellab.backends.launch import Launch
from kernellab.errors import CompileError

ARCHITECTURE = "sm_90"
_MAX_STATIC_SHARED_BYTES = 48 * 1024

# The optimiser hides unset variables, overruns of local arrays and skipped barriers. So each launch
# starts with a rehearsal of the debug build, which stops after a few milliseconds.
_REHEARSAL = Mode(instruction_budget=300_000, is_rehearsal=True)
_OF_THE_DEBUG_BUILD_ALONE = ("unsupported", "time-out", "stack overflow")

Execute = Callable[[Module, Mode], tuple[runtime.Outcome, list[Region]]]


class EmulatedProgram(nvrtc.PtxProgram):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit, ARCHITECTURE, emulated=True)
        self.module = Module(self.compiled.ptx, self.compiled.symbol, unit.source)
        if self.module.static_shared_bytes > _MAX_STATIC_SHARED_BYTES:
            raise CompileError(
                f"{unit.name} declares {self.module.static_shared_bytes} bytes of shared memory; "
                f"past {_MAX_STATIC_SHARED_BYTES} it must be dynamic (extern __shared__)"
            )

    @cached_property
    def debug_module(self) -> Module | None:
        try:
            ptx = nvrtc.debug_ptx(self.unit, ARCHITECTURE)
            return Module(ptx, self.compiled.symbol, self.unit.source, self.module) if ptx else None
        except CompileError:  # Some inline PTX needs the optimiser to make its operands constant.
            return None

    def write_variable(self, symbol: str, data: bytes, stream: Stream = 0) -> None:
        self.module.write_variable(symbol, data)

    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        execute = self.bind(launch, packed, values)
        if recorder := profile.current.recorder:
            outcome, regions = execute(self.module, recorder.mode())
            recorder.add(launch, self.module, regions, outcome)
            return
        is_repeat = session.current.session and session.current.session.is_repeat
        if not is_repeat and self.debug_module:
            try:
                execute(self.debug_module, _REHEARSAL)
            except FindingError as error:
                raise self._with_callers(error, execute) from None
        execute(self.module, Mode())

    def _with_callers(self, error: FindingError, execute: Execute) -> FindingError:
        """The optimised build's account of the same finding, if that names more lines.

        A debug build does not say where a `__forceinline__` function was called.
        """
        try:
            execute(self.module, _REHEARSAL)
        except FindingError as other:
            if other.kind == error.kind and other.finding.lines > error.finding.lines:
                return other
        return error

    def bind(self, launch: Launch, packed: bytes, values: Sequence[Any]) -> Execute:
        """A function that runs a build of the kernel on these arguments, and raises its finding."""
        launch.check_shared(self.module.static_shared_bytes)
        geometry = launch.geometry
        if self.entry.cluster:
            x, y, z = self.entry.cluster
            geometry = geometry._replace(cluster=(x, y, z))
        arrays = [array_region(*named) for named in launch.arrays(values)]
        if not any(array.name.startswith("reached[") for array in arrays):
            packed, arrays = tag_pointers(packed, arrays)

        def execute(module: Module, mode: Mode) -> tuple[runtime.Outcome, list[Region]]:
            multiprocessors = launch.backend.multiprocessors
            outcome = runtime.execute(
                module.handle, geometry, multiprocessors, packed, arrays, mode
            )
            found, regions = outcome.report["finding"], arrays + module.regions(geometry.shared)
            if found and not (mode.is_rehearsal and found["kind"] in _OF_THE_DEBUG_BUILD_ALONE):
                raise Diagnosis(launch, module, regions, found).error()
            return outcome, regions

        return execute


class EmulatorBackend(Backend):
    name = "emulator"
    language = "cuda"
    # Few, so that grids sized by the device stay quick and their stride loops go round.
    multiprocessors = 8
    max_shared_bytes = 227 * 1024

    def build(self, unit: Unit) -> Program:
        return EmulatedProgram(unit)


def open_backend() -> Backend:
    build.check_compiler()
    nvrtc.version()
    return EmulatorBackend()
