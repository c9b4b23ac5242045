"""The layouts and numbers that Python shares with the interpreter."""

import ctypes
from ctypes import c_bool, c_char_p, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

WARP_SIZE = 32
SECTOR_BYTES = 32

Space = IntEnum("Space", "GLOBAL SHARED LOCAL CONSTANT")
Operation = IntEnum("Operation", "READ WRITE ATOMIC", start=0)

SUMS = ("requests", "lanes", "used_bytes", "sectors", "new_sectors", "wavefronts", "conflicts")


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


SPAN = _record(start="u8", size="u8", writeable="?", space="u1")
SITE_COUNTS = _record(
    address="u8",
    **dict.fromkeys(SUMS, "u8"),
    hottest="u8",
    hottest_blocks="u4",
    site="u4",
    operation="u1",
    space="u1",
    width="u1",
)
TRACE_RECORD = _record(
    address="u8",
    **dict.fromkeys(("block", "request", "site", "barriers"), "u4"),
    thread="u2",
    bytes="u1",
    operation="u1",
)


class Request(ctypes.Structure):
    """`Launch` in interpreter/running/machine.h."""

    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_uint32 * 3),
        ("dynamic_shared_bytes", c_uint32),
        ("multiprocessors", c_uint32),
        ("spans", c_void_p),
        ("span_count", c_uint64),
        ("parameters", c_char_p),
        ("parameter_bytes", c_uint64),
        ("chosen_blocks", c_void_p),
        ("chosen_count", c_uint64),
        ("instruction_budget", c_uint64),
        ("access_budget", c_uint64),
        ("trace_limit", c_uint64),
        ("is_cooperative", c_bool),
        ("is_profiled", c_bool),
        ("is_rehearsal", c_bool),
    )


def copy_records(place: tuple[int, int], dtype: np.dtype[np.void]) -> NDArray[Any]:
    address, count = place
    return np.frombuffer(ctypes.string_at(address, count * dtype.itemsize), dtype)
