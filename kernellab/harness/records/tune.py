"""What a tuning run found, and which configs that makes the winners."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernellab.harness.records import Machine, Measurement, Row, Run, Status, as_scalars

UNSOUND = (Status.WRONG, Status.CRASHED)
"""A config that ends so on one workload wins on none. Other failures may be a matter of size."""


def config_key(config: Mapping[str, Any]) -> str:
    return json.dumps(as_scalars(config), sort_keys=True)


@dataclass(frozen=True)
class Contest(Measurement):
    """The configs of one variant that were tried on one workload, the default first."""

    number: int = 0
    """The workload's place in the lab's list, from 1. 0 if the user made it up."""
    finalists: tuple[int, ...] = ()
    """The rows that passed the lab's checks too, and were timed again in alternation."""

    def leaders(self) -> list[Row]:
        """The finalists, fastest first."""
        return sorted((self.rows[n] for n in self.finalists), key=lambda row: row.time_us)

    def winner(self) -> Row | None:
        return next(iter(self.leaders()), None)

    def ties(self) -> list[Row]:
        """The other finalists that noise cannot tell from the winner."""
        leaders = self.leaders()
        best = leaders[0].timing if leaders else None
        return [row for row in leaders[1:] if best and row.timing and row.timing.ties(best)]


@dataclass(frozen=True)
class Compromise:
    """One config for several workloads."""

    row: Row
    """The config's row on the workload where it loses most."""
    workload: str
    loss: float
    """Its time there over the winner's, less one."""


def best_single(contests: Sequence[Contest], barred: Collection[str] = ()) -> Compromise | None:
    """The finalist whose worst loss is least, of those that passed on every workload."""
    tables = [{config_key(row.config): row for row in contest.rows} for contest in contests]
    finalists = (config_key(row.config) for contest in contests for row in contest.leaders())
    best_us = [winner.time_us for contest in contests if (winner := contest.winner())]
    if not contests or len(best_us) < len(contests):
        return None
    ratios = {
        key: [table[key].time_us / best for table, best in zip(tables, best_us, strict=True)]
        for key in finalists
        if key not in barred and all(key in table and table[key].timing for table in tables)
    }
    if not ratios:
        return None
    key = min(ratios, key=lambda key: (max(ratios[key]), math.prod(ratios[key])))
    worst = ratios[key].index(max(ratios[key]))
    return Compromise(tables[worst][key], contests[worst].workload, ratios[key][worst] - 1)


@dataclass(frozen=True)
class Tuning:
    """One variant on one model of device."""

    lab: str
    variant: str
    machine: Machine
    space: int
    """How many configs there were to choose from."""
    contests: tuple[Contest, ...]
    reused: int = 0
    """How many trials came from the store."""


@dataclass(frozen=True)
class TuneRun(Run):
    tunings: tuple[Tuning, ...]

    @property
    def failures(self) -> list[Contest]:
        """Where nothing won, or a config was wrong or crashed."""
        return [
            contest
            for tuning in self.tunings
            for contest in tuning.contests
            if not contest.finalists or any(row.outcome.status in UNSOUND for row in contest.rows)
        ]

    @property
    def executed(self) -> bool:
        return any(contest.finalists for tuning in self.tunings for contest in tuning.contests)
