"""Builds C++ into shared libraries with the system compiler, for the cpu back end and emulator."""

import ctypes
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from kernellab.backends.cache import cached
from kernellab.backends.sources import split_sections
from kernellab.errors import CompileError, UnavailableError

COMMON_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-pipe", "-fdiagnostics-color=never")
_COMPILE_LIMIT_S = 300
_KILLED_PASS = re.compile(r"(Killed|Terminated) signal terminated program|command: Killed")


def compiler() -> tuple[str, ...]:
    """The command in CXX, else g++."""
    command = shlex.split(os.environ.get("CXX") or "g++")
    if shutil.which(command[0]) is None:
        raise UnavailableError(
            f"the C++ compiler {command[0]!r} was not found. Install it (Debian, Ubuntu: "
            "`sudo apt install g++`; Fedora: `sudo dnf install gcc-c++`) or set CXX to one"
        )
    return tuple(command)


def compiler_version() -> str:
    return _ask(compiler(), "--version").partition("\n")[0]


def target_macros(target_flags: Sequence[str]) -> str:
    """The predefined macros, which name the compiler's version and every CPU feature in use."""
    return _ask(compiler(), *target_flags, "-dM", "-E", "-x", "c++", os.devnull)


@cache
def _ask(command: tuple[str, ...], *flags: str) -> str:
    return run([*command, *flags], "the compiler's self-description")


def build_library(text: str, flags: Sequence[str], what: str) -> bytes:
    """The bytes of a shared library, from the cache if it has been built before."""
    target = sorted(target_macros([flag for flag in flags if flag.startswith("-m")]).splitlines())
    key = ["native", text, compiler(), COMMON_FLAGS, flags, target]
    return cached(key, lambda: compile_library(text, flags, what))


def compile_library(text: str, flags: Sequence[str], what: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kernellab-") as folder:
        source, library = Path(folder, "unit.cpp"), Path(folder, "unit.so")
        main, headers = split_sections(text)
        for name, contents in {source.name: main, **headers}.items():
            Path(folder, name).write_text(contents, encoding="utf-8")
        run([*compiler(), *COMMON_FLAGS, str(source), *flags, "-o", str(library)], what)
        return library.read_bytes()


def load_library(image: bytes, mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
    """Loads a private copy, so that nothing done to the cache later can reach running code."""
    with tempfile.NamedTemporaryFile(prefix="kernellab-", suffix=".so") as file:
        file.write(image)
        file.flush()
        try:
            return ctypes.CDLL(file.name, mode)
        except OSError as error:
            raise CompileError(f"the compiled kernel cannot be loaded: {error}") from None


def run(command: Sequence[str], what: str) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_COMPILE_LIMIT_S
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"{what} took more than {_COMPILE_LIMIT_S} s to compile") from None
    if done.returncode < 0 or _KILLED_PASS.search(done.stderr):
        # A message that ends with a signal's name is one that `tune` does not remember.
        raise CompileError(
            f"the compiler was killed while it built {what}, perhaps for lack of memory "
            f"({signal.strsignal(signal.SIGKILL)})"
        )
    if done.returncode:
        raise CompileError(f"{what} does not compile:\n{done.stderr.strip()}")
    return done.stdout
