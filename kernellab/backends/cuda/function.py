"""A compiled kernel, loaded on a device."""

import ctypes
import re
import threading
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

from kernellab.backends.base import Stream
from kernellab.backends.cuda.driver import Device, bindings, call, failure, outside_capture
from kernellab.backends.launch import MAX_PARAMETER_BYTES, Geometry
from kernellab.backends.nvrtc import Compiled

_PARAMETER_BUFFER, _PARAMETER_BUFFER_SIZE, _PARAMETERS_END = 1, 2, 0
_VARIABLE = re.compile(r"(?m)^[.\w ]*\.(?:global|const) +\.align +\d+ +\.\w+ +([\w$]+)")


class _Parameters(threading.local):
    """Where this thread's packed parameters are put, and the `extra` that points a launch there."""

    def __init__(self) -> None:
        buffer, size = ctypes.create_string_buffer(MAX_PARAMETER_BYTES), ctypes.c_size_t()
        self._extra = (ctypes.c_void_p * 5)(
            _PARAMETER_BUFFER,
            ctypes.addressof(buffer),
            _PARAMETER_BUFFER_SIZE,
            ctypes.addressof(size),
            _PARAMETERS_END,
        )
        self.parts = buffer, size, ctypes.addressof(self._extra)


_parameters = _Parameters()


class Function:
    """PyCUDA loads it for the default stream, and the bindings load it again for any other.

    Two modules would each have their own `__device__` and `__constant__` variables, so a kernel
    with any is left to the bindings.
    """

    def __init__(self, device: Device, compiled: Compiled, max_dynamic_shared: int) -> None:
        self._device, self._cubin, self._symbol = device, compiled.cubin, compiled.symbol
        self._max_dynamic_shared = max_dynamic_shared
        self._key, self._bound_key = object(), object()
        self._pycuda_launch: Callable[..., None] | None = None
        with device, device.lock:
            _unload_unused_modules(device)
            if uses_variables(compiled.ptx):
                attribute = _attribute("MAX_THREADS_PER_BLOCK")
                self.max_block_threads: int = call("cuFuncGetAttribute", attribute, self._bound)
            else:
                device.in_pycuda(self._load_in_pycuda)

    def _load_in_pycuda(self) -> None:
        cuda = self._device.cuda
        module = self._device.modules[self._key] = cuda.module_from_buffer(self._cubin)
        function, attribute = module.get_function(self._symbol), cuda.function_attribute
        self.max_block_threads = function.get_attribute(attribute.MAX_THREADS_PER_BLOCK)
        # Always: without the opt-in, static and dynamic shared memory have 48 KB between them.
        function.set_attribute(attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, self._max_dynamic_shared)
        # What `prepared_async_call` ends in, without its second packing of the parameters.
        self._pycuda_launch = function._launch_kernel

    @cached_property
    def _bound(self) -> Any:
        """The kernel for NVIDIA's bindings, since PyCUDA keeps its handle to itself."""
        with self._device, self._device.lock, outside_capture():
            module = self._device.modules[self._bound_key] = call("cuModuleLoadData", self._cubin)
            function = call("cuModuleGetFunction", module, self._symbol.encode())
            opt_in = _attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
            call("cuFuncSetAttribute", function, opt_in, self._max_dynamic_shared)
        return function

    @property
    def handle(self) -> int:
        """The CUfunction."""
        return int(self._bound)

    def launch(self, geometry: Geometry, packed: bytes, stream: Stream = 0) -> None:
        device = self._device
        if not device.is_current():
            with device:
                return self.launch(geometry, packed, stream)
        if self._pycuda_launch and not stream:
            try:
                return self._pycuda_launch(
                    geometry.grid, geometry.block, packed, geometry.shared, None
                )
            except device.cuda.Error as error:
                raise device.translate(error) from None
        buffer, size, extra = _parameters.parts
        buffer.raw, size.value = packed, len(packed)
        (status,) = bindings().cuLaunchKernel(
            self._bound, *geometry.grid, *geometry.block, geometry.shared, stream, 0, extra
        )
        if status:
            raise failure("cuLaunchKernel", status)

    def variable(self, symbol: str) -> tuple[int, int]:
        """The address and the bytes of a `__device__` or `__constant__` variable."""
        with self._device:
            module = call("cuFuncGetModule", self._bound)
            status, address, nbytes = bindings().cuModuleGetGlobal(module, symbol.encode())
        if status:
            raise failure("cuModuleGetGlobal", status)
        return int(address), int(nbytes)

    def resident_blocks(self, block_threads: int, shared: int) -> int:
        """How many blocks fit on one multiprocessor at once, by the driver's own count."""
        with self._device:
            query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
            return int(call(query, self._bound, block_threads, shared))

    def __del__(self) -> None:
        # The collector can run this anywhere, so the driver is called later.
        self._pycuda_launch = None
        self._device.unused_modules.append((self._key, self._bound_key))


def uses_variables(ptx: str) -> bool:
    """Whether code refers to a variable. Many more are declared: one for each `constexpr`."""
    mentions = Counter(re.findall(r"[\w$]+", ptx))
    return any(mentions[name] > 1 for name in _VARIABLE.findall(ptx))


def _unload_unused_modules(device: Device) -> None:
    def unload() -> None:
        while device.unused_modules:
            key, bound_key = device.unused_modules.popleft()
            device.modules.pop(key, None)  # PyCUDA unloads its own as the last reference goes.
            if bound_key in device.modules:
                call("cuModuleUnload", device.modules.pop(bound_key))

    if device.unused_modules:
        device.synchronize()
        device.in_pycuda(unload)


def _attribute(name: str) -> Any:
    return getattr(bindings().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
