"""A compiled kernel, loaded on a device."""

import ctypes
import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from kernellab.backends.base import Resources, Stream
from kernellab.backends.cuda.driver import Device, bindings, call, failure, outside_capture
from kernellab.backends.launch import MAX_PARAMETER_BYTES, Geometry
from kernellab.backends.nvrtc import Compiled
from kernellab.backends.parameters import offsets
from kernellab.backends.ptx import variables
from kernellab.errors import CompileError

_PARAMETER_BUFFER, _PARAMETER_BUFFER_SIZE, _PARAMETERS_END = 1, 2, 0
_LOG_BYTES = 4096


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
    with any is left to the bindings. So are PTX, and kernels with a cluster size of their own.
    """

    def __init__(self, device: Device, compiled: Compiled, max_shared_bytes: int) -> None:
        self._device, self._symbol = device, compiled.symbol
        self._image = compiled.cubin or compiled.ptx.encode() + b"\0"
        self._max_shared_bytes = max_shared_bytes
        self._key, self._bound_key = object(), object()
        self._pycuda_launch: Callable[..., None] | None = None
        self._offsets = offsets(compiled.parameters)
        # The GPU aligns these in its constant bank, where the parameters do not start at 0.
        self._is_over_aligned = any(kind.alignment > 16 for kind in compiled.parameters)
        with device, device.lock:
            _unload_unused_modules(device)
            self.resources = compiled.resources or self._ask_resources()
            if compiled.cubin and not variables(compiled.ptx) and ".reqncta" not in compiled.ptx:
                device.in_pycuda(self._load_in_pycuda)
            else:
                self.max_block_threads = self._ask("MAX_THREADS_PER_BLOCK")

    def _ask(self, name: str) -> int:
        return int(call("cuFuncGetAttribute", _attribute(name), self._bound))

    def _ask_resources(self) -> Resources:
        return Resources(
            registers=self._ask("NUM_REGS"),
            spill_bytes=0,
            local_bytes=self._ask("LOCAL_SIZE_BYTES"),
            static_shared_bytes=self._ask("SHARED_SIZE_BYTES"),
        )

    def _load_in_pycuda(self) -> None:
        cuda = self._device.cuda
        module = self._device.modules[self._key] = cuda.module_from_buffer(self._image)
        function, attribute = module.get_function(self._symbol), cuda.function_attribute
        self.max_block_threads = function.get_attribute(attribute.MAX_THREADS_PER_BLOCK)
        # Always: without the opt-in, static and dynamic shared memory have 48 KB between them.
        most = self._max_shared_bytes - self.resources.static_shared_bytes
        function.set_attribute(attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
        # What `prepared_async_call` ends in, without its second packing of the parameters.
        self._pycuda_launch = function._launch_kernel

    @cached_property
    def _bound(self) -> Any:
        """The kernel for NVIDIA's bindings, since PyCUDA keeps its handle to itself."""
        with self._device, self._device.lock, outside_capture():
            module = self._device.modules[self._bound_key] = _load_module(self._image)
            function = call("cuModuleGetFunction", module, self._symbol.encode())
            opt_in = _attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
            static = call("cuFuncGetAttribute", _attribute("SHARED_SIZE_BYTES"), function)
            call("cuFuncSetAttribute", function, opt_in, self._max_shared_bytes - static)
            if self._device.attribute("CLUSTER_LAUNCH"):
                large_clusters = _attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED")
                call("cuFuncSetAttribute", function, large_clusters, 1)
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
        if geometry.cluster or geometry.cooperative or self._is_over_aligned:
            return self._launch_with_attributes(geometry, packed, stream)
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

    def _launch_with_attributes(self, geometry: Geometry, packed: bytes, stream: Stream) -> None:
        """The driver is given each parameter's address, and lays them out itself."""
        buffer = _parameters.parts[0]
        buffer.raw, start = packed, ctypes.addressof(buffer)
        addresses = (ctypes.c_void_p * len(self._offsets))(*[start + at for at in self._offsets])
        config = _launch_config(geometry, stream)
        call("cuLaunchKernelEx", config, self._bound, ctypes.addressof(addresses), 0)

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


@lru_cache(maxsize=256)
def _launch_config(geometry: Geometry, stream: Stream) -> Any:
    driver, attributes = bindings(), []
    if geometry.cooperative:
        attributes.append(attribute := driver.CUlaunchAttribute())
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        attribute.value.cooperative = 1
    if geometry.cluster:
        attributes.append(attribute := driver.CUlaunchAttribute())
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = attribute.value.clusterDim
        size.x, size.y, size.z = geometry.cluster
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = geometry.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = geometry.block
    config.sharedMemBytes, config.hStream = geometry.shared, stream
    config.attrs, config.numAttrs = attributes, len(attributes)
    return config


def _load_module(image: bytes) -> Any:
    """`image` is a cubin, or PTX for the driver to compile."""
    option, log = bindings().CUjit_option, bytearray(_LOG_BYTES)
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    status, module = bindings().cuModuleLoadDataEx(image, len(options), options, [log, len(log)])
    if status and (complaint := log.partition(b"\0")[0].decode(errors="replace")):
        raise CompileError(f"the driver cannot compile this PTX:\n{complaint}")
    if status:
        raise failure("cuModuleLoadDataEx", status)
    return module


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
