"""Takes a variant through its launches to compile its kernels, and runs none of them."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from kernellab.backends.base import Array, Backend, Program, Stream, Unit
from kernellab.backends.launch import Launch
from kernellab.backends.layout import WIDEST_ACCESS_BYTES, Layout
from kernellab.backends.nvrtc import CompileOnlyBackend, IdleProgram
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.errors import CompileError, DeviceLimitError, KernelFaultError
from kernellab.harness.lab import Config, Variant
from kernellab.harness.lab.mistakes import describe
from kernellab.harness.measure.buffers import layout_of
from kernellab.harness.measure.jobs import Candidate, Job
from kernellab.harness.measure.launches import summarise
from kernellab.harness.measure.loaded_case import failure
from kernellab.harness.measure.mapped import mapping_large_arrays
from kernellab.harness.measure.memory import HostMemory
from kernellab.harness.measure.nesting import map_arrays
from kernellab.harness.process.guards import silenced, timeout
from kernellab.harness.records import NOT_APPLICABLE, Machine, Outcome, Status, Trial

_MAX_COPIED_ELEMENTS = 4096


class _Untouched(Backend):
    """Inside `mapping_large_arrays` new memory is zeros, and costs nothing until it is written."""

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
    case, backend = job.judge().case, dry_backend(job.machine)
    if (variant := candidate.variant_for(case)) is None:
        return NOT_APPLICABLE
    given = (*case.outputs, *case.inputs)
    with mapping_large_arrays(), silenced():
        arguments = map_arrays(partial(_stand_in, HostMemory(backend)), given)
        return Trial(dry_call(variant, candidate.config, arguments, backend, job.timeout_s))


def dry_call(
    variant: Variant, config: Config, arguments: Sequence[Any], backend: Backend, timeout_s: float
) -> Outcome:
    """A call whose launches do not all run, and whose results mean nothing."""
    launches: list[Launch] = []
    try:
        with activate(Session(backend, launches)), timeout(timeout_s), np.errstate(all="ignore"):
            variant.function(*arguments, **config)
    except (CompileError, DeviceLimitError, KernelFaultError) as error:
        return failure(error, variant.function)
    except (Exception, SystemExit) as error:
        # It may only have read a result that no kernel wrote.
        return Outcome(Status.SKIPPED, describe(error, variant.function))
    return Outcome(Status.COMPILED, launches=summarise(launches))


@cache
def dry_backend(machine: Machine) -> Backend:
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
