"""A function in a CUDA or C++ source, compiled on first use for whichever back end runs it."""

from __future__ import annotations

import ctypes
import inspect
import math
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.backends.base import Backend, Program, Unit
from kernellab.backends.cache import BoundedCache
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.cuda.interop import stream_handle
from kernellab.backends.cuda.transfer import launch_with_transfers
from kernellab.backends.dtypes import DType, c_name
from kernellab.backends.launch import OPEN, Launch, cpu_geometry, cuda_geometry
from kernellab.backends.layout import is_addressable
from kernellab.backends.options import Folders, Options, parse
from kernellab.backends.packing import Descriptor
from kernellab.backends.placement import AnyArray, as_array, choose_backend, where
from kernellab.backends.session import current
from kernellab.backends.sources import Source, assemble, read_text
from kernellab.errors import CompileError

_LANGUAGES = {
    ".cu": "cuda",
    ".cuh": "cuda",
    ".ptx": "cuda",
    ".cpp": "cpp",
    ".cc": "cpp",
    ".cxx": "cpp",
}
_SCALARS = frozenset({int, float, bool, bytes, type(None)})
_INTERFACE = "__cuda_array_interface__"

_launches: BoundedCache[Launch] = BoundedCache(1024)


class Kernel:
    """The function `name` in a `.cu`, `.ptx` or `.cpp` file.

    `name` is written as in C++: `"scale"`, `"ops::scale"` or `"sum<__half, 8>"`. Headers are
    looked for in the `include` folders, and `options` are the compiler's, as nvcc or g++ takes
    them. Relative paths start at the calling file.
    """

    _options = Options((), (), ())

    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str,
        *,
        include: Folders = (),
        options: str | Sequence[str] = (),
    ) -> None:
        file = (_caller_folder() / Path(path).expanduser()).resolve()
        self._set_up(str(file), name, file.parent, None)
        if not file.is_file():
            raise CompileError(f"there is no kernel source at {file}")
        self._options = parse(include, options, self._language, _caller_folder())

    @classmethod
    def from_source(
        cls,
        text: str,
        name: str,
        *,
        filename: str = "kernel.cu",
        include: Folders = (),
        options: str | Sequence[str] = (),
    ) -> Kernel:
        """A kernel from a string. `filename` names it in messages, and its suffix the language."""
        kernel, folder = cls.__new__(cls), _caller_folder()
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        kernel._set_up(filename, name, folder, text)
        kernel._options = parse(include, options, kernel._language, folder)
        return kernel

    def _set_up(self, path: str, name: str, folder: Path, text: str | None) -> None:
        language = _LANGUAGES.get(Path(path).suffix.lower())
        if language is None:
            raise ValueError(
                f"{path} must end in .cu or .ptx (CUDA), or .cpp (C++ for the cpu back end)"
            )
        self.name = name.strip()
        self._language = language
        self._path, self._folder, self._text = path, folder, text
        self._snapshot: Source | None = None
        self._stamps: list[tuple[int, int] | None] = []
        self._is_pinned = False

    def __repr__(self) -> str:
        return f"Kernel({self._path!r}, {self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        # The copy holds today's text, so it runs where the files are missing or have moved on.
        source = self._source(fresh=True)
        return {**self.__dict__, "_snapshot": source, "_is_pinned": True}

    def launch(
        self,
        *arguments: Any,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        shared: int = 0,
        threads: int | None = None,
        defines: Mapping[str, Any] | None = None,
        backend: str | None = None,
        stream: Any = None,
        constants: Mapping[str, Any] | None = None,
        cooperative: bool = False,
        cluster: int | Sequence[int] | None = None,
    ) -> None:
        """Run the kernel. Numbers are converted to its parameter types, and arrays are checked.

        A struct is a dict of its fields. A CUDA kernel takes `grid`, `block`, `shared` (bytes),
        `cluster` (blocks), `cooperative` for `grid.sync()`, and `constants`, which fills its
        `__constant__` and `__device__` variables by name. A C++ kernel takes `threads`.
        `defines` become macros, and a dtype among them becomes its C++ type. Inside a variant the
        lab chooses the back end. On cuda, NumPy arrays are copied there and back.
        """
        arrays: list[Any] = []
        fixed = [_open_arrays(value, arrays) for value in arguments]
        constants = None if constants is None else _open_arrays(constants, arrays) or None
        chosen = choose_backend(backend, arrays, "cuda" if self._language == "cuda" else "cpu")
        kinds = [self._kind_of(array, chosen) for array in arrays]
        # A running lab has one version of the text, and must not pay for a look at the disk.
        source = self._source(fresh=current.session is None)
        key = (
            source.text,
            self.name,
            self._options,
            chosen,
            repr((grid, block, shared, threads)),
            cluster is None or repr(cluster),
            cooperative,
            tuple(kinds),
            (*defines, *map(_exact, defines.values())) if defines else (),
            constants and _exact(constants),
            *map(_exact, fixed),
        )
        launch = _launches.get(key)
        if launch is None:
            launch = prepare_launch(
                self,
                chosen,
                fixed,
                grid=grid,
                block=block,
                shared=shared,
                threads=threads,
                defines=defines,
                constants=constants,
                cooperative=cooperative,
                cluster=cluster,
            )
            launch.check_open_arrays(kinds)
            _launches.put(key, launch)
        if isinstance(chosen, CudaBackend):
            launch_with_transfers(chosen, launch, arrays, stream_handle(stream))
        elif stream is not None:
            raise ValueError(f"stream= is for the cuda back end, but this runs on {chosen.name}")
        else:
            launch(0, *arrays)

    def _kind_of(self, array: AnyArray, backend: Backend) -> tuple[DType, bool]:
        """The dtype of an array that this kernel can reach, and whether it is writeable."""
        if isinstance(array, DeviceArray):
            if array.backend is not backend:
                raise ValueError(f"{self.name} got arrays on {where(array)} and on another GPU")
            return array._layout.dtype, array._writeable
        if not is_addressable(array):
            raise ValueError(
                f"{self.name} got an array of {array.dtype} that is misaligned, byte-swapped or "
                "holds Python objects; pass a plain copy"
            )
        return array.dtype, array.flags.writeable

    def _source(self, *, fresh: bool = False) -> Source:
        known = self._snapshot
        if known and (self._is_pinned or not fresh or self._stamps == _stamps(known)):
            return known
        text = read_text(Path(self._path)) if self._text is None else self._text
        self._snapshot = assemble(text, self._path, self._folder, self._options.folders)
        self._stamps = _stamps(self._snapshot)
        return self._snapshot


def prepare_launch(
    kernel: Kernel,
    backend: Backend,
    arguments: Sequence[Any],
    *,
    grid: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    shared: int = 0,
    threads: int | None = None,
    defines: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    cooperative: bool = False,
    cluster: int | Sequence[int] | None = None,
) -> Launch:
    """Compile and check once what an operator will launch many times."""
    language = kernel._language
    if language != backend.language:
        runs_on = "cuda or the emulator" if language == "cuda" else "cpu"
        wanted = "cuda" if language == "cuda" else "cpu"
        fix = f'; declare its variant with backend="{wanted}"' if current.session else ""
        raise ValueError(f"{Path(kernel._path).name} runs on {runs_on}, not on {backend.name}{fix}")
    if language == "cpp":
        if grid is not None or block is not None or shared or cluster or cooperative:
            raise TypeError(f"{kernel.name} is a C++ kernel: it takes threads=, not grid or block")
        geometry = cpu_geometry(threads)
    elif grid is None or block is None or threads is not None:
        raise TypeError(f"{kernel.name} is a CUDA kernel: it takes grid= and block=, not threads")
    else:
        geometry = cuda_geometry(grid, block, shared, cluster, cooperative)
    if constants is not None and not isinstance(constants, Mapping):
        raise TypeError('constants= takes a dict of variables, like {"taps": taps}')
    program = load_program(kernel, backend, defines or {})
    return Launch(backend, program, geometry, arguments, constants)


def load_program(kernel: Kernel, backend: Backend, defines: Mapping[str, Any]) -> Program:
    """The kernel, compiled for `backend` under these macros."""
    chosen = {**dict(kernel._options.macros), **defines}
    macros = sorted(_macro(name, value, kernel._language) for name, value in chosen.items())
    unit = Unit(kernel._source(), kernel.name, tuple(macros), kernel._options.flags)
    return backend.program(unit)


def _macro(name: str, value: Any, language: str) -> tuple[str, str]:
    if not re.fullmatch(r"[A-Za-z_]\w*", str(name)):
        raise ValueError(f"{name!r} cannot be the name of a macro")
    if isinstance(value, np.dtype | type):
        return name, c_name(np.dtype(value), language)
    if isinstance(value, bool | np.bool_):
        return name, str(int(value))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"the macro {name} must be a finite number, not {value}")
    if value is None or "\n" in str(value):
        raise ValueError(f"the macro {name} must be a number, a dtype or one line, not {value!r}")
    return name, str(value)


def _open_arrays(value: Any, arrays: list[Any]) -> Any:
    """`value` with OPEN in place of each array in it, which is added to `arrays`."""
    kind: type = type(value)
    if kind in _SCALARS:
        return value
    if _is_array(kind) or _INTERFACE in getattr(value, "__dict__", ()):
        arrays.append(as_array(value))
        return OPEN
    if isinstance(value, Descriptor):
        return replace(value, array=_open_arrays(value.array, arrays))
    if isinstance(value, Mapping):
        return {name: _open_arrays(field, arrays) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return [_open_arrays(element, arrays) for element in value]
    return value


@lru_cache(maxsize=256)
def _is_array(kind: type) -> bool:
    has_protocol = hasattr(kind, _INTERFACE) or hasattr(kind, "__dlpack__")
    return has_protocol and not issubclass(kind, np.generic)


def _exact(value: Any) -> Hashable:
    """A key for a launch's argument. Unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0."""
    kind: type = type(value)
    if kind is int or value is OPEN or isinstance(value, np.dtype):
        return kind, value
    if kind is dict:
        return kind, *value, *map(_exact, value.values())
    if kind is list:
        return kind, *map(_exact, value)
    if isinstance(value, (np.generic, bytes, ctypes.Structure, ctypes.Array)):
        return kind, value.tobytes() if isinstance(value, np.generic) else bytes(value)
    return kind, repr(value)


def _stamps(source: Source) -> list[tuple[int, int] | None]:
    return [_stamp(path) for path in source.watched]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _caller_folder() -> Path:
    """The folder of the file that is making a Kernel; in a notebook, the working directory."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    file = frame.f_globals.get("__file__") if frame is not None else None
    return Path(file).resolve().parent if file else Path.cwd()
