"""Which machines a command runs on. Asked in a worker, so that the caller opens no GPU."""

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kernellab.backends import native, nvrtc
from kernellab.backends.cpu.threads import get_num_threads
from kernellab.backends.cuda import driver
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.occupancy import ARCHITECTURES, canonical_architecture
from kernellab.backends.registry import canonical_name, get_backend
from kernellab.errors import UnavailableError
from kernellab.harness.records import Machine

MULTIPROCESSORS = 132
"""A GPU that is only compiled for or modelled has as many as an H100."""


@dataclass(frozen=True)
class Wanted:
    named: Sequence[str] = ()
    """Back ends that must work."""
    defaults: Sequence[str] = ()
    """Tried if none is named. "nvrtc" compiles for an H100, unless there is a GPU."""
    architectures: Sequence[str] = ()
    """GPUs to compile for."""
    is_timed: bool = False
    """Only the first back end that works is taken."""

    @classmethod
    def for_timing(cls, backend: str | None) -> Self:
        """The named back end, else the GPU if there is one, else the CPU."""
        return cls([backend] if backend else (), ("cuda", "cpu"), is_timed=True)


def choose_machines(wanted: Wanted) -> tuple[list[Machine], list[str]]:
    """The machines, and a note on each default that does not work here."""
    found: dict[str, Machine] = {}
    notes = []
    for name in dict.fromkeys(map(canonical_name, wanted.named)) or wanted.defaults:
        is_needless = name == "nvrtc" and ("cuda" in found or wanted.architectures)
        if is_needless or (wanted.is_timed and found):
            continue
        try:
            found[name] = _compiler("sm_90") if name == "nvrtc" else probe(name)
        except (UnavailableError, ValueError) as error:
            if wanted.named:
                raise UnavailableError(f"the {name} back end does not work here: {error}") from None
            notes.append(f"Skipped {name}: {error}.")
    try:
        architectures = dict.fromkeys(map(canonical_architecture, wanted.architectures))
    except ValueError as error:
        raise UnavailableError(str(error)) from None
    if machines := [*found.values(), *map(_compiler, architectures)]:
        return machines, notes
    raise UnavailableError("\n".join(["no back end works here", *notes]))


def probe(name: str) -> Machine:
    """A back end or "nvrtc", described. UnavailableError says what would make it work."""
    if name == "nvrtc":
        return Machine(name, "", "NVRTC {}.{}".format(*nvrtc.version()))
    backend = get_backend(name)
    if not isinstance(backend, CudaBackend):
        model = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text())
        processor = model[1].strip() if model else platform.machine()
        threads = get_num_threads() if name == "cpu" else 0
        return Machine(name, processor, native.compiler_version(), platform.machine(), "", threads)
    return replace(
        probe("nvrtc"),
        backend=name,
        device=backend.device.name,
        architecture=backend.architecture,
        driver="CUDA {}.{}".format(*driver.driver_version()),
        multiprocessors=backend.multiprocessors,
        max_shared_bytes=backend.max_shared_bytes,
    )


def _compiler(architecture: str) -> Machine:
    compiler, model, known = probe("nvrtc"), architecture.rstrip("af"), nvrtc.architectures()
    if model not in known:
        raise UnavailableError(
            f"{compiler.compiler} compiles for {known[0]} to {known[-1]}, and not for {model}"
        )
    return replace(
        compiler,
        architecture=architecture,
        multiprocessors=MULTIPROCESSORS,
        max_shared_bytes=ARCHITECTURES[model].max_shared_bytes,
    )
