"""A CUDA kernel lab: write a kernel, prove it right, see why it is slow, make it fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernellab.api import bench, explain, tune, verify
    from kernellab.backends.cpu.threads import get_num_threads, set_num_threads
    from kernellab.backends.cuda.array import DeviceArray
    from kernellab.backends.cuda.backend import empty_cache
    from kernellab.backends.kernel import Kernel
    from kernellab.backends.session import constant, multiprocessors, scratch
    from kernellab.backends.tensor_map import TensorMap
    from kernellab.errors import KernelLabError
    from kernellab.harness.commands.tune.lookup import tuned_config
    from kernellab.harness.lab import Lab
    from kernellab.harness.lab.random_arrays import random_array
    from kernellab.ops.cat import cat
    from kernellab.ops.interpolate import interpolate, interpolate_backward, interpolation_table
    from kernellab.ops.randperm import randperm
    from kernellab.ops.reduce import mean, prod, sum
    from kernellab.report.results import CheckError

__version__ = "0.2.0"

__all__ = [
    "CheckError",
    "DeviceArray",
    "Kernel",
    "KernelLabError",
    "Lab",
    "TensorMap",
    "bench",
    "cat",
    "constant",
    "empty_cache",
    "explain",
    "get_num_threads",
    "interpolate",
    "interpolate_backward",
    "interpolation_table",
    "mean",
    "multiprocessors",
    "prod",
    "random_array",
    "randperm",
    "scratch",
    "set_num_threads",
    "sum",
    "tune",
    "tuned_config",
    "verify",
]

# Names load on first use, so that `kernellab --help` does not wait for NumPy.
_HOMES = {
    "CheckError": "report.results",
    "DeviceArray": "backends.cuda.array",
    "Kernel": "backends.kernel",
    "KernelLabError": "errors",
    "Lab": "harness.lab",
    "TensorMap": "backends.tensor_map",
    "cat": "ops.cat",
    "bench": "api",
    "constant": "backends.session",
    "empty_cache": "backends.cuda.backend",
    "explain": "api",
    "get_num_threads": "backends.cpu.threads",
    "interpolate": "ops.interpolate",
    "interpolate_backward": "ops.interpolate",
    "interpolation_table": "ops.interpolate",
    "mean": "ops.reduce",
    "multiprocessors": "backends.session",
    "prod": "ops.reduce",
    "random_array": "harness.lab.random_arrays",
    "randperm": "ops.randperm",
    "scratch": "backends.session",
    "set_num_threads": "backends.cpu.threads",
    "sum": "ops.reduce",
    "tune": "api",
    "tuned_config": "harness.commands.tune.lookup",
    "verify": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kernellab' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"kernellab.{_HOMES[name]}"), name)
    return value


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext kernellab` calls."""
    import_module("kernellab.notebook").load_ipython_extension(shell)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
