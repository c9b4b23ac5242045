"""The argument through which a kernel's tensor copies (TMA) see an array."""

import math
import operator
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kernellab.backends.base import Backend
from kernellab.backends.cuda import driver
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.dtypes import DType
from kernellab.backends.layout import Shape
from kernellab.backends.packing import Descriptor

_MAX_RANK, _MAX_BOX_SIDE, _MAX_BOX_BYTES, _ALIGNMENT_BYTES = 5, 256, 227 * 1024, 16
_SWIZZLES = (0, 32, 64, 128)
# In the order of CUtensorMapDataType. Any other dtype is copied as unsigned integers.
_DATA_TYPES = (
    *("uint8", "uint16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64", "bfloat16"),
)
# `TensorMap` in the interpreter's bulk_copies.cpp.
_EMULATED = struct.Struct("=Q8s5Q5Q5H3B19x")


@dataclass(frozen=True)
class TensorMap(Descriptor):
    """An argument for a `const __grid_constant__ CUtensorMap` parameter.

    `box` is the shape of one copy, in the order of the array's axes; the kernel gives coordinates
    in the opposite order. `swizzle` is 0, 32, 64 or 128 bytes. Past the array's edge, a load gives
    zeros, and a store writes nothing but the rest of the 16 bytes in which a row ends.
    """

    box: Shape
    swizzle: int = 0

    def __post_init__(self) -> None:
        sides = self.box if isinstance(self.box, tuple | list) else (self.box,)
        try:
            object.__setattr__(self, "box", tuple(map(operator.index, sides)))
        except TypeError:
            raise TypeError(f"a tensor map's box takes whole numbers, not {self.box!r}") from None
        if not all(1 <= side <= _MAX_BOX_SIDE for side in self.box):
            raise ValueError(f"a box's sides are from 1 to {_MAX_BOX_SIDE}, but got {self.box}")
        if self.swizzle not in _SWIZZLES:
            raise ValueError(f"swizzle is 0, 32, 64 or 128 bytes, not {self.swizzle!r}")

    def encode(self, array: Any, backend: Backend) -> bytes:
        if backend.describe(array) is None:
            raise TypeError(f"a tensor map is made from an array, not {type(array).__name__}")
        view = backend.address(array), array.dtype, array.shape, array.strides
        return _encode(*view, self.box, self.swizzle, backend)


@lru_cache(maxsize=256)
def _encode(
    address: int,
    dtype: DType,
    shape: Shape,
    strides: Shape,
    box: Shape,
    swizzle: int,
    backend: Backend,
) -> bytes:
    # The stride of an axis of length 1 is arbitrary.
    steps = [step if size > 1 else 0 for size, step in zip(shape, strides, strict=True)]
    _check_array(address, dtype, shape, steps)
    _check_box(dtype, shape, box, swizzle)
    name = dtype.name if dtype.name in _DATA_TYPES else f"uint{8 * dtype.itemsize}"
    code, axes = _DATA_TYPES.index(name), (shape[::-1], [dtype.itemsize, *steps[-2::-1]], box[::-1])
    if isinstance(backend, CudaBackend):
        with backend.device:
            return driver.encode_tensor_map(address, code, *axes, _SWIZZLES.index(swizzle))
    padded = (value for axis in axes for value in (*axis, *[1] * (_MAX_RANK - len(shape))))
    return _EMULATED.pack(address, b"kl tiled", *padded, len(shape), code, swizzle)


def _check_array(address: int, dtype: DType, shape: Shape, steps: list[int]) -> None:
    if not 1 <= len(shape) <= _MAX_RANK or 0 in shape:
        raise ValueError(f"a tensor map needs 1 to {_MAX_RANK} axes, none empty, but got {shape}")
    if dtype.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"a tensor map's elements have 1, 2, 4 or 8 bytes, unlike {dtype}")
    if shape[-1] > 1 and steps[-1] != dtype.itemsize:
        raise ValueError("a tensor map's last axis must be contiguous: transpose or copy the array")
    if address % _ALIGNMENT_BYTES:
        raise ValueError(
            f"a tensor map's array must start at a multiple of {_ALIGNMENT_BYTES} bytes"
        )
    for axis, step in enumerate(steps[:-1]):
        if step < 0 or step % _ALIGNMENT_BYTES:
            raise ValueError(
                f"a tensor map's strides must be positive multiples of {_ALIGNMENT_BYTES} bytes, "
                f"but axis {axis} of {shape} has {step}: pad the rows"
            )


def _check_box(dtype: DType, shape: Shape, box: Shape, swizzle: int) -> None:
    if len(box) != len(shape):
        raise ValueError(f"the box {box} needs a side for each axis of the array, {shape}")
    row_bytes = box[-1] * dtype.itemsize
    if row_bytes % _ALIGNMENT_BYTES or 0 < swizzle < row_bytes:
        most = f", and at most the swizzle's {swizzle}" if swizzle else ""
        raise ValueError(
            f"a row of the box {box} has {row_bytes} bytes; "
            f"it must have a multiple of {_ALIGNMENT_BYTES}{most}"
        )
    if math.prod(box) * dtype.itemsize > _MAX_BOX_BYTES:
        raise ValueError(f"the box {box} of {dtype} is larger than a block's shared memory")
