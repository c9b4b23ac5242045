"""What a worker puts round a lab's code: limits of time and memory, and a handler of its death.

Outside a worker they do nothing.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle

from kernellab.harness.lab import mistakes

HANDLER_FILE = "death-handler"
"""A pickled function in the worker's folder, which the parent calls if the worker dies now."""
_POLL_S = 0.05

is_serving = threading.Event()
_is_retiring = threading.Event()
is_retiring = _is_retiring.is_set
_has_handler = threading.Lock()


@dataclass(frozen=True)
class WorkerDied:
    """Stands for the result of an item during which the worker died."""

    timed_out: bool
    cause: str


@contextlib.contextmanager
def timeout(seconds: float) -> Iterator[None]:
    """In a worker, the process dies if the body takes longer, compilation apart. 0 is no limit.

    The operating system ends it, so it does not matter who holds the GIL.
    """
    if not is_serving.is_set() or threading.current_thread() is not threading.main_thread():
        yield
        return
    remaining, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, remaining)


@contextlib.contextmanager
def if_it_dies(handler: Callable[[WorkerDied], object]) -> Iterator[None]:
    """Should the worker die in the body, `handler` gives the item's result. The outermost holds."""
    if not (is_serving.is_set() and _has_handler.acquire(blocking=False)):
        yield
        return
    file = Path(sys.argv[1], HANDLER_FILE)
    try:
        file.write_bytes(cloudpickle.dumps(handler))
        yield
    finally:
        file.unlink(missing_ok=True)
        _has_handler.release()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """In a worker, what the body prints is dropped, so that a case's many calls print once."""
    if not is_serving.is_set():
        yield
        return
    with open(os.dup(1), "wb") as stdout, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(stdout.fileno(), 1)


@contextlib.contextmanager
def memory_limit(nbytes: int) -> Iterator[None]:
    """In a worker, the process dies soon after the body has filled so much more memory."""

    def own_bytes() -> int:
        _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")

    def watch(max_bytes: int) -> None:
        while not has_ended.wait(_POLL_S):
            if own_bytes() > max_bytes:
                os._exit(1)

    has_ended = threading.Event()
    if is_serving.is_set():
        threading.Thread(target=watch, args=(own_bytes() + nbytes,), daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def limit_lab_code(seconds: float) -> None:
    """In a worker, end the command if a function of the lab takes longer."""
    complaint = f"it did not return within {seconds:g} s; a longer --timeout gives it more"

    @contextlib.contextmanager
    def limited(function: object) -> Iterator[None]:
        stalled = partial(_blame_stall, mistakes.at_definition(function, complaint))
        with if_it_dies(stalled), timeout(seconds):
            yield

    if is_serving.is_set():
        mistakes.while_in_lab = limited


def _blame_stall(complaint: str, death: WorkerDied) -> WorkerDied:
    if death.timed_out:
        raise mistakes.LabError(complaint) from None
    return death


def retire() -> None:
    """Ask for a new process after the item at hand, as after a fault that spoils a GPU context."""
    _is_retiring.set()
