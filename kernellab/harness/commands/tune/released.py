"""How kernellab's own objects enter a digest: as they did in 0.1.0, wherever they live now.

A user's lab that names them has not changed when kernellab has, so it keeps its stored winners.
"""

import kernellab
from kernellab.harness.lab import Lab, Variant
from kernellab.harness.lab.random_arrays import TiledArray

_OPERATORS_DIGEST = "072b145d119a44dbfcba644269774d6a"
"""The operators' digest in 0.1.0. A public operator is a library call, whose results stay."""
_NAMES = {
    "api": "bench explain tune verify",
    "backends.cpu.threads": "get_num_threads set_num_threads",
    "backends.cuda.array": "DeviceArray",
    "backends.cuda.backend": "empty_cache",
    "backends.kernel": "Kernel",
    "backends.session": "constant scratch",
    "errors": "KernelLabError",
    "harness.lab": "Lab Variant",
    "harness.random_arrays": "TiledArray random_array",
    "harness.tuning.lookup": "tuned_config",
    "ops.cat": "cat",
    "ops.interpolate": "interpolate interpolate_backward interpolation_table",
    "ops.randperm": "randperm",
    "ops.reduce": "mean prod sum",
    "report.results": "CheckError",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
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
