"""Runs a kernel with known counts and two planted bugs, to show that the emulator works here."""

import numpy as np

from kernellab.backends import native
from kernellab.backends.emulator.findings import FindingError
from kernellab.backends.emulator.profile import profiling
from kernellab.backends.kernel import Kernel
from kernellab.backends.registry import get_backend
from kernellab.errors import UnavailableError

# Space, operation, requests, sectors and bank conflicts.
_KNOWN_COUNTS = {
    ("global", "read", 1, 16, 0),
    ("shared", "write", 1, 0, 31),
    ("shared", "read", 1, 0, 31),
    ("global", "write", 1, 4, 0),
}


def self_test() -> None:
    """Raises UnavailableError if the emulator's verdicts cannot be trusted on this machine."""
    backend, kernel = get_backend("emulator"), Kernel("selftest.cu", "probe<32>")
    out, x = (backend.constant(np.ones(count, np.float32)) for count in (32, 128))

    def finding(x: np.ndarray, *, synchronise: bool) -> str | None:
        try:
            kernel.launch(out, x, synchronise, grid=1, block=32, backend="emulator")
        except FindingError as error:
            return error.finding.kind
        return None

    with profiling() as launches:
        is_clean = finding(x, synchronise=True) is None
    sites = [site for launch in launches for site in launch.sites]
    counts = {(s.space, s.operation, s.requests, s.sectors, s.conflicts) for s in sites}
    checks = {
        "run a correct kernel": is_clean and (out == 4).all(),
        "count its accesses": counts == _KNOWN_COUNTS,
        "name their lines": all("threadIdx.x" in site.line.text for site in sites),
        "find a missing barrier": finding(x, synchronise=False) == "race",
        "find a read out of bounds": finding(x[:-1], synchronise=True) == "out of bounds",
    }
    if failed := [name for name, held in checks.items() if not held]:
        raise UnavailableError(
            f"with {native.compiler_version()} the emulator does not {' or '.join(failed)}. "
            "Name another g++ in CXX"
        )
