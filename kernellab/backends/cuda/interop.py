"""Other libraries' GPU arrays and streams, used in place."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from kernellab.backends.base import Stream
from kernellab.backends.cuda import dlpack, driver
from kernellab.backends.cuda.array import LEGACY_STREAM, RIVAL_CONTEXT, UNKNOWN_STREAM, DeviceArray
from kernellab.backends.cuda.backend import CudaBackend, backend_of
from kernellab.backends.dtypes import BFLOAT16, DType, as_dtype
from kernellab.backends.layout import WIDEST_ACCESS_BYTES, Layout, Shape, dense, layout_at


@lru_cache(maxsize=64)
def viewer(kind: type) -> Callable[[Any], DeviceArray | None]:
    """What gives a DeviceArray over the memory of a `kind`, or None if that is not on a GPU."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kind, torch.Tensor):
        return _tensor_viewer(torch)
    return _view_cupy if cupy and issubclass(kind, cupy.ndarray) else _view_by_protocol


def _tensor_viewer(torch: Any) -> Callable[[Any], DeviceArray | None]:
    """Through the tensor's own methods, which cost a tenth of either protocol."""
    current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def view(tensor: Any) -> DeviceArray | None:
        if current_stream is None or not tensor.is_cuda:
            return None
        if tensor.is_neg() or tensor._is_zerotensor():  # Its values are not in its memory.
            tensor = tensor.clone()
        try:
            address, strides = tensor.data_ptr(), tensor.stride()
        except RuntimeError as error:
            raise TypeError(f"the tensor is not a plain strided one ({error})") from None
        ordinal = tensor.get_device()
        backend, layout = _describe_tensor(
            ordinal, tensor.shape, strides, tensor.dtype, address % WIDEST_ACCESS_BYTES
        )
        return DeviceArray(backend, address, layout, None, tensor, current_stream(ordinal))

    return view


@lru_cache(maxsize=1024)
def _describe_tensor(
    ordinal: int, shape: Shape, strides: Shape, dtype: Any, misalignment: int
) -> tuple[CudaBackend, Layout]:
    return backend_of(ordinal), Layout(tuple(shape), strides, as_dtype(dtype), misalignment)


def _view_cupy(array: Any) -> DeviceArray:
    memory = array.data
    address, ordinal = memory.ptr, memory.device_id
    layout = _checked_layout(address % WIDEST_ACCESS_BYTES, array.shape, array.strides, array.dtype)
    stream = sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr
    return DeviceArray(backend_of(ordinal), address, layout, None, array, stream)


@lru_cache(maxsize=256)
def _checked_layout(misalignment: int, shape: Shape, strides: Shape, dtype: DType) -> Layout:
    steps = [stride for length, stride in zip(shape, strides, strict=True) if length > 1]
    if misalignment % dtype.alignment or any(step % dtype.itemsize for step in steps):
        raise ValueError(f"the device array is not aligned to its {dtype.itemsize}-byte elements")
    return layout_at(misalignment, shape, strides, dtype)


def _view_by_protocol(value: Any) -> DeviceArray | None:
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is not None:
        return _view_interface(value, interface)
    if not hasattr(value, "__dlpack_device__"):
        return None
    kind, ordinal = value.__dlpack_device__()
    if kind not in (dlpack.DEVICE_CUDA, dlpack.DEVICE_CUDA_MANAGED):
        return None
    try:
        capsule = value.__dlpack__(stream=LEGACY_STREAM, max_version=dlpack.VERSION)
    except TypeError:  # A producer from before DLPack 1.0.
        capsule = value.__dlpack__(stream=LEGACY_STREAM)
    address, layout, writeable = dlpack.read(capsule)
    owner = (value, capsule)
    return DeviceArray(backend_of(ordinal), address, layout, None, owner, UNKNOWN_STREAM, writeable)


def _view_interface(value: Any, interface: dict[str, Any]) -> DeviceArray:
    if interface.get("mask") is not None:
        raise TypeError("masked device arrays are not supported")
    address, readonly = interface["data"]
    shape = tuple(interface["shape"])
    # The protocol has no name for bfloat16, which producers send as two opaque bytes.
    dtype = BFLOAT16 if interface["typestr"][1:] == "V2" else np.dtype(interface["typestr"])
    strides = tuple(interface.get("strides") or dense(shape, dtype).byte_strides)
    layout = _checked_layout(address % WIDEST_ACCESS_BYTES, shape, strides, dtype)
    backend = backend_of(driver.ordinal_of(address) if 0 not in shape else driver.current_ordinal())
    # PyCUDA names no stream, though its work is queued on the current context's default one.
    stream = stream_handle(interface.get("stream")) or 0
    if backend.device.is_rival_current():
        stream = RIVAL_CONTEXT
    return DeviceArray(backend, address, layout, None, value, stream, not readonly)


def stream_handle(stream: Any) -> Stream | None:
    """The handle of a PyTorch, CuPy, PyCUDA or cuda.core stream. A handle or None is kept."""
    if stream is None:
        return None
    torch = sys.modules.get("torch")
    if torch and type(stream) is torch.Stream and stream.device.type == "cuda":
        fields = ("stream_id", "device_index", "device_type")
        stream = torch.cuda.Stream(**{name: getattr(stream, name) for name in fields})
    for attribute in ("cuda_stream", "ptr", "handle"):
        if isinstance(handle := getattr(stream, attribute, None), int):
            stream = handle
            break
    else:
        if hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
    if not isinstance(stream, int) or isinstance(stream, bool) or stream < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return 0 if stream == LEGACY_STREAM else stream
