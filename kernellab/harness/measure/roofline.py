"""The ceilings of the machine at hand: how fast it copies, and how fast it multiplies and adds."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from kernellab.backends.base import Backend
from kernellab.backends.cpu.threads import get_num_threads
from kernellab.backends.dtypes import DType, c_name
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.layout import WIDEST_ACCESS_BYTES, dense
from kernellab.harness.measure.memory import memory_of
from kernellab.harness.measure.timers import TimedCall, timer_of

_SOURCES = {"cuda": "kernels/roofline.cu", "cpp": "kernels/roofline.cpp"}
_BLOCK = 256
_CHAINS = 12
_ROUNDS = {"cuda": 4096, "cpp": 65536}


@cache
def _kernel(language: str, name: str) -> Kernel:
    return Kernel(_SOURCES[language], name)


def copies(backend: Backend, moved_bytes: int) -> list[TimedCall]:
    """Ways to read half of `moved_bytes` and write the other half. The fastest is the limit."""
    memory = memory_of(backend)
    count = max(moved_bytes // 2 // WIDEST_ACCESS_BYTES, 1)
    nbytes = count * WIDEST_ACCESS_BYTES
    target, source = memory.allocate(nbytes), memory.allocate(nbytes)
    memory.repeat(source, np.random.default_rng(0).integers(256, size=1 << 16, dtype=np.uint8))
    prepare = partial(prepare_launch, _kernel(backend.language, "kl_copy"), backend)
    calls: list[Callable[[], object]]
    if backend.language == "cuda":
        launch = prepare((target, source, count), grid=-(-count // _BLOCK), block=_BLOCK)
        calls = [partial(launch, 0), partial(memory.copy, target, source)]
    else:
        calls = [partial(prepare((target, source, nbytes)), 0)]
    for call in calls:
        call()
    return [TimedCall(call) for call in calls]


@cache
def peak_flops(backend: Backend, dtype: DType) -> float:
    """Flops per second in fused multiply-adds, each counted as two. No tensor cores."""
    name = f"kl_multiply_add<{c_name(dtype, backend.language)}, {_CHAINS}>"
    kernel, rounds = _kernel(backend.language, name), _ROUNDS[backend.language]
    is_gpu = backend.language == "cuda"
    count = backend.multiprocessors * 16 * _BLOCK if is_gpu else get_num_threads() * 128
    out = backend.zeros(dense((count,), dtype))
    if is_gpu:
        launch = prepare_launch(kernel, backend, (out, rounds), grid=count // _BLOCK, block=_BLOCK)
    else:
        launch = prepare_launch(kernel, backend, (out, rounds, count))
    timed_call = TimedCall(partial(launch, 0))
    timer_of(backend).sample({timed_call: 9}, 0)
    return 2 * count * rounds * _CHAINS / min(timed_call.samples_us) * 1e6
