"""A GPU's context, memory and events.

PyCUDA owns the context, memory and modules. It cannot name a stream that another library made, and
it aborts a process that ends with a context on its stack, or with a thread in one of its waits. So
streams, copies and the choice of the current context go through NVIDIA's own bindings.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from kernellab.backends.base import Stream
from kernellab.backends.layout import HostArray, host_address
from kernellab.backends.session import note_other_work
from kernellab.errors import KernelFaultError, KernelLabError, UnavailableError

_LIBRARY = "libcuda.so.1"
_MAX_EXIT_WAIT_S = 5
_TENSOR_MAP_BYTES = 128

T = TypeVar("T")


@cache
def pycuda() -> Any:
    """`pycuda.driver`, initialised."""
    try:
        ctypes.CDLL(_LIBRARY)
    except OSError:
        raise UnavailableError(
            "there is no NVIDIA driver here. CUDA kernels still run on the emulator back end"
        ) from None
    try:
        import pycuda.driver as driver
    except ImportError as error:
        raise UnavailableError(
            f"PyCUDA cannot be imported ({error}). With the CUDA toolkit's nvcc on PATH, run "
            '`pip install ".[cuda13]"` in the kernellab folder, or ".[cuda12]" for CUDA 12'
        ) from None
    try:
        driver.init()
    except driver.Error as error:
        raise UnavailableError(f"no GPU can be opened ({error}); see `nvidia-smi`") from None
    os.register_at_fork(after_in_child=_disown_gpus)
    # Kept for good, so that no daemon thread is stopped with a context on PyCUDA's stack.
    atexit.register(lambda: _pycuda_lock.acquire(timeout=_MAX_EXIT_WAIT_S))
    return driver


@cache
def bindings() -> Any:
    from cuda.bindings import driver

    return driver


_is_forked = False
_pycuda_lock = threading.RLock()
_devices: list[Device] = []
# Never collected. PyCUDA's destructors call the driver, which warns or crashes in a forked child,
# after a fault, or in another thread at exit, and the process's end frees everything anyway.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_devices))


def _disown_gpus() -> None:
    global _is_forked, _pycuda_lock
    _is_forked, _pycuda_lock = True, threading.RLock()
    for device in _devices:
        device._push = _refuse_after_fork
        device.lock = threading.RLock()


def _refuse_after_fork() -> NoReturn:
    raise UnavailableError(
        "CUDA cannot be used in a child forked after its parent opened the GPU. "
        'Start the process with the "spawn" method, or use the cpu back end in it'
    )


def call(function: str, *arguments: Any) -> Any:
    """The last result of a function of the driver. Its failure is raised."""
    reply = getattr(bindings(), function)(*arguments)
    if reply[0]:
        raise failure(function, reply[0])
    return reply[-1]


def entry_point(function: str) -> int:
    """The address of one of the driver's functions, for C++ to call."""
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[function], ctypes.c_void_p).value or 0


def failure(function: str, code: int) -> Exception:
    """The exception for a status that `function` returned."""
    status = bindings().CUresult(code)
    message = f"{function} failed: {bindings().cuGetErrorString(status)[1].decode()}"
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        return MemoryError(message)
    if "CAPTURE" in status.name:
        return KernelLabError(f"{message}. Make the same calls once before capturing a CUDA graph")
    return KernelFaultError(message)


@contextmanager
def outside_capture() -> Iterator[None]:
    """For set-up that is no part of a CUDA graph being captured, and would otherwise break it."""
    relaxed = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", previous)


def encode_tensor_map(
    address: int,
    data_type: int,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
) -> bytes:
    """A tiled CUtensorMap. Axes come innermost first, and the codes are the driver's."""
    cuda = bindings()
    tensor_map = call(
        "cuTensorMapEncodeTiled",
        cuda.CUtensorMapDataType(data_type),
        len(shape),
        address,
        [cuda.cuuint64_t(size) for size in shape],
        [cuda.cuuint64_t(stride) for stride in (*strides[1:], 0)],
        [cuda.cuuint32_t(side) for side in box],
        [cuda.cuuint32_t(1)] * len(shape),
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cuda.CUtensorMapSwizzle(swizzle),
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(tensor_map.getPtr(), _TENSOR_MAP_BYTES)


def driver_version() -> tuple[int, int]:
    major, rest = divmod(pycuda().get_driver_version(), 1000)
    return major, rest // 10


@cache
def _device_count() -> int:
    return int(pycuda().Device.count())


def current_ordinal() -> int:
    """The device that this thread is using through any library, else the first."""
    if _device_count() == 1:
        return 0
    status, device = bindings().cuCtxGetDevice()
    return 0 if status else int(device)


def uuid(ordinal: int) -> str:
    """What names a GPU, or a MIG slice of one, whichever devices a process can see."""
    # CUDA 12 tells slices apart only in the second version of the call.
    is_cuda_12 = hasattr(bindings(), "cuDeviceGetUuid_v2")
    return bytes(call("cuDeviceGetUuid" + "_v2" * is_cuda_12, ordinal).bytes).hex()


def ordinal_of(address: int) -> int:
    pycuda()
    if _is_forked:
        _refuse_after_fork()
    attribute = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = bindings().cuPointerGetAttribute(attribute, address)
    if status:
        raise ValueError(f"the array's address {address:#x} is not in GPU memory")
    return int(ordinal)


def _context_switches(context: int) -> tuple[Callable[[], None], Callable[..., None]]:
    """An `__enter__` and an `__exit__` with no Python frames, which Ctrl-C cannot come between.

    The driver's pop is also handed the three arguments of `__exit__`, and never looks at them.
    """
    library, exception = ctypes.PyDLL(_LIBRARY), [ctypes.py_object] * 3
    push = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("cuCtxPushCurrent_v2", library))
    pop = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, *exception)(("cuCtxPopCurrent_v2", library))
    return partial(push, context), partial(pop, None)


class Device:
    """A GPU's primary context, which PyTorch and CuPy use too. `with device:` makes it current."""

    def __init__(self, ordinal: int) -> None:
        self.cuda = pycuda()
        if _is_forked:
            _refuse_after_fork()
        if ordinal >= _device_count():
            raise UnavailableError(f"there is no GPU {ordinal}: the driver sees {_device_count()}")
        self.ordinal = ordinal
        device = self.cuda.Device(ordinal)
        self.name: str = device.name()
        self.architecture = "sm_{}{}".format(*device.compute_capability())
        self.total_bytes: int = device.total_memory()
        try:
            self._context = device.retain_primary_context()
        except self.cuda.Error as error:
            raise UnavailableError(f"{self.name} cannot be opened ({error})") from None
        self.context: int = self._context.handle
        self._get_context = bindings().cuCtxGetCurrent
        self._push, self._pop = _context_switches(self.context)
        self.lock = threading.RLock()
        """Held while work is ordered among streams and queued."""
        self._allocations: dict[int, Any] = {}
        self.modules: dict[object, Any] = {}
        self.unused_modules: deque[tuple[object, object]] = deque()
        """Keys of collected kernels' modules, which are unloaded when the next one is loaded."""
        _devices.append(self)

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...
        def __exit__(self, *exception: object) -> None: ...

    else:
        __enter__, __exit__ = property(attrgetter("_push")), property(attrgetter("_pop"))

    def is_current(self) -> bool:
        """Whether this thread is in the context, as it is wherever PyTorch or CuPy has run."""
        return int(self._get_context()[1] or 0) == self.context and not _is_forked

    def in_pycuda(self, work: Callable[[], T]) -> T:
        """Call what needs the context on PyCUDA's own stack, as making or freeing its objects does.

        PyCUDA replaces the driver's current context as it goes, so it is given one to replace.
        """
        push, pop = self._context.push, self._context.pop
        with _pycuda_lock, self, outside_capture():
            try:
                push()  # Inside the try, since Ctrl-C is raised just after a call.
                return work()
            except self.cuda.Error as error:
                raise self.translate(error) from None
            finally:
                pop()

    def translate(self, error: BaseException) -> Exception:
        if isinstance(error, self.cuda.MemoryError):
            return MemoryError(f"{self.name} is out of memory ({error})")
        return KernelFaultError(str(error))

    def attribute(self, name: str) -> int:
        """A CU_DEVICE_ATTRIBUTE, named without that prefix."""
        code = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", code, self.ordinal))

    def free_bytes(self) -> int:
        return int(self.in_pycuda(self.cuda.mem_get_info)[0])

    def allocate(self, nbytes: int) -> int:
        allocation = self.in_pycuda(partial(self.cuda.mem_alloc, nbytes))
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self.in_pycuda(self._allocations.pop(address).free)

    def synchronize(self) -> None:
        with self:
            call("cuCtxSynchronize")

    def wait_for(self, stream: Stream) -> None:
        """The host waits for all that `stream` holds."""
        with self:
            call("cuStreamSynchronize", stream)

    def finish_set_up(self) -> None:
        """Wait for tables on their way through the default stream, as a graph cannot."""
        with self, outside_capture():
            # The query fails if the captured stream is a blocking one, which waited by itself.
            if not bindings().cuStreamIsCapturing(0)[0]:
                self.wait_for(0)

    def upload(self, address: int, memory: HostArray) -> None:
        """`memory` is contiguous."""
        note_other_work()
        with self, outside_capture():
            call("cuMemcpyHtoD", address, host_address(memory), memory.nbytes)

    def download(self, memory: HostArray, address: int) -> None:
        note_other_work()
        with self:
            call("cuMemcpyDtoH", host_address(memory), address, memory.nbytes)

    def copy(self, target: int, source: int, nbytes: int, stream: Stream = 0) -> None:
        note_other_work()
        with self:
            call("cuMemcpyDtoDAsync", target, source, nbytes, stream)

    def fill(self, address: int, byte: int, nbytes: int, stream: Stream = 0) -> None:
        note_other_work()
        with self:
            call("cuMemsetD8Async", address, byte, nbytes, stream)

    def is_rival_current(self) -> bool:
        """Whether this thread is in another context on this GPU, as `pycuda.autoinit` makes."""
        if int(self._get_context()[1] or 0) in (0, self.context):
            return False
        return current_ordinal() == self.ordinal

    def wait_for_rival(self) -> None:
        """No stream's order reaches into another context, so the host waits."""
        if self.is_rival_current():
            call("cuCtxSynchronize")


def stream_identity(stream: Stream) -> int:
    """Unlike a handle, never reused after its stream is destroyed. Needs a current device."""
    return int(call("cuStreamGetId", stream))


def is_capturing(stream: Stream) -> bool:
    """Whether work on `stream` goes into a CUDA graph. Needs a current device."""
    return bool(call("cuStreamIsCapturing", stream))


class Marker:
    """The work that a stream held when last recorded. Its methods need a current device."""

    def __init__(self) -> None:
        self._destroy = bindings().cuEventDestroy
        self._event = None
        self._event = call("cuEventCreate", bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def record(self, stream: Stream) -> None:
        call("cuEventRecord", self._event, stream)

    def precede(self, stream: Stream) -> None:
        """What is queued on `stream` from now on waits for that work. The host does not."""
        call("cuStreamWaitEvent", stream, self._event, 0)

    def __del__(self) -> None:
        if self._event is not None:
            self._destroy(self._event)


class Timestamp:
    """An event on the default stream. Its methods need the device to be current."""

    def __init__(self, device: Device) -> None:
        self._destroy = bindings().cuEventDestroy
        self._event = None
        with device:
            self._event = call("cuEventCreate", 0)

    def record(self) -> None:
        call("cuEventRecord", self._event, 0)

    def has_passed(self) -> bool:
        return not bindings().cuEventQuery(self._event)[0]

    def since_us(self, earlier: Timestamp) -> float:
        call("cuEventSynchronize", self._event)
        return float(call("cuEventElapsedTime", earlier._event, self._event)) * 1000

    def __del__(self) -> None:
        if self._event is not None:
            self._destroy(self._event)
