"""The back end that a lab's variant runs on, which its launches and operators then follow."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kernellab.backends.base import Array, Backend, Stream
from kernellab.backends.cache import BoundedCache
from kernellab.backends.dtypes import as_dtype
from kernellab.backends.layout import HostArray, Layout, dense
from kernellab.errors import KernelLabError

if TYPE_CHECKING:
    from kernellab.backends.launch import Launch


@dataclass
class Session:
    backend: Backend
    launches: list[Launch] | None = None
    """If a list, every launch is added to it."""
    allocate: Callable[[Layout], Array] | None = None
    """Replaces the back end's allocator for `scratch`, so that a check can guard and poison it."""
    allocate_zeros: Callable[[Layout], Array] | None = None
    """The same, for scratch that is `zeroed`."""
    trace: list[tuple[Launch, Stream, Sequence[Any]] | None] | None = None
    """If a list, it gets each call of a user's kernel, and None for other work on GPU memory."""
    is_repeat: bool = False
    """The same launches have just been checked, so the emulator skips their debug builds."""


class _Current(threading.local):
    session: Session | None = None


current = _Current()
_constants: BoundedCache[Array] = BoundedCache(256, 256 << 20)


@contextmanager
def activate(session: Session) -> Iterator[Session]:
    previous, current.session = current.session, session
    try:
        yield session
    finally:
        current.session = previous


def note_other_work() -> None:
    """GPU memory is being copied, filled or lent, so launches are not all that a trace needs."""
    if current.session is not None and current.session.trace is not None:
        current.session.trace.append(None)


def scratch(shape: int | Sequence[int], dtype: Any, *, zeroed: bool = False) -> Array:
    """Inside a variant: a temporary array on the back end that the variant runs on."""
    session = _session("scratch")
    layout = dense(np.broadcast_shapes(shape), as_dtype(dtype))
    if zeroed:
        return (session.allocate_zeros or session.backend.zeros)(layout)
    return (session.allocate or session.backend.empty)(layout)


def constant(make: Callable[..., HostArray], *arguments: Hashable) -> Array:
    """Inside a variant: the table `make(*arguments)` on its back end, built only once."""
    backend = _session("constant").backend
    # 1, 1.0 and True are one key to a dict, but may make different tables.
    key = (backend, make, arguments, *map(type, arguments))
    table = _constants.get(key)
    if table is None:
        values = np.asarray(make(*arguments))
        table = _constants.put(key, backend.constant(values), values.nbytes)
    return table


def multiprocessors() -> int:
    """Inside a variant: how many its GPU has, which sizes a grid of resident blocks."""
    return _session("multiprocessors").backend.multiprocessors


def _session(function: str) -> Session:
    if current.session is None:
        raise KernelLabError(f"kl.{function} works only inside a variant that a lab is running")
    return current.session
