"""The Python face of arrays.cpp."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.backends.dtypes import BFLOAT16, SUPPORTED, DType
from kernellab.backends.layout import Layout
from kernellab.backends.session import current
from kernellab.ops.native import function

HOST = -1
"""In place of a GPU's ordinal."""

_SOURCE = Path(__file__).with_name("arrays.cpp")
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}
_DLPACK_BFLOAT_KIND = 4


class _ExchangeApis(dict[type, object]):
    """By type, the capsule of DLPack's C interface. A subclass of Tensor may hold no memory."""

    def __missing__(self, kind: type) -> object:
        torch = sys.modules.get("torch")
        is_plain = torch is not None and kind in (torch.Tensor, torch.nn.Parameter)
        self[kind] = getattr(kind, "__dlpack_c_exchange_api__", None) if is_plain else None
        return self[kind]


class _Reader:
    describe: Callable[[Sequence[Any], Any], tuple[bytes, int, int] | None]
    """`describe(inputs, out or None)` gives their layouts as one key, their device, and its stream.

    It gives None unless all are NumPy arrays, or all tensors on one GPU, that kernels can take as
    they are, and `out` is writeable and clear of every input's span.
    """
    layouts: Callable[[bytes], list[Layout]]
    """The layouts in a key from `describe`, with that of `out` last."""
    with_addresses: Callable[[bytes, tuple[Any, ...]], bytes]
    """A copy of a kernel's parameters that starts with the addresses of these arrays."""
    as_function: Callable[[Any], Callable[..., None]]
    """A planner's step on a GPU, as a function of the stream and the arrays."""
    repeat: Callable[..., Any]
    """What `dispatch.tensor_function` makes its function of."""

    def __getattr__(self, name: str) -> Any:
        """Builds the library when one of its functions is first wanted."""
        if name not in _Reader.__annotations__:
            raise AttributeError(name)
        codes = {dtype: _type_code(dtype) for dtype in SUPPORTED}
        dtypes = {code: dtype for dtype, code in codes.items()}
        set_up = function(_SOURCE, "set_up")
        set_up(np.ndarray, _ExchangeApis(), codes, dtypes, Layout, tuple, current, _launch)
        vars(self).update({name: function(_SOURCE, name) for name in _Reader.__annotations__})
        return vars(self)[name]


def _launch(step: Any, arguments: tuple[Any, ...]) -> None:
    """What launch.hpp calls when a launch needs more than the driver."""
    step[0].launch_of(step)(*arguments)


def _type_code(dtype: DType) -> int:
    kind = _DLPACK_BFLOAT_KIND if dtype == BFLOAT16 else _DLPACK_KINDS[dtype.kind]
    return kind << 8 | 8 * dtype.itemsize


reader = _Reader()
