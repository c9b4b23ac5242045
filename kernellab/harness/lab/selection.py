"""Which variants, configs, cases and workloads of a lab a run covers."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from kernellab.backends.dtypes import as_dtype
from kernellab.harness.lab import Config, Lab, Parameters, Variant, Workloads, variant_backend
from kernellab.harness.lab.loading import Loaded
from kernellab.harness.lab.mistakes import LabError, blame
from kernellab.harness.records import as_scalar, as_scalars, settings_text

_MAX_SWEPT_CONFIGS = 10_000
_MIN_SIZE = 100
_NOT_IN_A_NUMBER = r"(?!(?<=\d)\d)"


@dataclass(frozen=True)
class Point:
    """A check or a workload."""

    number: int
    """Its place in the lab's list, from 1. 0 if the user made it up."""
    parameters: Parameters
    label: str
    is_headline: bool = False


@dataclass(frozen=True)
class Selection:
    """What is left empty narrows nothing. Names may be glob patterns, in any letter case."""

    labs: Sequence[str] = ()
    variants: Sequence[str] = ()
    shipped_only: bool = False
    config: Mapping[str, Any] = field(default_factory=dict)
    default_configs_only: bool = False
    dtypes: Sequence[str] = ()
    points: Sequence[str | int] = ()
    """Numbers of checks or workloads, or parts of their labels."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """With these, the first point chosen is run with them put in, and no other."""

    @property
    def narrows_points(self) -> bool:
        return bool(self.dtypes or self.points or self.parameters)

    def choose_labs(self, loaded: Sequence[Loaded]) -> list[Loaded]:
        _require("lab", self.labs, [entry.lab.name for entry in loaded])
        chosen = [entry for entry in loaded if _matches(entry.lab.name, self.labs)]
        if empty := [entry.lab.name for entry in chosen if not entry.lab.variants]:
            raise LabError(f"the lab {empty[0]} has no variant: add one with @lab.variant")
        variants = [variant for entry in chosen for variant in entry.lab.variants.values()]
        _require("variant", self.variants, [variant.name for variant in variants])
        entries = [name for variant in variants for name in variant.setting_names]
        _require("config entry", list(self.config), entries)
        return chosen

    def choose_variants(self, lab: Lab, backend: str) -> list[Variant]:
        variants = ladder(lab, backend)
        variants = variants[-1:] if self.shipped_only else variants
        return [variant for variant in variants if _matches(variant.name, self.variants)]

    def names(self, variant: Variant) -> bool:
        """Whether the variant was asked for by its own name, and not through a pattern."""
        return _plain(variant.name) in map(_plain, self.variants)

    def choose_configs(self, variant: Variant) -> list[Config]:
        """The configs that agree with `config`. A value outside the space makes one of its own."""
        with blame(variant.where):
            configs = variant.configs()
        if self.config:
            known = {_plain(name): name for name in variant.setting_names}
            if not all(_plain(name) in known for name in self.config):
                return []
            wanted = {known[_plain(name)]: value for name, value in self.config.items()}
            agreeing = [
                config
                for config in configs
                if all(name in config and _same(config[name], wanted[name]) for name in wanted)
            ]
            configs = agreeing or [configs[0] | wanted]
        return configs[:1] if self.default_configs_only else configs

    def sweep(self, variant: Variant) -> list[Config]:
        """The chosen configs, if there are few enough to run every one."""
        configs = self.choose_configs(variant)
        if len(configs) > _MAX_SWEPT_CONFIGS:
            raise LabError(
                f"{variant.name} has {len(configs):,} configs, and at most {_MAX_SWEPT_CONFIGS:,} "
                "are run in full. Narrow them with --config or --default-configs, or use `tune`"
            )
        return configs

    def choose_points(self, lab: Lab, listed: Sequence[Parameters]) -> list[Point]:
        points = [Point(n, given, label(lab, given)) for n, given in enumerate(listed, 1)]
        dtypes = {as_dtype(name) for name in self.dtypes}
        chosen = [point for point in points if not dtypes or _dtype_of(point) in dtypes]
        if self.points:
            chosen = [p for p in chosen if any(_is_named(p, n, len(points)) for n in self.points)]
        if not self.parameters:
            return chosen
        given = _spelt_as_declared(lab, self.parameters)
        parameters = dict(chosen[0].parameters if chosen else {})
        parameters |= {name: _like(parameters.get(name), value) for name, value in given.items()}
        return [Point(0, parameters, label(lab, parameters))] if chosen or not points else []


def _like(listed: Any, given: Any) -> Any:
    """A dtype that was typed by name, as PyTorch's if the lab lists it so."""
    torch = sys.modules.get("torch")
    if torch and isinstance(listed, torch.dtype) and isinstance(given, str):
        return getattr(torch, as_dtype(given).name)
    return given


def _spelt_as_declared(lab: Lab, parameters: Parameters) -> Parameters:
    """The parameters in the letter case that `inputs` uses. One that it lacks is refused."""
    declared = list(inspect.signature(lab.inputs).parameters.values())[1:]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared):
        return parameters
    names = [parameter.name for parameter in declared]
    spellings = {_plain(name): name for name in names}
    for name in parameters:
        if _plain(name) not in spellings:
            choices = ", ".join(names) or "nothing"
            raise LabError(f"{lab.name} has no parameter {name!r}; choose from {choices}")
    return {k if k in names else spellings[_plain(k)]: v for k, v in parameters.items()}


def ladder(lab: Lab, backend: str) -> list[Variant]:
    kind = variant_backend(backend)
    return [variant for variant in lab.variants.values() if variant.backend == kind]


def workload_points(lab: Lab, backend: str, selection: Selection) -> list[Point]:
    """The chosen workloads. A label that only another back end lists is run here all the same."""
    listed = _for_backend(lab.workloads, backend)
    headline = _for_backend(lab.headline or (), backend) or listed
    every = [*listed, *(workload for workload in headline if workload not in listed)]
    points = selection.choose_points(lab, every)
    labels = [wanted for wanted in selection.points if not _is_place(wanted, len(every))]
    if labels and not points and isinstance(lab.workloads, Mapping):
        others = [workload for group in lab.workloads.values() for workload in group]
        points = replace(selection, points=labels).choose_points(lab, others)
    return [replace(point, is_headline=point.parameters in headline) for point in points]


def _for_backend(workloads: Workloads, backend: str) -> Sequence[Parameters]:
    return workloads.get(backend, ()) if isinstance(workloads, Mapping) else workloads


def label(lab: Lab, parameters: Parameters) -> str:
    if lab.label is None:
        return settings_text(as_scalars(parameters)) or "(no parameters)"
    with blame(lab.label):
        return str(lab.label(**parameters))


def _plain(text: object) -> str:
    return str(text).strip().lower().replace("-", "_").replace(" ", "")


def _same(value: Any, wanted: Any) -> bool:
    return _plain(as_scalar(value)) == _plain(as_scalar(wanted))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    plain = _plain(name)
    return not patterns or any(
        plain == pattern or fnmatchcase(plain, pattern) for pattern in map(_plain, patterns)
    )


def _require(what: str, patterns: Sequence[str], names: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(_matches(name, [pattern]) for name in names):
            choices = ", ".join(dict.fromkeys(names)) or "nothing"
            raise LabError(f"there is no {what} {pattern!r}; choose from {choices}")


def _is_place(wanted: str | int, count: int) -> bool:
    """A large number past the end of the list is a size, which labels hold."""
    return str(wanted).strip().isdecimal() and int(wanted) <= max(count, _MIN_SIZE - 1)


def _is_named(point: Point, wanted: str | int, count: int) -> bool:
    if _is_place(wanted, count):
        return point.number == int(wanted)
    return label_holds(point.label, str(wanted))


def label_holds(text: str, part: str) -> bool:
    """Numbers match whole, or asking for n=1000 would also run n=100000000."""
    return any(
        re.search(f"{_NOT_IN_A_NUMBER}{re.escape(wanted)}{_NOT_IN_A_NUMBER}", reading)
        for wanted in _readings(part)
        for reading in _readings(text)
    )


def _readings(text: str) -> set[str]:
    """A label as a keyboard spells it, twice: 256,256 may be a shape or one number."""
    text = text.lower().replace("×", "x").replace("→", "->")
    text = re.sub(r"\b(\d+)e(\d\d?)\b", lambda power: power[1] + "0" * int(power[2]), text)
    ungrouped = re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text)
    return {_plain(re.sub(r"(?<=\d)[\s,x]+(?=\d)", "x", reading)) for reading in (text, ungrouped)}


def _dtype_of(point: Point) -> object:
    try:
        return as_dtype(point.parameters.get("dtype"))
    except TypeError:
        return None
