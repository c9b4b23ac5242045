"""What works on this machine, found by trying it."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Literal

import numpy as np

from kernellab import __version__
from kernellab.backends import cache
from kernellab.backends.emulator.selftest import self_test
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.nvrtc import CompileOnlyBackend
from kernellab.errors import KernelLabError, UnavailableError
from kernellab.harness.engine.machines import probe
from kernellab.harness.measure import sanitizer
from kernellab.harness.process.guards import WorkerDied, timeout
from kernellab.harness.process.worker import Worker, WorkerPool

_TIMEOUT_S = 30
_OPTIONAL = {
    "torch": 'for --peers: `pip install ".[peers]"`',
    "cv2": 'for --peers on the CPU: `pip install ".[peers]"`',
    "cupy": "for --peers on a GPU: `pip install cupy-cuda13x`, or cupy-cuda12x",
    "jupyterlab": 'for the notebooks: `pip install ".[notebooks]"`',
}


@dataclass(frozen=True)
class Finding:
    part: str
    state: Literal["works", "missing", "broken"]
    detail: str

    @property
    def is_backend(self) -> bool:
        return self.part in ("cuda", "emulator", "cpu")


def examine() -> list[Finding]:
    with WorkerPool([Worker(), Worker()]) as pool:
        trying = [pool.submit(_ask, part) for part in ("cuda", "emulator", "cpu", "nvrtc")]
        tried = [future.result() for future in trying]
    python = f"{__version__}, on Python {sys.version.split()[0]}"
    return [Finding("kernellab", "works", python), *tried, *_tools()]


def _ask(worker: Worker, part: str) -> Finding:
    (finding,) = worker.map(_try, [part])
    return Finding(part, "broken", finding.cause) if isinstance(finding, WorkerDied) else finding


def _try(part: str) -> Finding:
    try:
        machine = probe(part)
    except (UnavailableError, ValueError) as error:
        return Finding(part, "missing", str(error))
    try:
        with timeout(_TIMEOUT_S):
            fault = _run_probe(part)
    except KernelLabError as error:
        return Finding(part, "broken", str(error))
    return Finding(part, "broken", fault) if fault else Finding(part, "works", machine.summary())


def _run_probe(part: str) -> str | None:
    x, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    kernel = Kernel("kernels/probe.cpp" if part == "cpu" else "kernels/probe.cu", "kl_reverse")
    if part == "nvrtc":
        defines = {"NEEDS_HEADERS": "__half"}
        prepare_launch(
            kernel, CompileOnlyBackend("sm_80"), (out, x), grid=1, block=64, defines=defines
        )
        return None
    if part == "cpu":
        kernel.launch(out, x)
    else:
        kernel.launch(out, x, grid=1, block=64, backend=part)
    if part == "emulator":
        self_test()
    return "a test kernel gave the wrong answer" if (out != x[::-1]).any() else None


def _tools() -> Iterator[Finding]:
    if program := sanitizer.find_program():
        yield Finding("sanitizer", "works", program)
    else:
        yield Finding("sanitizer", "missing", "for --sanitize: put the CUDA toolkit's bin on PATH")
    distributions = metadata.packages_distributions()
    for module, fix in _OPTIONAL.items():
        if find_spec(module) is None:
            yield Finding(module, "missing", fix)
        else:
            names = dict.fromkeys(distributions.get(module, ()))
            yield Finding(module, "works", ", ".join(f"{n} {metadata.version(n)}" for n in names))
    try:
        folder = cache.private_folder()
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"{folder} is read-only")
        yield Finding("cache", "works", str(folder))
    except OSError as error:
        yield Finding("cache", "missing", f"{error}; set XDG_CACHE_HOME to a folder of your own")
