"""Loads the interpreter, and drives one launch through it."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_bool, c_char_p, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernellab.backends import native
from kernellab.backends.emulator import build, records
from kernellab.backends.emulator.memory import Region, merge
from kernellab.backends.launch import Geometry

BLOCK_LIMIT_S = 15.0
"""Processor time after which one block counts as endless."""
_SUSPECT_AFTER_S = 1.0
_ALARM_MARGIN_S = 0.4

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "kl_answer": (c_char_p,),
    "kl_load": (c_void_p, c_char_p, c_char_p, c_void_p),
    "kl_unload": (None, c_void_p),
    "kl_mark_users_file": (None, c_void_p, c_uint32),
    "kl_lines": (c_char_p, c_void_p, c_uint32),
    "kl_begin": (None, c_void_p, c_void_p),
    "kl_advance": (c_uint64,),
    "kl_fingerprint": (c_uint64,),
    "kl_report": (c_char_p, c_bool),
    "kl_end": (None,),
}

# The interpreter holds one launch and one answer.
_turn = threading.Lock()
os.register_at_fork(
    before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
)


@dataclass(frozen=True)
class Mode:
    """How much of a launch runs, and what is kept of it. A budget of 0 is no limit."""

    is_profiled: bool = False
    trace_limit: int = 0
    access_budget: int = 0
    """A profiled launch that would make more runs only a sample of its blocks."""
    instruction_budget: int = 0
    """Of warps' instructions, after which the launch is cut short."""
    blocks: Sequence[int] = ()
    """If there are any, only their clusters run."""
    is_rehearsal: bool = False
    """It prints nothing, and its writes are undone."""


@dataclass(frozen=True)
class Outcome:
    report: dict[str, Any]
    """As `kl_report` in interpreter/library.cpp writes it."""
    sites: NDArray[Any]
    trace: NDArray[Any]


class _Overdue(NamedTuple):
    is_endless: bool
    """As far as can be told. Otherwise blocks were still ending."""
    deed: str


@cache
def _load() -> ctypes.CDLL:
    library = native.load_library(build.interpreter_image())
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@contextmanager
def interpreter() -> Iterator[ctypes.CDLL]:
    with _turn:
        yield _load()


def parse_answer(answer: bytes) -> Any:
    return json.loads(answer.decode(errors="replace"))


def execute(
    module: int,
    geometry: Geometry,
    multiprocessors: int,
    packed: bytes,
    arrays: Sequence[Region],
    mode: Mode,
) -> Outcome:
    """Runs until the end, the first finding, the time limit or the end of a budget."""
    fields = [(span.start, span.size, span.writeable, span.space) for span in merge(arrays)]
    spans, blocks = np.array(fields, records.SPAN), np.array(mode.blocks, np.uint64)
    request = records.Request(
        grid=geometry.grid,
        block=geometry.block,
        cluster=geometry.cluster or (1, 1, 1),
        dynamic_shared_bytes=geometry.shared,
        multiprocessors=multiprocessors,
        spans=spans.ctypes.data,
        span_count=len(spans),
        parameters=packed,
        parameter_bytes=len(packed),
        chosen_blocks=blocks.ctypes.data,
        chosen_count=len(blocks),
        instruction_budget=mode.instruction_budget,
        access_budget=mode.access_budget,
        trace_limit=mode.trace_limit,
        is_cooperative=geometry.cooperative,
        is_profiled=mode.is_profiled,
        is_rehearsal=mode.is_rehearsal,
    )
    with interpreter() as library:
        try:
            library.kl_begin(module, ctypes.byref(request))
            overdue = _advance(library)
            report = parse_answer(library.kl_report(overdue is not None))
            sites = records.copy_records(report.get("sites", (0, 0)), records.SITE_COUNTS)
            trace = records.copy_records(report.get("trace", (0, 0)), records.TRACE_RECORD)
        finally:
            library.kl_end()
    if overdue and report["finding"]:
        report["finding"] |= overdue._asdict()
    if report.get("printed"):
        sys.stdout.write(report["printed"])
    return Outcome(report, sites, trace)


def _advance(library: ctypes.CDLL) -> _Overdue | None:
    """Runs the launch in short steps, between which Python can see a Ctrl-C."""
    last_progress, since, states = 1, time.thread_time(), set[int]()
    while progress := library.kl_advance():
        if progress != last_progress:
            last_progress, since, states = progress, time.thread_time(), set()
        elapsed = time.thread_time() - since
        if elapsed > BLOCK_LIMIT_S:
            return _Overdue(True, f"is still running after {BLOCK_LIMIT_S:g} s")
        if _is_alarm_near():
            return _Overdue(last_progress == 1, "is still running at the time limit")
        # Looking at the whole state is slow, so a long block is looked at only now and then.
        if elapsed > _SUSPECT_AFTER_S + len(states) ** 2 / 100:
            if (state := library.kl_fingerprint()) in states:
                return _Overdue(True, "goes round and round, and nothing changes")
            states.add(state)
    return None


def _is_alarm_near() -> bool:
    """A worker's time limit is an alarm that ends the process, before it could name a line."""
    remaining, _ = signal.getitimer(signal.ITIMER_REAL)
    return 0 < remaining < _ALARM_MARGIN_S and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
