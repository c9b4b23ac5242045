"""Hashes that change when what a variant computes may have changed, and otherwise stay.

They follow functions through their bytecode, closures and the globals that they name, down to
each kernel's text and headers. Line numbers, comments in Python and other variants do not count.
"""

from __future__ import annotations

import contextlib
import dis
import hashlib
import os
import pickle
import sys
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from kernellab.backends.kernel import Kernel
from kernellab.backends.sources import INCLUDE_DIR, assemble, read_text
from kernellab.errors import CompileError
from kernellab.harness.commands.tune.released import released_name, released_state
from kernellab.harness.lab import Lab, Variant
from kernellab.harness.lab.mistakes import PACKAGE_DIR, LabError, is_users
from kernellab.harness.measure.tensors import to_arrays
from kernellab.harness.process.shipping import is_generated_member

_PLAIN = (type(None), bool, int, float, str, bytes, tuple)
_CachedFunction = type(cache(print))
_SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx")


def digest(value: object, home: str = "") -> str:
    """Code in the package `home` counts as the lab's own, even if it is installed."""
    hashed = hashlib.sha256()
    try:
        _Hasher(SimpleNamespace(write=hashed.update), home).dump(value)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise LabError(f"the lab holds something whose changes cannot be seen: {error}") from None
    return hashed.hexdigest()[:32]


def code_digest(lab: Lab, variant: Variant) -> str:
    """A hash of all that decides how one config fares on one workload."""
    judging = (lab.inputs, lab.reference, lab.outputs, lab.inplace, lab.check, lab.tolerance)
    # A config is stored by its values' names, which do not say what a function or object does.
    named = [
        value
        for values in (*variant.space.values(), (variant.default or {}).values())
        for value in values
        if not _is_told_by_name(value)
    ]
    parts = (judging, lab.slices, variant.function, variant.applies, named)
    return digest(parts, _package(variant.function.__module__))


def _is_told_by_name(value: object) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_told_by_name, value))  # type: ignore[call-overload]
    is_dtype = isinstance(value, type) and issubclass(value, np.generic)
    return is_dtype or type(value) in _PLAIN or isinstance(value, np.generic | np.dtype)


def rules_digest(lab: Lab, variant: Variant) -> str:
    """A hash of all that decides which configs may win."""
    parts = (variant.space, variant.where, variant.default, lab.checks)
    return digest(parts, _package(variant.function.__module__))


class _Hasher(pickle.Pickler):
    def __init__(self, sink: Any, home: str) -> None:
        super().__init__(sink, protocol=4)
        self.fast = True  # Else the bytes depend on which equal strings are one object.
        self._home = home
        self._seen: dict[int, tuple[int, object]] = {}

    def persistent_id(self, value: Any) -> object:
        """What stands for a value in the hash; None leaves that to pickle."""
        if isinstance(value, _PLAIN):
            return None
        if isinstance(value, set | frozenset):
            return ("set", *sorted(digest(item, self._home) for item in value))
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if name := released_name(value):
            return name
        if isinstance(value, FunctionType):
            return self._function(value)
        return self._class(value) if isinstance(value, type) else _stand_in(value)

    def reducer_override(self, value: Any) -> Any:
        if state := released_state(value):
            return *value.__reduce_ex__(4)[:2], state
        return NotImplemented

    def _is_labs(self, module: str) -> bool:
        """The loader leaves a lab's modules out of sys.modules, and a notebook's has no file."""
        if module not in sys.modules or _package(module) in ("__main__", self._home):
            return True
        file = getattr(sys.modules[module], "__file__", None)
        return bool(file and is_users(file))

    def _class(self, kind: type) -> object:
        if not self._is_labs(kind.__module__):
            return kind.__module__, kind.__qualname__
        members = {
            name: member
            for name, member in vars(kind).items()
            if callable(member) or not name.startswith(("__", "_abc_"))
            if not is_generated_member(member)
        }
        return kind.__qualname__, kind.__bases__, members

    def _function(self, function: FunctionType) -> object:
        code, scope, reached = function.__code__, function.__globals__, []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                reached.append(cell.cell_contents)
        if not self._is_labs(module := scope.get("__name__", "")):
            is_operator = module.startswith("kernellab.ops")
            # A library's decorator may hold a function of the lab's.
            wrapped = list(filter(callable, reached))
            return module, code.co_qualname, wrapped, is_operator and _operators_digest()
        names = sorted({name for inner in _nested(code) for name in inner.co_names})
        reached += [module for inner in _nested(code) for module in _imports(inner, scope)]
        reached += [scope[name] for name in names if name in scope and name[:2] != "__"]
        # The list grows as it is walked, so that `package.module.function` is followed to its end.
        for target in reached:
            name = target.__name__ if isinstance(target, ModuleType) else None
            if name and (name == "kernellab" or self._is_labs(name)):
                members = (getattr(target, member) for member in names if hasattr(target, member))
                reached += [new for new in members if not any(new is old for old in reached)]
        # Which files a function makes kernels of is not known until it runs.
        makes_kernels = any(target is Kernel for target in reached)
        folder = Path(scope.get("__file__", "lab")).parent
        words = _words([[inner.co_consts for inner in _nested(code)], reached])
        sources = _sources_in(folder, list(words)) if makes_kernels else ()
        return code, function.__defaults__, function.__kwdefaults__, reached, tuple(sources)


def _stand_in(value: Any) -> object:
    if isinstance(value, Kernel):
        # Include folders count through the headers found in them, wherever they lie.
        options = (*value._options.macros, *value._options.flags)
        return value.name, value._source(fresh=True).digest, *options
    if isinstance(value, CodeType):
        names = (value.co_names, value.co_varnames, value.co_freevars)
        return value.co_code, value.co_consts, value.co_exceptiontable, names
    if isinstance(value, ModuleType):
        return "module", value.__name__.rpartition(".")[2]
    if isinstance(value, _CachedFunction):  # Pickle would take its name for all of it.
        return (value.__wrapped__,)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return (value.func,)
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.Tensor):  # Its pickle holds its address.
            return "tensor", to_arrays(value)
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return str(value), getattr(type(value), "digest", str)()  # That of `from_lab`.
    if isinstance(value, MappingProxyType):
        return tuple(value.items())
    return tuple(value) if isinstance(value, KeysView | ValuesView | ItemsView) else None


def _package(module: str) -> str:
    return module.partition(".")[0]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imports(code: CodeType, scope: dict[str, Any]) -> Iterator[ModuleType]:
    """The user's modules, and ours, that a function imports as it runs. Libraries stay unloaded."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(Exception):  # An import that fails shows in the trials.
                if level.argval or _is_watched(_package(step.argval)):
                    yield __import__(step.argval, scope, None, members.argval, level.argval)


def _is_watched(package: str) -> bool:
    spec = find_spec(package)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    files = (place for place in places if place and Path(place).is_absolute())
    return package == "kernellab" or any(map(is_users, files))


def _words(value: object) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _words(part)


def _sources_in(folder: Path, words: list[str]) -> Iterator[str]:
    """Hashes of the kernels that a function may make: those near it, and those that it names."""
    named = [folder / word.removeprefix("-I").strip() for word in words if word]
    files = sorted([*folder.glob("*"), *folder.glob("*/*")])
    files = [file for file in files if file.suffix.lower() in _SOURCE_SUFFIXES]
    files += [file for file in named if file.suffix.lower() == ".ptx"]
    include = []
    if {"include", "options"} & {*words}:
        files += [file for file in named if file.suffix.lower() in (*_SOURCE_SUFFIXES, ".cuh")]
        include = [str(place) for place in named if os.path.isdir(place)]
    for file in files:
        with contextlib.suppress(CompileError):  # What cannot be read is no variant's kernel.
            yield assemble(read_text(file), str(file), file.parent, include).digest


@cache
def _operators_digest() -> str:
    files = sorted([*(PACKAGE_DIR / "ops").rglob("*.*"), *INCLUDE_DIR.rglob("*.*")])
    return digest([file.read_bytes() for file in files if "__pycache__" not in file.parts])
