"""Which tensor cores a kernel uses, and how fast the GPU at hand can run them."""

import re
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from kernellab.backends import nvrtc
from kernellab.backends.base import Unit
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.layout import dense
from kernellab.harness.measure.timers import TimedCall, timer_of

_KERNEL = Kernel("kernels/tensor_cores.cu", "kl_tensor_products")
_BLOCK, _BLOCKS_PER_MULTIPROCESSOR, _ROUNDS = 256, 4, 1024
# By operand type: the type of the sums, the depth of a product, and wgmma's last operands.
_PRODUCTS = {
    "f16": ("f32", 16, "1, 1, 1, 0, 0"),
    "bf16": ("f32", 16, "1, 1, 1, 0, 0"),
    "tf32": ("f32", 8, "1, 1, 1"),
    "e4m3": ("f32", 32, "1, 1, 1"),
    "e5m2": ("f32", 32, "1, 1, 1"),
    "s8": ("s32", 32, "1"),
    "u8": ("s32", 32, "1"),
}
_PRODUCT = re.compile(r"\bmma(?:_async)?\.([\w.:]*(?:sync|cta_group)[\w.:]*)")
_TYPE = re.compile(r"(?:b?f|tf|[sub])\d+|e\dm\d")


def operand_types(ptx: str, symbol: str) -> set[str]:
    """PTX's names of the types that a kernel multiplies on tensor cores; "" for any unusual one."""
    others = rf"(?ms)\.entry\s+(?!{re.escape(symbol)}\b).*?^}}"
    return set(map(_operand_type, _PRODUCT.findall(re.sub(others, "", ptx))))


def _operand_type(qualifiers: str) -> str:
    types = [word for word in qualifiers.split(".") if _TYPE.fullmatch(word)]
    if not types or "sp" in re.split(r"[.:]", qualifiers):
        return ""
    # The sums' type comes first, and wmma does not name operands that are float16.
    return "f16" if len(types) == 2 else types[1]


def used_by(units: Iterable[Unit], backend: CudaBackend) -> set[str]:
    kernels = (nvrtc.compile_unit(unit, backend.architecture) for unit in units)
    return {name for kernel in kernels for name in operand_types(kernel.ptx, kernel.symbol)}


def defines_for(operand: str, architecture: str) -> dict[str, object] | None:
    """How to build the kernel that measures the peak; None where it would not reach it."""
    if operand not in _PRODUCTS or not re.fullmatch(r"sm_(8\d|90|12\d)", architecture):
        return None
    total, depth, scales = _PRODUCTS[operand]
    defines: dict[str, object] = {"OPERAND": operand, "SUM": total, "DEPTH": depth}
    return defines | {"SCALES": f'"{scales}"'} if architecture == "sm_90" else defines


@cache
def peak_flops(backend: CudaBackend, operand: str) -> float | None:
    """Flops per second in dense products with 32-bit sums, by the type's fastest instruction."""
    if (defines := defines_for(operand, backend.architecture)) is None:
        return None
    grid = backend.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    out = backend.zeros(dense((grid * _BLOCK,), np.dtype(np.uint32)))
    launch = prepare_launch(
        _KERNEL, backend, (out, _ROUNDS), grid=grid, block=_BLOCK, defines=defines
    )
    timed_call = TimedCall(partial(launch, 0))
    timer_of(backend).sample({timed_call: 9}, 0)
    products = grid * _BLOCK // 32 * _ROUNDS
    return 2 * 16 * 128 * _PRODUCTS[operand][1] * products / min(timed_call.samples_us) * 1e6
