"""The launches of one call of a variant, to be repeated on other tensors without its Python."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernellab.backends.base import Stream
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.launch import Launch
from kernellab.backends.layout import Layout
from kernellab.backends.session import Session


class View(NamedTuple):
    """An array within one of a call's tensors."""

    tensor: int
    offset_bytes: int
    layout: Layout


@dataclass(frozen=True)
class Replay:
    steps: list[tuple[Launch, list[View | DeviceArray]]]
    """Each launch with its arrays. Those that are not views are tables, which it only reads."""

    @classmethod
    def of(cls, session: Session, stream: Stream, arrays: Sequence[DeviceArray]) -> Replay | None:
        """What the session did to `arrays`, if it only launched kernels on them and on `stream`."""
        assert session.trace is not None
        assert session.launches is not None
        if len(session.trace) != len(session.launches) or None in session.trace:
            return None
        places = {id(array._owner): (n, array._pointer) for n, array in enumerate(arrays)}
        steps = []
        for launch, used_stream, values in filter(None, session.trace):
            # An operator's launch may carry addresses in other ways than as its arrays.
            if [type(value) for value in values] != [DeviceArray] * len(launch._open):
                return None
            written = [array for array, writes in launch.uses(values) if writes]
            if used_stream != stream or any(id(array._owner) not in places for array in written):
                return None
            step: list[View | DeviceArray] = []
            for array in values:
                if id(array._owner) in places:
                    tensor, start = places[id(array._owner)]
                    step.append(View(tensor, array._pointer - start, array._layout))
                else:
                    step.append(array)
            steps.append((launch, step))
        return cls(steps)

    def __call__(self, stream: Stream, addresses: Sequence[int]) -> None:
        for launch, values in self.steps:
            backend: Any = launch.backend
            launch(
                stream,
                *[
                    DeviceArray(backend, addresses[value[0]] + value[1], value[2], None)
                    if type(value) is View
                    else value
                    for value in values
                ],
            )
