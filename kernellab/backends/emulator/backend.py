"""The emulator as a back end: NumPy arrays, and CUDA kernels compiled for the host."""

from collections.abc import Sequence
from typing import Any

from kernellab.backends.base import Backend, Program, Stream, Unit
from kernellab.backends.emulator import build, profile, runtime
from kernellab.backends.emulator.findings import Diagnosis
from kernellab.backends.emulator.memory import Region, array_region, set_apart
from kernellab.backends.emulator.module import Module
from kernellab.backends.emulator.records import Space
from kernellab.backends.launch import Launch
from kernellab.backends.parameters import packer
from kernellab.backends.signature import decode
from kernellab.errors import CompileError

_MAX_STATIC_SHARED_BYTES = 48 * 1024


class EmulatedProgram(Program):
    def __init__(self, unit: Unit) -> None:
        self.module = Module(build.compile_for_host(unit), unit.source)
        super().__init__(unit, decode(self.module.parameter_codes(), unit.source.text, unit.name))
        self._dynamic_name = build.dynamic_shared_name(unit)
        if self.module.static_shared_bytes > _MAX_STATIC_SHARED_BYTES:
            raise CompileError(
                f"{unit.name} declares {self.module.static_shared_bytes} bytes of shared memory; "
                f"past {_MAX_STATIC_SHARED_BYTES} it must be dynamic (extern __shared__)"
            )

    def run(self, launch: Launch, packed: bytes, values: Sequence[Any], stream: Stream) -> None:
        launch.check_shared(self.module.static_shared_bytes)
        arrays = [array_region(*each) for each in launch.arrays(values)]
        layout = packer(self.parameters)
        fields = list(layout.unpack(packed))
        slots = [n for n, each in enumerate(self.parameters) if each.is_pointer and fields[n]]
        if len(arrays) > len(slots):
            # Some are reached by an address in a table, so none can move.
            self._execute(launch, packed, arrays)
            return
        with set_apart(arrays) as copies:
            for slot, copy in zip(slots, copies, strict=True):
                fields[slot] = copy.start + copy.origin
            self._execute(launch, layout.pack(*fields), copies)

    def _execute(self, launch: Launch, packed: bytes, arrays: list[Region]) -> None:
        regions = arrays + self.module.regions()
        dynamic = runtime.dynamic_shared_address(), launch.geometry.shared
        regions.append(Region(self._dynamic_name, *dynamic, Space.SHARED, True))
        recorder = profile.current.recorder
        limits = recorder.limits() if recorder else None
        outcome = runtime.execute(self.module, launch.geometry, packed, regions, limits)
        if outcome.timed_out or outcome.report.problem:
            raise Diagnosis(launch, self.module, regions, outcome).error()
        if recorder:
            recorder.add(launch, self.module, regions, outcome)


class EmulatorBackend(Backend):
    name = "emulator"
    language = "cuda"
    # Few, so that grids sized by the device stay quick and their stride loops go round.
    multiprocessors = 8
    max_shared_bytes = 227 * 1024

    def build(self, unit: Unit) -> Program:
        runtime.library()
        return EmulatedProgram(unit)


def open_backend() -> Backend:
    build.check_compiler()
    return EmulatorBackend()
