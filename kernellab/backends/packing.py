"""Python values laid out as a kernel's structs, arrays and parameter buffer hold them."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernellab.backends.base import Backend
from kernellab.backends.parameters import Parameter, layout_format


class _Open:
    """Stands for an argument that each call supplies."""


OPEN = _Open()


@dataclass(frozen=True)
class Descriptor(ABC):
    """A struct argument that is made from an array, which the kernel reaches through it."""

    array: Any

    @abstractmethod
    def encode(self, array: Any, backend: Backend) -> bytes:
        """The struct's bytes, for `array` as it lies on the back end."""


class Leaf(NamedTuple):
    """A value that is packed whole. Its type is named by its path, like `p.rows[2].data`."""

    offset: int
    kind: Parameter
    value: Any

    @property
    def array(self) -> Any:
        return self.value.array if isinstance(self.value, Descriptor) else self.value

    @property
    def is_open(self) -> bool:
        return self.array is OPEN

    @property
    def is_reached(self) -> bool:
        """Whether the kernel gets an array's address."""
        return isinstance(self.value, Descriptor) or (
            self.kind.is_pointer and self.value is not None
        )

    @property
    def is_written(self) -> bool:
        """Whether the kernel may write the array. A descriptor's `const` says nothing of that."""
        return self.is_reached and (isinstance(self.value, Descriptor) or not self.kind.is_const)


def leaves(kind: Parameter, value: Any, offset: int = 0) -> Iterator[Leaf]:
    """Takes a dict apart by field and a list by element. As in C, a short list ends in zeros."""
    if isinstance(value, Mapping) and kind.is_struct:
        fields = check_field_names(kind, list(value))
        for name, held in value.items():
            start, field = fields[name]
            yield from leaves(replace(field, name=f"{kind.name}.{name}"), held, offset + start)
    elif isinstance(value, list | tuple) and (element := kind.element):
        if len(value) > kind.shape[0]:
            raise ValueError(f"{kind.name} has {kind.shape[0]} elements, but got {len(value)}")
        for index, held in enumerate(value):
            named = replace(element, name=f"{kind.name}[{index}]")
            yield from leaves(named, held, offset + index * element.size)
    else:
        yield Leaf(offset, kind.given(value), value)


def check_field_names(kind: Parameter, given: Sequence[str]) -> dict[str, tuple[int, Parameter]]:
    """A struct's offsets and types by name, if `given` names each field, or one of a union's."""
    _check_all_fields_known(kind)
    fields = {field.name: (start, field) for start, field in kind.fields}
    if unknown := [name for name in given if name not in fields]:
        raise TypeError(f"{kind.name} has no field {unknown[0]!r}; it has {', '.join(fields)}")

    def rivals(name: str) -> list[str]:
        start, field = fields[name]
        return [
            other
            for other in given
            if start - fields[other][1].size < fields[other][0] < start + field.size
        ]

    if missing := [name for name in fields if not rivals(name)]:
        raise TypeError(f"{kind.name} needs a value for {', '.join(missing)}")
    if shared := next((names for names in map(rivals, given) if len(names) > 1), None):
        raise TypeError(f"in {kind.name}, {' and '.join(shared)} share a union: give one of them")
    return fields


def _check_all_fields_known(kind: Parameter) -> None:
    """A gap that alignment does not explain holds a field whose name could not be found."""
    advice = "pass the struct as a ctypes.Structure or as bytes"
    if bit_fields := [field.name for _, field in kind.fields if not field.size]:
        raise TypeError(f"{kind.name}.{bit_fields[0]} is a bit-field or a reference; {advice}")
    end = 0
    for start, size in [*((start, field.size) for start, field in kind.fields), (kind.size, 0)]:
        if kind.size > 1 and start - end >= min(start & -start or 1, kind.alignment):
            raise TypeError(
                f"{kind.name} has a field at byte {end} that is private, or declared outside "
                f"your files or by pasting names; {advice}"
            )
        end = max(end, start + size)


class Packing:
    """A buffer whose fixed values are checked and converted once, and open ones at each call."""

    def __init__(
        self, backend: Backend, found: Sequence[Leaf], size: int, first_position: int = 0
    ) -> None:
        in_memory = sorted(found, key=lambda leaf: leaf.offset)
        slots = {leaf.offset: slot for slot, leaf in enumerate(in_memory)}
        self._pack = struct.Struct(layout_format((leaf[:2] for leaf in in_memory), size)).pack
        self._fields = [_convert(backend, leaf) for leaf in in_memory]
        self._open = [
            (position, slots[leaf.offset], _converter(backend, leaf))
            for position, leaf in enumerate(
                (leaf for leaf in found if leaf.is_open), first_position
            )
        ]

    def pack(self, values: Sequence[Any]) -> bytes:
        fields = self._fields.copy()
        for position, slot, convert in self._open:
            fields[slot] = convert(values[position]) if convert else values[position]
        return self._pack(*fields)


def _convert(backend: Backend, leaf: Leaf) -> int | bytes:
    _, kind, value = leaf
    if leaf.is_open:
        return 0
    if isinstance(value, Descriptor):
        return kind.convert(value.encode(value.array, backend))
    is_host_array = kind.element is not None and isinstance(value, np.ndarray)
    description = (value.dtype, False) if is_host_array else backend.describe(value)
    if description is None:
        return kind.convert(value)
    kind.check_array(*description)
    return backend.address(value) if kind.is_pointer else _contents(kind, value)


def _converter(backend: Backend, leaf: Leaf) -> Callable[[Any], int | bytes] | None:
    _, kind, value = leaf
    if isinstance(value, Descriptor):
        return lambda array: kind.convert(value.encode(array, backend))
    if kind.element is not None:
        return lambda array: _contents(kind, array)
    return backend.address if kind.is_pointer else None


def _contents(kind: Parameter, array: Any) -> bytes:
    kind.check_contents(array)
    return (array if isinstance(array, np.ndarray) else array.get()).tobytes()
