"""Takes a variant through its launches to compile its kernels, and runs none of them."""

from functools import cache, partial
from typing import Any

import numpy as np

from kernellab.backends.base import Array, Backend, Program, Stream, Unit
from kernellab.backends.launch import Launch
from kernellab.backends.layout import WIDEST_ACCESS_BYTES, Layout
from kernellab.backends.nvrtc import CompileOnlyBackend, IdleProgram
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.errors import CompileError, DeviceLimitError
from kernellab.harness.lab.mistakes import describe
from kernellab.harness.measure.buffers import layout_of
from kernellab.harness.measure.jobs import Candidate, Job
from kernellab.harness.measure.launches import summarise
from kernellab.harness.measure.loaded_case import failure
from kernellab.harness.measure.memory import HostMemory
from kernellab.harness.measure.nesting import map_arrays
from kernellab.harness.process.worker import timeout
from kernellab.harness.records import NOT_APPLICABLE, Machine, Outcome, Status, Trial

_MAX_COPIED_ELEMENTS = 4096


class _Untouched(Backend):
    """Gigabytes that no kernel will read cost nothing until they are written."""

    def zeros(self, layout: Layout, stream: Stream = 0) -> Array:
        return self.empty(layout)


class _DryCuda(_Untouched, CompileOnlyBackend):
    pass


class _DryCpu(_Untouched):
    name = "cpu"
    language = "cpp"

    def build(self, unit: Unit) -> Program:
        return IdleProgram(unit, get_backend("cpu").program(unit).parameters)


def compile_only(job: Job, candidate: Candidate) -> Trial:
    """Fill the disk cache, and hold each launch to the limits of the job's machine."""
    case, backend = job.case(), _backend_for(job.machine)
    if (variant := candidate.variant_for(case)) is None:
        return NOT_APPLICABLE
    launches: list[Launch] = []
    arguments = map_arrays(partial(_stand_in, HostMemory(backend)), (*case.outputs, *case.inputs))
    try:
        # Stand-ins hold leftovers, so a variant's NumPy would warn of overflows that are not real.
        with (
            activate(Session(backend, launches)),
            timeout(job.timeout_s),
            np.errstate(all="ignore"),
        ):
            variant.function(*arguments, **candidate.config)
    except (CompileError, DeviceLimitError) as error:
        return Trial(failure(error, variant.function))
    except (Exception, SystemExit) as error:
        # It may only have read a result that no kernel wrote.
        return Trial(Outcome(Status.SKIPPED, describe(error, variant.function)))
    return Trial(Outcome(Status.COMPILED, launches=summarise(launches)))


@cache
def _backend_for(machine: Machine) -> Backend:
    if machine.backend == "cpu":
        return _DryCpu()
    return _DryCuda(machine.architecture, machine.multiprocessors, machine.max_shared_bytes)


def _stand_in(memory: HostMemory, array: Any) -> Array:
    """The same layout and misalignment. Only a small array, which Python might read, has values."""
    layout = layout_of(array)
    span = memory.allocate(layout.span * array.itemsize + WIDEST_ACCESS_BYTES)
    before = -layout.extent[0] * array.itemsize
    view = memory.view(span, before + (layout.misalignment - before) % WIDEST_ACCESS_BYTES, layout)
    if array.size <= _MAX_COPIED_ELEMENTS:
        view[...] = np.asarray(array)
    return view
