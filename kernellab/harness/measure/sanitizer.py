"""Checks under NVIDIA's compute-sanitizer, which wraps the worker and logs to its folder."""

import os
import shutil
import tempfile
from pathlib import Path

from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.registry import get_backend
from kernellab.errors import UnavailableError
from kernellab.harness.lab import Config, Variant
from kernellab.harness.measure.jobs import Job
from kernellab.harness.process.guards import retire
from kernellab.harness.process.worker import Wrapper
from kernellab.harness.records import Outcome, Status

# initcheck is of no use here, since poison counts as a write.
TOOLS = ("memcheck", "racecheck", "synccheck")

_FLAGS = """--show-backtrace no --report-api-errors no --target-processes application-only
    --launch-timeout 0 --print-limit 4"""
_LOG = "sanitizer.log"
_MARGIN = "========="
_MAX_LINES = 8


def find_program() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


def wrapper(tool: str) -> Wrapper:
    """The command that a worker runs under, given its folder."""
    if (tool := tool.strip().lower()) not in TOOLS:
        raise ValueError(f"unknown sanitizer tool {tool!r}; choose from {', '.join(TOOLS)}")
    program = find_program()
    if program is None:
        raise UnavailableError("compute-sanitizer is missing: put the CUDA toolkit's bin on PATH")
    command = [program, "--tool", tool, *_FLAGS.split()]
    return lambda folder: [*command, "--log-file", os.path.join(folder, _LOG)]


def check(job: Job, variant: Variant, config: Config) -> Outcome:
    """In a wrapped worker: an ordinary check, unless the sanitizer has something to say."""
    backend = get_backend("cuda")
    assert isinstance(backend, CudaBackend)
    backend.pool.is_exact = True
    outcome = job.load(job.judge(), guard_bytes=0).check(variant, config)
    log = Path(tempfile.gettempdir(), _LOG).read_text(errors="replace")
    lines = [line.removeprefix(_MARGIN).strip() for line in log.splitlines()]
    findings = "\n".join(line for line in lines if line != "COMPUTE-SANITIZER").strip()
    if not findings:
        return outcome
    retire()  # The next case starts with an empty log.
    first = findings.partition("\n\n")[0].splitlines()[:_MAX_LINES]
    return Outcome(Status.CRASHED, "\n".join(first), launches=outcome.launches)
