"""Plans a resize on the GPU. C++ makes the choices, so that a new shape costs microseconds."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.backends.base import Backend
from kernellab.backends.layout import Layout, is_channels_last
from kernellab.ops.dispatch import Config, Plan
from kernellab.ops.interpolate.rules import FILTERS, Options
from kernellab.ops.native.planner import NativePlanner

_CHOICES: dict[str, Sequence[int]] = {
    "block": (32, 64, 128, 256),
    "rows": (1, 2, 4, 8),
    "load_bytes": (2, 4, 8, 16),
    "store_bytes": (2, 4, 8, 16),
    "loads": range(1, 9),
    "bands": range(1, 17),
    "tiles": range(1, 17),
    "staged": (0, 1),
    "buffered": (0, 1),
    "flat": (0, 1),
    "index_bits": (32, 64),
}
_PLANNER = NativePlanner(Path(__file__).with_name("plan.cpp"), _CHOICES)


def plan(
    backend: Backend, out: Layout, inputs: Sequence[Layout], options: Options, config: Config
) -> Plan:
    kind, scales = options.sampling(len(out.shape) - 2)
    request = (
        FILTERS.index(kind),
        bool(options.align_corners),
        bool(options.antialias),
        options.input_shape is not None,
        is_channels_last(inputs[0]),
        scales,
    )
    ((launch, _),) = _PLANNER.launches(backend, out, inputs, request, config)
    return Plan(launch)
