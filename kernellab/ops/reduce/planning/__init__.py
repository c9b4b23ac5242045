"""Plans a reduction. The choices are made in C++, so that a new shape costs microseconds."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.backends.base import Array, Backend, Stream
from kernellab.backends.launch import MAX_CPU_THREADS
from kernellab.backends.layout import Layout
from kernellab.ops.dispatch import Config, Plan
from kernellab.ops.native.planner import NativePlanner
from kernellab.ops.reduce.rules import Options, accumulator_dtype, reduced_mask

_GPU_CHOICES: dict[str, Sequence[int]] = {
    "block": (32, 64, 128, 256, 512, 1024),
    "unroll": (1, 2, 4, 8, 16),
    "vector": (1, 2, 4, 8, 16),
    "lanes": tuple(1 << bits for bits in range(11)),
    "splits": range(1, 65536),
    "staged": (0, 1),
}
_CPU_CHOICES: dict[str, Sequence[int]] = {
    "threads": range(1, MAX_CPU_THREADS + 1),
    "tile": tuple(1 << bits for bits in range(4, 13)),
}
_PLANNERS = {
    "cuda": NativePlanner(Path(__file__).with_name("gpu.cpp"), _GPU_CHOICES),
    "cpp": NativePlanner(Path(__file__).with_name("cpu.cpp"), _CPU_CHOICES),
}


def plan(
    backend: Backend, out: Layout, inputs: Sequence[Layout], options: Options, config: Config
) -> Plan:
    accumulator, name = accumulator_dtype(out.dtype), options.name
    dims = reduced_mask(options, len(inputs[0].shape))
    reduction = (dims, name == "mean", name == "prod", accumulator)
    ((launch, needs),) = _PLANNERS[backend.language].launches(
        backend, out, inputs, reduction, config
    )
    partial_count, counter_count = needs
    if not partial_count:
        return Plan(launch)
    make_partials = backend.maker(Layout((partial_count,), (1,), accumulator))

    def run(stream: Stream, out: Array, x: Array) -> None:
        counters = (backend.counters(counter_count, stream),) if counter_count else ()
        launch(stream, out, x, make_partials(stream), *counters)

    return Plan(run)
