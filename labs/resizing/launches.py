"""The launch shape and the last CPU variant, which are the same in both labs."""

import math
from typing import Any

import kernellab as kl

from .resize import Array, Resize

THREADS = {"threads": sorted({1, kl.get_num_threads()})}


def thread_per_item(count: int, block: int) -> dict[str, int]:
    return {"grid": math.ceil(count / block), "block": block}


def add_cpu_shipped(lab: kl.Lab) -> None:
    @lab.variant(backend="cpu", configs={"tile_bytes": [2048, 65536], **THREADS}, default={})
    def cpu_shipped(out: Array, source: Array, resize: Resize, **config: Any) -> None:
        """Shuffles for every dtype and layout, four rows at a time, and memory asked for early."""
        resize(source, out=out, config=config)
