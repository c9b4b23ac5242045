"""The parts of a call that Python is too slow for, in C++ that is built on first use."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from kernellab.backends.native import build_library, load_library
from kernellab.backends.sources import assemble, read_text

_FLAGS = ("-O1", "-fvisibility=hidden", f"-DOBJECT_HEADER_BYTES={object.__basicsize__}")


def function(path: Path, name: str) -> Callable[..., Any]:
    """A function that the C++ file at `path` offers with python.hpp's EXPORT."""
    # PYFUNCTYPE keeps the GIL. What it gives back is a builtin, which needs no ctypes to call.
    return ctypes.PYFUNCTYPE(ctypes.py_object)((f"kl_{name}", _library(path)))()  # type: ignore[no-any-return]


@cache
def _library(path: Path) -> ctypes.CDLL:
    source = assemble(read_text(path), str(path), path.parent)
    return load_library(build_library(source.text, _FLAGS, path.name))
