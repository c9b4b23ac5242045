"""Plans `randperm`: one launch, which takes the output and the seed with each call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernellab.backends.base import Backend
from kernellab.backends.dtypes import FLOATS
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.launch import MAX_CPU_THREADS, OPEN
from kernellab.backends.layout import Layout
from kernellab.ops.dispatch import Config, Plan, settings
from kernellab.ops.randperm.rules import MAX_RANKED, Network, Options, network

_GPU_KERNEL = Kernel("randperm.cu", "randperm")
_CPU_KERNEL = Kernel("randperm.cpp", "randperm")

_GPU_CHOICES = {"block": (32, 64, 128, 256, 512, 1024), "items": (1, 2, 4, 8)}
_FULL_MULTIPROCESSOR = 4096
_CPU_CHOICES = {"threads": range(1, MAX_CPU_THREADS + 1)}


def plan_gpu(
    backend: Backend, out: Layout, _inputs: Sequence[Layout], _options: Options, config: Config
) -> Plan:
    chosen, n = settings(config, _GPU_CHOICES), out.size
    # On an H100, eight elements a thread were fastest once the GPU was full. Until then, what
    # counts is how long one thread takes.
    items = chosen.get("items", 8 if n > _FULL_MULTIPROCESSOR * backend.multiprocessors else 1)
    block = chosen.get("block", MAX_RANKED if n <= MAX_RANKED else 128)
    grid = 1 if n <= MAX_RANKED else -(-n // (block * items))
    defines = {**_types(out), "ITEMS": items}
    return Plan(
        prepare_launch(
            _GPU_KERNEL, backend, _arguments(out), grid=grid, block=block, defines=defines
        )
    )


def plan_cpu(
    backend: Backend, out: Layout, _inputs: Sequence[Layout], _options: Options, config: Config
) -> Plan:
    threads = settings(config, _CPU_CHOICES).get("threads")
    return Plan(
        prepare_launch(_CPU_KERNEL, backend, _arguments(out), threads=threads, defines=_types(out))
    )


def _arguments(out: Layout) -> tuple[Any, ...]:
    shape = network(out.size) if out.size > MAX_RANKED else Network(0, 0, 0)
    return OPEN, OPEN, out.size, out.strides[0], shape._asdict()


def _types(out: Layout) -> dict[str, Any]:
    is_half = out.dtype in FLOATS and out.dtype.itemsize == 2
    return {"ELEMENT": out.dtype, "ROUTE": np.float32 if is_half else out.dtype}
