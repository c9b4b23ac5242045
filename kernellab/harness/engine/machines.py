"""What a back end is on this machine. Asked in a worker, so that the caller opens no GPU."""

import platform
import re
from pathlib import Path

from kernellab.backends import native, nvrtc
from kernellab.backends.cpu.threads import get_num_threads
from kernellab.backends.cuda import driver
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.registry import get_backend
from kernellab.errors import UnavailableError
from kernellab.harness.records import Machine


def probe(name: str) -> Machine | str:
    """A back end, or "nvrtc", described; or why it does not work here and what would fix that."""
    try:
        if name == "nvrtc":
            return Machine(name, "", _nvrtc_version())
        backend = get_backend(name)
        if not isinstance(backend, CudaBackend):
            threads = get_num_threads() if name == "cpu" else 0
            compiler = native.compiler_version()
            return Machine(name, _processor(), compiler, platform.machine(), threads=threads)
    except (UnavailableError, ValueError) as error:
        return str(error)
    return Machine(
        name,
        backend.device.name,
        _nvrtc_version(),
        backend.device.architecture,
        "CUDA {}.{}".format(*driver.driver_version()),
        0,
        backend.multiprocessors,
        backend.max_shared_bytes,
    )


def _nvrtc_version() -> str:
    return "NVRTC {}.{}".format(*nvrtc.version())


def _processor() -> str:
    model = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text())
    return model[1].strip() if model else platform.machine()
