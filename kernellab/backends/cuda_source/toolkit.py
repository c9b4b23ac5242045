"""Finds one complete set of CUDA headers that matches NVRTC.

PyTorch's wheels bring a part of one, with no crt/ folder, so the first set found may not do.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PARTS = ("cuda_fp16.h", "crt/mma.h", "cuda/std/type_traits", "cub/block/block_reduce.cuh")
_CUDA_12_WHEELS = ("cuda_runtime", "cuda_nvcc", "cuda_cccl", "curand")


class HeaderSet(NamedTuple):
    folders: tuple[Path, ...]
    version: tuple[int, int]

    def find(self, header: str) -> Path | None:
        return next((path for root in self.folders if (path := root / header).is_file()), None)


@cache
def headers(nvrtc_version: tuple[int, int]) -> HeaderSet:
    return choose(_candidates(), nvrtc_version)


def choose(candidates: Iterable[list[Path]], nvrtc_version: tuple[int, int]) -> HeaderSet:
    """Of NVRTC's major version: the most complete, then the nearest, an older before a newer."""
    major, minor = nvrtc_version

    def shortfall(found: HeaderSet) -> tuple[int, bool, int]:
        missing = sum(found.find(part) is None for part in _PARTS)
        return missing, found.version[1] > minor, abs(found.version[1] - minor)

    sets = [found for found in map(_header_set, candidates) if found.version[0] == major]
    return min(sets, key=shortfall, default=HeaderSet((), (0, 0)))


def _header_set(roots: list[Path]) -> HeaderSet:
    folders = tuple(path for root in roots for path in (root, root / "cccl") if path.is_dir())
    api = HeaderSet(folders, (0, 0)).find("cuda_runtime_api.h")
    number = api and re.search(rb"#define CUDART_VERSION +(\d+)", api.read_bytes())
    major, rest = divmod(int(number[1]) if number else 0, 1000)
    return HeaderSet(folders, (major, rest // 10))


def _candidates() -> Iterator[list[Path]]:
    for wheels in (Path(entry, "nvidia") for entry in sys.path):
        yield from ([folder] for folder in sorted(wheels.glob("cu[0-9]*/include")))
        yield [wheels / name / "include" for name in _CUDA_12_WHEELS]
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    nvcc = shutil.which("nvcc")
    for home in (
        *(Path(home) for home in homes if home),
        *([Path(nvcc).resolve().parent.parent] if nvcc else []),
        *sorted(Path("/usr/local").glob("cuda*")),
    ):
        yield from ([folder] for folder in (*home.glob("targets/*/include"), home / "include"))
