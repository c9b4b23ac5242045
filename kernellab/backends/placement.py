"""Decides where a call runs, and brings its arrays there without copying what is there already."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernellab.backends.base import Backend
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.cuda.interop import viewer
from kernellab.backends.dtypes import BFLOAT16, as_dtype
from kernellab.backends.layout import HostArray
from kernellab.backends.registry import get_backend
from kernellab.backends.session import current

AnyArray = HostArray | DeviceArray


def as_array(value: Any) -> AnyArray:
    """A NumPy array or a DeviceArray over the memory of `value`, whichever library made it."""
    kind: type = type(value)
    if kind is np.ndarray or kind is DeviceArray:
        return value  # type: ignore[no-any-return]
    on_device = viewer(kind)(value)
    if on_device is not None:
        return on_device
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported; pass x.filled(...)")
    if hasattr(value, "resolve_neg"):
        is_lazy = value.is_neg() or value._is_zerotensor()
        return _view_host_tensor(value.detach().clone() if is_lazy else value.detach())
    return np.asarray(value)


def _view_host_tensor(tensor: Any) -> HostArray:
    if as_dtype(tensor.dtype) != BFLOAT16:
        return np.asarray(tensor)
    import torch  # Loaded already: the tensor is one of its own.

    return np.asarray(tensor.view(torch.int16)).view(BFLOAT16)


def where(array: AnyArray) -> str:
    return f"cuda:{array.device}" if isinstance(array, DeviceArray) else "cpu"


def choose_backend(name: str | None, arrays: Sequence[AnyArray], for_host: str) -> Backend:
    """The named back end, else the running lab's, else the data's: `for_host` for NumPy arrays."""
    for array in arrays:
        if type(array) is DeviceArray:
            backend = array.backend
            if name is not None and name != "cuda" and get_backend(name).name != "cuda":
                raise ValueError(
                    f"the {name} back end takes NumPy arrays, but got one on {where(array)}; "
                    "copy it to the host first"
                )
            return backend
    if name is None and current.session is not None:
        return current.session.backend
    return get_backend(for_host if name is None else name)
