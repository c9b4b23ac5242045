"""What `verify` cannot say of the resizing labs."""

import subprocess
import sys
from pathlib import Path

import kernellab as kl


def test_atomic_scatter_is_inaccurate_only_in_float16():
    """A variant that is declared inaccurate passes `verify` with any error, even a bug's."""
    result = kl.verify("nearest-backward", variant="atomic_scatter", backend="emulator")
    inaccurate = [check for check in result.checks if check.outcome.status == "inaccurate"]
    assert inaccurate
    assert all("float16" in check.case and check.outcome.error < 0.05 for check in inaccurate)


def test_the_reference_runs_none_of_the_code_that_it_judges():
    script = "import runpy, sys; runpy.run_path(sys.argv[1]); assert 'kernellab' not in sys.modules"
    file = Path(kl.__file__).parent / "ops" / "interpolate" / "reference.py"
    subprocess.run([sys.executable, "-c", script, file], check=True)
