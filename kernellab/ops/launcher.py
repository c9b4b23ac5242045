"""Launches for operators, which must plan a new shape in a few microseconds.

`prepare_launch` checks all that a user might get wrong, and takes a hundred. Here what depends on
the build alone is done once, and a new shape costs one `struct.pack`.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from kernellab.backends.base import Array, Backend, Program, Stream
from kernellab.backends.cache import BoundedCache
from kernellab.backends.kernel import Kernel, load_program
from kernellab.backends.launch import Dim3, Geometry, Launch
from kernellab.backends.packing import check_field_names
from kernellab.backends.parameters import Parameter, offsets
from kernellab.backends.session import current
from kernellab.ops.divisor import divisor_fields
from kernellab.ops.native.arrays import reader

Fields = Mapping[str, Any]

_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}


class Launcher:
    """A kernel whose first parameters are addresses, with the names of the macros that it needs."""

    def __init__(self, kernel: Kernel, *macro_names: str) -> None:
        self._kernel, self._macro_names = kernel, macro_names
        self._builds: BoundedCache[_Build] = BoundedCache(1024)

    def prepare(
        self,
        backend: Backend,
        macros: tuple[Hashable, ...],
        grid: int | Dim3 | None,
        block: int | Dim3 | None,
        shared: int,
        fields: Fields,
    ) -> Launch:
        """A launch to call as `launch(stream, *arrays)`. Pointers past those arrays are null.

        `fields` gives the other parameters by name: a dict for a struct, a list for an array (a
        short one ends in zeros), a number for a `kl::Divisor` or an address, or bytes for any of
        them. A C++ kernel has no `grid`, and `block` is its threads.
        """
        build = self._builds.get((backend, macros))
        if build is None:
            defines = dict(zip(self._macro_names, macros, strict=True))
            build = _Build(backend, load_program(self._kernel, backend, defines), fields)
            self._builds.put((backend, macros), build)
        if grid is None:
            return _PlannedLaunch(build, Geometry(threads=block), fields)  # type: ignore[arg-type]
        grid = grid if isinstance(grid, tuple) else (grid, 1, 1)
        block = block if isinstance(block, tuple) else (block, 1, 1)  # type: ignore[assignment]
        return _PlannedLaunch(build, Geometry(grid, block, shared), fields)  # type: ignore[arg-type]


class _Build:
    """One compilation, and how its parameters are packed."""

    def __init__(self, backend: Backend, program: Program, fields: Fields) -> None:
        self.backend, self.program = backend, program
        names = [parameter.name for parameter in program.parameters]
        first = min([names.index(name) for name in fields if name in names], default=len(names))
        if set(fields) != set(names[first:]):
            raise TypeError(f"{program.unit.name} takes {names[first:]}, but got {list(fields)}")
        self.pointers = [parameter for parameter in program.parameters if parameter.is_pointer]
        self.writes = [not parameter.is_const for parameter in self.pointers]
        starts = offsets(program.parameters)
        placed = [
            (start, parameter, f"fields[{parameter.name!r}]", fields[parameter.name])
            for start, parameter in list(zip(starts, program.parameters, strict=True))[first:]
        ]
        self.pack: Callable[[Fields], bytes] = _packer(placed, program.parameter_bytes)


_Placed = tuple[int, Parameter, str, Any]
"""An offset, a type, the expression for its value in terms of `fields`, and an example of that."""


def _packer(placed: list[_Placed], size: int) -> Callable[[Any], bytes]:
    """Written as one expression, packing takes a fifth of the time of a walk over the fields."""
    scope: dict[str, Any] = {"divisor_fields": divisor_fields}
    codes, values, end = "=", [], 0
    for offset, kind, value, example in (part for whole in placed for part in _parts(*whole)):
        code = kind.code
        if isinstance(example, bytes):
            pass
        elif element := kind.element:
            scope[f"pack_{offset}"] = _list_packer(kind, element)
            value = f"pack_{offset}({value})"
        elif kind.is_struct:
            code, value = "qII", f"*divisor_fields({value})"
        elif not kind.is_pointer and kind.dtype is not None and kind.dtype.kind == "f":
            code = _FLOAT_CODES[kind.size]
        codes, end = f"{codes}{offset - end}x{code}", offset + kind.size
        values.append(value)
    scope["pack"] = struct.Struct(f"{codes}{max(size - end, 0)}x").pack
    return eval(f"lambda fields: pack({', '.join(values)})", scope)  # type: ignore[no-any-return]


def _parts(offset: int, kind: Parameter, value: str, example: Any) -> Iterator[_Placed]:
    if not isinstance(example, Mapping):
        yield offset, kind, value, example
        return
    for name, (start, field) in check_field_names(kind, list(example)).items():
        if name in example:
            named = replace(field, name=f"{kind.name}.{name}")
            yield from _parts(offset + start, named, f"{value}[{name!r}]", example[name])


def _list_packer(kind: Parameter, element: Parameter) -> Callable[[Sequence[Any]], bytes]:
    """The first element that it meets shows how all are given."""
    pack, most = None, kind.shape[0]

    def pack_list(items: Sequence[Any]) -> bytes:
        nonlocal pack
        if len(items) > most:
            raise ValueError(f"{kind.name} has {most} elements, but got {len(items)}")
        if not items:
            return b""
        if pack is None:
            pack = _packer(
                [(0, replace(element, name=kind.name), "fields", items[0])], element.size
            )
        return b"".join(map(pack, items))

    return pack_list


class _PlannedLaunch(Launch):
    """It trusts its planner, and checks nothing."""

    def __init__(self, build: _Build, geometry: Geometry, fields: Fields) -> None:
        self.backend, self.program, self.geometry = build.backend, build.program, geometry
        self._build, self._packed = build, build.pack(fields)

    def __call__(self, stream: Stream, *values: Any) -> None:
        session = current.session
        if session is not None and session.launches is not None:
            session.launches.append(self)
        self.program.run(self, reader.with_addresses(self._packed, values), values, stream)

    def arrays(self, values: Sequence[Any]) -> list[tuple[str, Array, bool]]:
        pointers = self._build.pointers
        return [
            (pointers[n].name, array, not pointers[n].is_const)
            if n < len(pointers)
            else (f"reached[{n - len(pointers)}]", array, False)
            for n, array in enumerate(values)
        ]

    def uses(self, values: Sequence[Any]) -> list[tuple[Any, bool | None]]:
        return list(zip_longest(values, self._build.writes))
