"""How a peer reaches the worker, with the Triton kernels and extension modules that it calls."""

import inspect
import linecache
import pickle
import sys
from collections.abc import Callable
from functools import cached_property, partial
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from kernellab.harness.lab import Lab
from kernellab.harness.lab.loading import lab_files, load_file
from kernellab.harness.lab.mistakes import LabError, is_users


class ShippedPeer:
    """A peer that is made on first use, so that its libraries cost nothing to a run without it.

    A peer in a lab's file is made by running the file again, which also registers its operators.
    Any other is pickled by `dump`.
    """

    def __init__(self, lab: Lab, name: str, dump: Callable[[object], bytes]) -> None:
        self._make: Callable[[], Any]
        if lab in lab_files:
            self._make = partial(_from_file, lab_files[lab], lab.name, name)
            return
        try:
            self._make = partial(pickle.loads, dump(lab.peers[name]))
        except Exception as error:
            self._make = partial(_refuse, f"it cannot be sent to a worker process ({error})")

    @cached_property
    def __wrapped__(self) -> Any:
        return self._make()

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*inputs, **keywords)


def _from_file(file: Path, lab_name: str, peer: str) -> Any:
    return next(found.lab for found in load_file(file) if found.lab.name == lab_name).peers[peer]


def _refuse(problem: str) -> None:
    raise LabError(f"{problem}. Put the lab in a file, and pass that file's path")


def reduce_compiled(value: object) -> tuple[Any, ...] | None:
    """How to pickle a Triton kernel or a user's extension module; None for anything else."""
    triton = sys.modules.get("triton")
    if triton and isinstance(value, triton.JITFunction):
        return _jit, (value.fn, inspect.findsource(value.fn)[0])
    file = vars(value).get("__file__") if isinstance(value, ModuleType) else None
    if file and file.endswith(tuple(EXTENSION_SUFFIXES)) and is_users(file):
        return _load_extension, (value.__name__, file)  # type: ignore[attr-defined]
    return None


def _jit(function: Any, lines: list[str]) -> Any:
    import triton

    # Triton reads the function's source, which a notebook's cell has only in its own process.
    file = function.__code__.co_filename
    linecache.cache[file] = (0, None, lines, file)
    return triton.jit(function)


def _load_extension(name: str, file: str) -> ModuleType:
    spec = spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
