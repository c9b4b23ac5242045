"""How kernellab's own objects enter a digest: as they did in 0.1.0, wherever they live now.

A user's lab that names them has not changed when kernellab has, so it keeps its stored winners.
"""

import kernellab
from kernellab.harness.lab import Lab, Variant
from kernellab.harness.lab.random_arrays import TiledArray

_OPERATORS_DIGEST = "072b145d119a44dbfcba644269774d6a"
"""Of the operators' sources in 0.1.0. A public operator is a library call, whose results stay."""
_MODULES = {
    "CheckError": "report.results",
    "DeviceArray": "backends.cuda.array",
    "Kernel": "backends.kernel",
    "KernelLabError": "errors",
    "Lab": "harness.lab",
    "TiledArray": "harness.random_arrays",
    "Variant": "harness.lab",
    "bench": "api",
    "cat": "ops.cat",
    "constant": "backends.session",
    "empty_cache": "backends.cuda.backend",
    "explain": "api",
    "get_num_threads": "backends.cpu.threads",
    "interpolate": "ops.interpolate",
    "interpolate_backward": "ops.interpolate",
    "interpolation_table": "ops.interpolate",
    "mean": "ops.reduce",
    "prod": "ops.reduce",
    "random_array": "harness.random_arrays",
    "randperm": "ops.randperm",
    "scratch": "backends.session",
    "set_num_threads": "backends.cpu.threads",
    "sum": "ops.reduce",
    "tune": "api",
    "tuned_config": "harness.tuning.lookup",
    "verify": "api",
}
_FIELDS = {
    Lab: """name inputs reference checks workloads headline outputs inplace check tolerance slices
        bytes flops peers label host_timed variants""",
    Variant: "name function backend space where default applies inaccurate",
}


def released_name(value: object) -> tuple[object, ...] | None:
    """What stands for a released function or class in a digest; None for any other value."""
    name = getattr(value, "__name__", "") if callable(value) else ""
    if name not in _MODULES:
        return None
    if not (value is TiledArray or value is Variant or value is getattr(kernellab, name, None)):
        return None
    module = f"kernellab.{_MODULES[name]}"
    if isinstance(value, type):
        return module, name
    return module, name, [], module.startswith("kernellab.ops") and _OPERATORS_DIGEST


def released_state(value: object) -> dict[str, object] | None:
    """The fields that a Lab or a Variant had in 0.1.0; None for any other value."""
    fields = _FIELDS.get(type(value), "").split()
    return {name: getattr(value, name) for name in fields} or None
