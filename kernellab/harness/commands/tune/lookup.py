"""The tuned config of a variant for this machine's device, from the store."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from kernellab.backends.dtypes import as_dtype
from kernellab.errors import KernelLabError
from kernellab.harness.commands.tune.store import Store, StorePath, WinnerKey, store_path
from kernellab.harness.engine.machines import Wanted, choose_machines
from kernellab.harness.lab import Config, Lab, Variant
from kernellab.harness.lab.loading import Target, load
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.lab.selection import Selection, workload_points
from kernellab.harness.records import Machine, Scalar, as_scalar
from kernellab.harness.records.tune import UNSOUND, Contest, best_single, config_key


def tuned_config(
    lab: Target,
    variant: str | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    backend: str | None = None,
    store: StorePath = None,
    default: Config | None = None,
) -> Config:
    """What `tune` chose on this model of device, for `variant` or the last one that has configs.

    It is the best single config for the tuned workloads that agree with `parameters`, which for
    one workload is its winner; otherwise, for those that the lab lists. If the variant has changed
    since it was tuned, `default` is returned, and without one a KernelLabError is raised.
    """
    (machine,), _ = choose_machines(Wanted.for_timing(backend))
    chosen, tuned = _last_tunable([loaded.lab for loaded in load(lab)], variant, machine)
    key, path = WinnerKey.of(chosen, tuned, machine), store_path(store)
    contests, is_stale = [], False
    if path.exists():
        with Store(path) as opened:
            contests, is_stale = opened.contests(key), opened.has_other_version(key)
    points = workload_points(chosen, machine.backend, Selection())
    keys = {config_key(point.parameters) for point in points}
    listed = [contest for contest in contests if config_key(contest.parameters) in keys]
    # Workloads may have been tuned in separate runs, none of which knew of the later failures.
    barred = {
        config_key(row.config)
        for contest in listed
        for row in contest.rows
        if row.outcome.status in UNSOUND
    }
    agreeing = _agreeing(contests, parameters) if parameters else ()
    best = best_single(agreeing or listed or contests, barred)
    if best is not None:
        return {name: _original(tuned, name, value) for name, value in best.row.config.items()}
    if default is not None:
        return default
    if contests:
        problem = "has no config that passed on all of those workloads"
    else:
        problem = "has changed since it was tuned" if is_stale else "has not been tuned"
    raise KernelLabError(
        f"{tuned.name} of {chosen.name} {problem} on {machine.summary()}, by {path}. "
        "Run `kernellab tune` on the lab, or pass default="
    )


def _last_tunable(labs: Sequence[Lab], name: str | None, machine: Machine) -> tuple[Lab, Variant]:
    """The last variant that can be tuned here, from the first of a file's labs that has one."""
    selection, backend = Selection(variants=[name] if name else ()), machine.backend
    for lab in labs:
        for variant in reversed(selection.choose_variants(lab, backend)):
            if variant.is_tunable and (name or variant.runs_on(machine.architecture)):
                return lab, variant
    raise LabError(f"{labs[0].name} has no {backend} variant{f' {name}' * bool(name)} with configs")


def _agreeing(contests: Sequence[Contest], parameters: Mapping[str, Any]) -> list[Contest]:
    known = {name: None for contest in contests for name in contest.parameters}
    if contests and (unknown := parameters.keys() - known):
        raise ValueError(
            f"no tuned workload has a parameter {min(unknown)!r}; they have {', '.join(known)}"
        )
    return [
        contest
        for contest in contests
        if all(
            _spelling(name, contest.parameters.get(name)) == _spelling(name, value)
            for name, value in parameters.items()
        )
    ]


def _spelling(name: str, value: Any) -> object:
    """One spelling for a shape, be it a list, tuple or torch.Size, and one for each dtype."""
    if name == "dtype" and value is not None:
        with contextlib.suppress(TypeError):
            return as_dtype(value).name
    plain = as_scalar(tuple(value) if isinstance(value, list | tuple) else value)
    if isinstance(plain, str):
        return plain.lower().replace("[", "(").replace("]", ")").replace(",)", ")")
    return plain


def _original(variant: Variant, name: str, stored: Scalar) -> Any:
    """A record holds a tuple, a dtype or a function as text."""
    values = [*variant.space.get(name, ()), (variant.default or {}).get(name)]
    key = config_key({name: stored})
    return next((value for value in values if config_key({name: value}) == key), stored)
