"""Finds arrays inside the containers in which a lab may keep them."""

import copy
import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernellab.harness.lab.random_arrays import TiledArray

ARRAYS = (np.ndarray, TiledArray)


def map_arrays(function: Callable[[Any], Any], value: Any, kind: Any = ARRAYS) -> Any:
    """`value` with `function` applied to each array in it. What holds none is not copied."""
    if isinstance(value, kind):
        return function(value)
    if not (old := _members(value)):
        return value
    new = {key: map_arrays(function, member, kind) for key, member in old.items()}
    if all(new[key] is old[key] for key in old):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(list(new.values()))
    twin = copy.copy(value)
    for key, member in new.items():
        if isinstance(twin, list | dict):
            twin[key] = member
        else:
            object.__setattr__(twin, key, member)  # It may be frozen.
    return twin


def arrays_in(value: Any, kind: Any = ARRAYS) -> list[Any]:
    if isinstance(value, kind):
        return [value]
    return [array for member in _members(value).values() for array in arrays_in(member, kind)]


def as_tuple(returned: Any) -> tuple[Any, ...]:
    """What a function of a lab returned, which is one value or a tuple of them."""
    return returned if isinstance(returned, tuple) else (returned,)


def _members(value: Any) -> dict[Any, Any]:
    if type(value) in (int, float, str, bool):
        return {}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    return value if isinstance(value, dict) else {}
