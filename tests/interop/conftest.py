"""Other GPU libraries, and a way to keep a stream busy."""

import subprocess
import sys
import textwrap

import pytest

# About 50 ms: far longer than the host takes to queue what a test races against it.
STALL_CYCLES = 100_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def pycuda():
    """`pycuda.driver`, with the primary context on PyCUDA's own stack."""
    driver = pytest.importorskip("pycuda.driver")
    driver.init()
    context = driver.Device(0).retain_primary_context()
    context.push()
    yield driver
    context.pop()


@pytest.fixture
def stall(torch):
    """Holds up PyTorch's current stream, so that work not ordered after it runs too early."""
    return lambda: torch.cuda._sleep(STALL_CYCLES)


@pytest.fixture
def run_script():
    """Runs a program that must end with status 0 and say nothing on stderr."""

    def run(text):
        prelude = "import numpy as np\nimport kernellab as kl\n"
        command = [sys.executable, "-c", prelude + textwrap.dedent(text)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
