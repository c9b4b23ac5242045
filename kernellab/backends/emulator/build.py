"""Builds the interpreter from its C++ sources, once for each compiler and processor."""

import contextlib
import fcntl
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from kernellab.backends import cache, native
from kernellab.errors import UnavailableError

_FOLDER = Path(__file__).parent / "interpreter"
_OLDEST_GCC = 11
_TARGET = "-march=native"
_FLAGS = (
    *("-std=c++20", "-ftree-vectorize", _TARGET, "-fPIC", "-fvisibility=hidden", "-pipe"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"),
    *("-fno-strict-aliasing", "-fdiagnostics-color=never"),
)
_LOCAL_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


class _Unit(NamedTuple):
    sources: list[Path]
    optimisation: str


def check_compiler() -> None:
    macros = native.target_macros([_TARGET])
    version = re.search(r"__GNUC__ (\d+)", macros)
    if "__clang__" in macros or not version or int(version[1]) < _OLDEST_GCC:
        raise UnavailableError(
            f"the emulator needs g++ {_OLDEST_GCC} or later, not {native.compiler_version()}. "
            "Install it and name it in CXX"
        )


def interpreter_image() -> bytes:
    """The bytes of the shared library."""
    paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in (".cpp", ".h"))
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    tools = [native.compiler(), _FLAGS, sorted(native.target_macros([_TARGET]).splitlines())]

    def compile_object(unit: _Unit) -> bytes:
        contents = [texts[file] for file in _with_headers(unit.sources, texts)]
        inputs = [f"-include{source}" for source in unit.sources]
        arguments = [unit.optimisation, *inputs, "-c", "-x", "c++", os.devnull]
        key = ["interpreter object", tools, unit.optimisation, contents]
        return cache.cached(key, lambda: _run_compiler(*arguments))

    def build() -> bytes:
        print("kernellab: building the emulator, once; this takes about 30 s", file=sys.stderr)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return _link(list(pool.map(compile_object, _units(texts))))

    def build_unless_another_has() -> bytes:
        with _build_lock():
            return cache.cached(image_key, build)

    image_key = ["interpreter", tools, list(texts.values())]
    return cache.cached(image_key, build_unless_another_has)


def _units(texts: dict[Path, str]) -> list[_Unit]:
    """Files with the same headers are compiled together, which halves the time."""

    def sources(*patterns: str) -> list[Path]:
        return [path for pattern in patterns for path in sorted(_FOLDER.glob(pattern))]

    families, core = sources("instructions/**/*.cpp"), _FOLDER / "running/machine.h"
    arithmetic = [path for path in families if core not in _with_headers([path], texts)]
    middle = len(arithmetic) // 2
    return [
        _Unit(sources("running/*.cpp", "checking/*.cpp"), "-O2"),
        _Unit(sources("loading/*.cpp", "*.cpp"), "-O1"),
        _Unit([path for path in families if path not in arithmetic], "-O2"),
        _Unit(arithmetic[:middle], "-O2"),
        _Unit(arithmetic[middle:], "-O2"),
    ]


def _with_headers(sources: list[Path], texts: dict[Path, str]) -> list[Path]:
    files = list(sources)
    for file in files:  # It grows by the headers that each includes.
        names = _LOCAL_INCLUDE.findall(texts[file])
        headers = (Path(os.path.normpath(file.parent / name)) for name in names)
        files += [header for header in headers if header not in files]
    return files


@contextlib.contextmanager
def _build_lock() -> Iterator[None]:
    """Lets one process build, while others wait and then find its work in the cache."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            folder = os.open(cache.private_folder(), os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _link(objects: list[bytes]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kernellab-") as folder:
        paths = [Path(folder, f"{number}.o") for number in range(len(objects))]
        for path, contents in zip(paths, objects, strict=True):
            path.write_bytes(contents)
        return _run_compiler("-shared", *map(str, paths))


def _run_compiler(*arguments: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kernellab-") as folder:
        output = Path(folder, "output")
        native.run([*native.compiler(), *_FLAGS, *arguments, "-o", str(output)], "the emulator")
        return output.read_bytes()
