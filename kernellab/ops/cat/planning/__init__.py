"""Plans `cat`. The choices are made in C++, since they look at each of thousands of inputs."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.backends.base import Array, Backend, Stream
from kernellab.backends.launch import MAX_CPU_THREADS
from kernellab.backends.layout import Layout
from kernellab.ops.dispatch import Config, Plan
from kernellab.ops.native.planner import NativePlanner

_GPU_CHOICES = {
    "block": (32, 64, 128, 256, 512, 1024),
    "unroll": (1, 2, 4, 8),
    "staged": (0, 1),
    "tile": (1024, 2048, 4096, 8192, 16384, 32768, 65536),
    "team": tuple(1 << bits for bits in range(11)),
    "index_bits": (32, 64),
}
_CPU_CHOICES: dict[str, Sequence[int]] = {
    "threads": range(1, MAX_CPU_THREADS + 1),
    "tile": tuple(1 << bits for bits in range(8, 21)),
}
_PLANNERS = {
    "cuda": NativePlanner(Path(__file__).with_name("gpu.cpp"), _GPU_CHOICES),
    "cpp": NativePlanner(Path(__file__).with_name("cpu.cpp"), _CPU_CHOICES),
}


def plan(backend: Backend, out: Layout, inputs: Sequence[Layout], dim: int, config: Config) -> Plan:
    steps = _PLANNERS[backend.language].launches(backend, out, inputs, dim, config)
    launch, positions = steps[0]
    if positions is None:  # One launch takes every input.
        return Plan(launch)

    def run(stream: Stream, out: Array, *arrays: Array) -> None:
        for launch, positions in steps:
            launch(stream, out, *map(arrays.__getitem__, positions))

    return Plan(run)
