"""The launches of one call of a variant, to be repeated on other tensors without its Python."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from kernellab.backends.base import Stream
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.launch import OPEN, Launch
from kernellab.backends.layout import Layout, dense
from kernellab.backends.session import Session

Step = Callable[[Stream, Sequence[Tensor]], None]
"""One launch, on a stream and on a call's inputs, outputs and scratch."""

_put_address = struct.Struct("Q").pack_into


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

    def calls(self) -> list[Step]:
        return [_patched(*step) or partial(_repacked, *step) for step in self.steps]


def _repacked(
    launch: Launch, values: list[View | DeviceArray], stream: Stream, tensors: Sequence[Tensor]
) -> None:
    launch(stream, *[_place(launch, value, tensors) for value in values])


def _place(launch: Launch, value: View | DeviceArray, tensors: Sequence[Tensor]) -> DeviceArray:
    if not isinstance(value, View):
        return value
    backend: Any = launch.backend
    address = tensors[value.tensor].data_ptr() + value.offset_bytes
    return DeviceArray(backend, address, value.layout, None)


def _patched(launch: Launch, values: list[View | DeviceArray]) -> Step | None:
    """The quicker way, for the usual launch: one whose arrays are all plain pointers to tensors."""
    pointers = [
        (leaf.offset, value.tensor, value.offset_bytes)
        for leaf, value in zip(launch._open, values, strict=True)
        if leaf.value is OPEN and leaf.kind.is_pointer and isinstance(value, View)
    ]
    if launch._variables or len(pointers) < len(values):
        return None
    backend: Any = launch.backend
    null = DeviceArray(backend, 0, dense((0,), np.dtype(np.uint8)), None)
    template, run = launch._pack([null] * len(values)), launch.program.run

    def step(stream: Stream, tensors: Sequence[Tensor]) -> None:
        packed = bytearray(template)
        for at, tensor, offset_bytes in pointers:
            _put_address(packed, at, tensors[tensor].data_ptr() + offset_bytes)
        run(launch, bytes(packed), (), stream)

    return step
