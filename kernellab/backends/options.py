"""Compiler options as a project's build has them, sorted by what kernellab does with each."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernellab.errors import CompileError

Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_TAKES_A_VALUE = re.compile(
    r"-[DUI]|-isystem|-Xptxas|-Xcompiler|-Xcudafe|-Xlinker|-Xfatbin|-ccbin|-t"
    r"|--?(std|arch|code|gencode|maxrregcount|threads|diag-suppress|Werror|rdc)"
    r"|--(define-macro|include-path|ptxas-options|compiler-options|generate-code)"
)
# These are for the host's half of a build, always on here, or chosen by the back end.
_MEANINGLESS_TO_NVRTC = re.compile(
    r"""-O\d|-g|-c|-m64|-shared|-[lL].*|-t=.*|-ccbin=.*|-X(compiler|cudafe|linker|fatbin)=.*
      | --?(arch|code|gencode|generate-code|gpu-architecture|compiler-options|threads|Werror)=.*
      | --?(expt-relaxed-constexpr|(expt-)?extended-lambda|generate-line-info|std=c\+\+1[147])
      | --?(forward-unknown-to-host-compiler|Wno-deprecated-gpu-targets|rdc=.*)""",
    re.VERBOSE,
)


class Options(NamedTuple):
    folders: tuple[str, ...]
    macros: tuple[tuple[str, str], ...]
    flags: tuple[str, ...]


def parse(include: Folders, options: str | Sequence[str], language: str, here: Path) -> Options:
    """Relative folders start at `here`."""
    named = [include] if isinstance(include, str | os.PathLike) else include
    folders = [here / Path(name).expanduser() for name in named]
    if absent := [path for path in folders if not path.is_dir()]:
        raise CompileError(f"there is no include folder at {absent[0].resolve()}")
    macros, flags = {}, []
    for option in _joined(options):
        if folder := re.fullmatch(r"(?:-I|-isystem|--include-path)=?(.+)", option):
            folders.append(here / Path(folder[1]).expanduser())
        elif macro := re.fullmatch(r"(?:-D|--define-macro)=?(\w+)(?:=(.*))?", option):
            macros[macro[1]] = "1" if macro[2] is None else macro[2]
        elif undefined := re.fullmatch(r"-U=?(\w+)", option):
            macros.pop(undefined[1], None)
        elif language != "cuda":
            flags.append(option)
        elif not _MEANINGLESS_TO_NVRTC.fullmatch(option):
            flags += _for_nvrtc(option)
    # CUDA's own headers must match NVRTC, so kernellab chooses those.
    wanted = (path.resolve() for path in folders if not (path / "cuda_runtime_api.h").exists())
    return Options(tuple(map(str, wanted)), tuple(macros.items()), tuple(flags))


def _joined(options: str | Sequence[str]) -> Iterator[str]:
    """Each option as one word, `-name=value`, however its value was set apart."""
    words = iter(shlex.split(options) if isinstance(options, str) else options)
    for word in words:
        if not isinstance(word, str) or not word.strip().startswith("-"):
            raise ValueError(f'options are like "-DFAST=1" or "--use_fast_math", not {word!r}')
        name, _, value = word.strip().partition(" ")
        if _TAKES_A_VALUE.fullmatch(name):
            yield f"{name}={value.strip() or next(words, '')}"
        else:
            yield word.strip()


def _for_nvrtc(option: str) -> list[str]:
    if for_ptxas := re.fullmatch(r"(?:-Xptxas|--ptxas-options)=(.*)", option):
        return [f"--ptxas-options={part}" for part in for_ptxas[1].split(",") if part != "-v"]
    return [option]
