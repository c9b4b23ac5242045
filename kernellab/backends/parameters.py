"""A kernel's parameters, and Python values checked and packed to match them."""

from __future__ import annotations

import ctypes
import math
import numbers
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernellab.backends.dtypes import BFLOAT16, DType
from kernellab.errors import DeviceLimitError


@dataclass(frozen=True)
class Parameter:
    """The type of a kernel's parameter or variable, or of a field or element in one."""

    name: str
    dtype: DType | None
    """Of the value, or of what a pointer points to. None for structs and untyped memory."""
    is_pointer: bool
    is_const: bool
    size: int
    alignment: int
    fields: tuple[tuple[int, Parameter], ...] = ()
    """Of a struct, each after its offset. A bit-field has no size."""
    element: Parameter | None = None
    """Of an array that is held by value."""

    @property
    def code(self) -> str:
        """How the `struct` module packs what `convert` gives."""
        if self.is_pointer:
            return "Q"
        if self.dtype is None or self.dtype.kind not in "biu":
            return f"{self.size}s"
        code = {1: "b", 2: "h", 4: "i", 8: "q"}[self.size]
        return code if self.dtype.kind == "i" else code.upper()

    @property
    def is_struct(self) -> bool:
        return self.dtype is None and self.element is None and not self.is_pointer

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size // self.element.size, *self.element.shape) if self.element else ()

    @property
    def innermost(self) -> Parameter:
        return self.element.innermost if self.element else self

    def given(self, value: Any) -> Parameter:
        """The type as which `value` is packed."""
        return self

    def check_array(self, dtype: DType, writeable: bool) -> None:
        if self.element is not None:
            held = self.innermost
            if held.is_pointer:
                raise TypeError(f"{self.name} holds pointers: pass a list of arrays")
            if held.dtype is not None and dtype != held.dtype:
                raise TypeError(f"{self.name} holds {held.dtype}, but the array holds {dtype}")
            return
        if not self.is_pointer:
            raise TypeError(f"{self.name} is passed by value, but got an array")
        if self.dtype is not None and dtype != self.dtype:
            raise TypeError(f"{self.name} points to {self.dtype}, but the array holds {dtype}")
        if not writeable and not self.is_const:
            raise ValueError(f"{self.name} is not a pointer to const, but the array is read-only")

    def check_contents(self, array: Any) -> None:
        """Refuses an array whose elements would not land at their own indices in this one."""
        rows = self.shape[1:]
        has_other_rows = array.ndim > 1 and rows and array.shape[1 : len(rows) + 1] != rows
        if array.nbytes > self.size or has_other_rows:
            raise ValueError(f"{self.name} has shape {self.shape}, but got {array.shape}")

    def convert(self, value: Any) -> int | bytes:
        """Anything but an array, as `packer` takes it."""
        if self.is_pointer:
            if value is not None:
                raise TypeError(f"{self.name} is a pointer: pass an array or None, not {value!r}")
            return 0
        if self.dtype is None:
            return self._convert_struct(value)
        if self.dtype.kind in "biu":
            return self._convert_integer(value, self.dtype)
        if not isinstance(value, numbers.Real) and getattr(value, "dtype", None) != BFLOAT16:
            raise TypeError(f"{self.name} is a {self.dtype}, but got {value!r}")
        try:
            with np.errstate(over="ignore"):
                converted = np.float64(value).astype(self.dtype)
        except OverflowError:  # An int past the range of a double.
            raise self._cannot_hold(value) from None
        if math.isfinite(value) and not math.isfinite(converted):
            raise self._cannot_hold(value)
        return bytes(converted.tobytes())

    def _convert_integer(self, value: Any, dtype: DType) -> int:
        if not isinstance(value, numbers.Integral | np.bool_):
            raise TypeError(f"{self.name} is an integer ({dtype}), but got {value!r}")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not low <= int(value) <= high:
            raise self._cannot_hold(value)
        return int(value)

    def _cannot_hold(self, value: Any) -> ValueError:
        return DeviceLimitError(f"{self.name} has type {self.dtype}, which cannot hold {value}")

    def _convert_struct(self, value: Any) -> bytes:
        if not isinstance(value, bytes | np.void | ctypes.Structure | ctypes.Array):
            wanted = (
                "an array: pass a list, a NumPy array"
                if self.element
                else "a struct: pass a dict of its fields, a ctypes.Structure, a NumPy record"
            )
            raise TypeError(f"{self.name} is {wanted} or bytes, not {type(value).__name__}")
        raw = value.tobytes() if isinstance(value, np.void) else bytes(value)
        if len(raw) != self.size:
            raise TypeError(f"{self.name} is a struct of {self.size} bytes, but got {len(raw)}")
        return raw


@dataclass(frozen=True)
class Untyped(Parameter):
    """PTX gives a parameter's size, and leaves it to the argument to say what it is."""

    may_be_float: bool = False

    def given(self, value: Any) -> Parameter:
        if isinstance(value, np.generic) and value.itemsize == self.size:
            dtype = value.dtype
        elif isinstance(value, numbers.Integral | np.bool_):
            dtype = np.dtype(f"{'i' if value < 0 else 'u'}{self.size}")
        elif isinstance(value, numbers.Real):
            dtype = np.dtype(f"{'f' if self.may_be_float and self.size > 1 else 'i'}{self.size}")
        else:
            return self
        return Parameter(self.name, dtype, False, False, self.size, self.alignment)

    def check_array(self, dtype: DType, writeable: bool) -> None:
        super().check_array(dtype, writeable=True)


def packer(parameters: Sequence[Parameter]) -> struct.Struct:
    """Lays values out as a kernel's parameter buffer holds them."""
    return struct.Struct(layout_format(zip(offsets(parameters), parameters, strict=True)))


def offsets(parameters: Sequence[Parameter]) -> list[int]:
    """Where each parameter starts in the buffer."""
    starts, end = [], 0
    for parameter in parameters:
        starts.append(end + -end % parameter.alignment)
        end = starts[-1] + parameter.size
    return starts


def layout_format(placed: Iterable[tuple[int, Parameter]], size: int = 0) -> str:
    """The `struct` format of values at rising offsets, padded with zeros to at least `size`."""
    codes, end = "=", 0
    for offset, parameter in placed:
        codes += f"{offset - end}x{parameter.code}"
        end = offset + parameter.size
    return f"{codes}{max(size - end, 0)}x"
