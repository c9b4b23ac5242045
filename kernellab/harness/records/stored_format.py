"""The keys under which records are stored, in result files and in the tuning store."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
import warnings
from functools import cache
from typing import Any

from kernellab.harness.records import Status

# By record type. A key is read into the field of its name, or is written "key:field". It is never
# renamed or reused, and a new one needs a default, so that older files still open.
KEYS: dict[str, str] = {
    "Machine": """backend device compiler architecture driver threads multiprocessors
        max_shared_bytes""",
    "Launched": """kernel source count grid block threads shared_bytes registers spill_bytes
        occupancy limiter""",
    "Outcome": "status message error launches finding warnings doubts hard_inputs",
    "Timing": "samples_us host_us wall_us host_bound extra_bytes",
    "Trial": "outcome timing",
    "Retiming": "trials copy moved_bytes flops peak_flops",
    "Row": "name outcome config timing is_peer is_default is_inaccurate",
    "Measurement": "lab workload parameters bytes rows shipped copy flops peak_flops is_headline",
    "BenchRun": "version created seed machine measurements sources libraries notes warnings strict",
    "Check": "lab variant backend case outcome config reproduce",
    "VerifyRun": "version created seed machines checks warnings notes strict",
    "Access": """file line text argument space operation requests lanes used_bytes sectors
        wavefronts conflicts hottest width""",
    "Compilation": """registers spill_bytes local_bytes shared_bytes instructions divisions
        loads_at_once occupancy limiter ptx sass""",
    "KernelModel": """name launches grid block threads accesses memory_bytes barriers
        warp_operations blocks blocks_run cut_short compilation tensor_instructions
        tensor_flops tensor_operands""",
    "Explanation": """lab workload variant outcome config needed_bytes kernels bottleneck reason
        next_suspects""",
    "ExplainRun": "version created seed architecture explanations notes warnings strict",
    "Contest": """lab workload parameters bytes rows shipped copy flops peak_flops is_headline
        number finalists""",
    "Tuning": "lab variant machine space contests reused",
    "TuneRun": "version created seed tunings notes warnings strict",
}
_NOT_FINITE = ("inf", "-inf", "nan")
"""JSON has no numbers for these, so they are stored as text."""


@cache
def fields_by_key(kind: type) -> dict[str, dataclasses.Field[Any]]:
    """A record type's stored keys, or those of its nearest base class that has some."""
    declared = next(KEYS[base.__name__] for base in kind.__mro__ if base.__name__ in KEYS)
    fields = {field.name: field for field in dataclasses.fields(kind)}
    entries = (entry.split(":") for entry in declared.split())
    return {names[0]: fields[names[-1]] for names in entries}


def encode(value: Any) -> Any:
    """A record as JSON holds it. Fields that are empty dicts or hold their default are left out."""
    kind: type = type(value)
    if dataclasses.is_dataclass(value):
        return {
            key: encode(item)
            for key, field in fields_by_key(kind).items()
            if (item := getattr(value, field.name)) not in (field.default, {})
        }
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode(kind: Any, value: Any, source: object) -> Any:
    """The inverse of `encode`, for a type or type hint. `source` names the file in warnings."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return value if type(value) in arguments else decode(arguments[0], value, source)
    if origin in (tuple, list) and isinstance(value, list):
        return origin(decode(arguments[0], item, source) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: decode(arguments[1], item, source) for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _decode_record(kind, value, source)
    if kind is Status or (kind is float and (type(value) is int or value in _NOT_FINITE)):
        return kind(value)
    if type(value) is not kind:
        raise TypeError(f"{str(value)[:40]!r} is not of type {getattr(kind, '__name__', kind)}")
    return value


_type_hints = cache(typing.get_type_hints)


def _decode_record(kind: Any, stored: dict[str, Any], source: object) -> Any:
    fields, hints = fields_by_key(kind), _type_hints(kind)
    for key in stored.keys() - fields.keys():
        warnings.warn(
            f"{source} gives a {kind.__name__} the key {key!r}, which this kernellab does not know "
            "and cannot use; a newer one may have written it",
            stacklevel=1,
        )
    arguments = {}
    for key, field in fields.items():
        hint = hints[field.name]
        if key in stored or typing.get_origin(hint) is dict:
            arguments[field.name] = decode(hint, stored.get(key, {}), source)
    return kind(**arguments)
