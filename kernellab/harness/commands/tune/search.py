"""Which configs to try next, when there is no time for all. Optuna's TPE sampler proposes them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from kernellab.errors import require_extra
from kernellab.harness.lab import Config


def load_optuna() -> Any:
    return require_extra("optuna", "tune", "a budget of trials or seconds needs Optuna")


class Search:
    """Configs are known by their place in `configs`, and are points of a grid.

    It keeps no history of its own, so a search that resumes from the store is like any other.
    """

    def __init__(self, configs: Sequence[Config], seed: int) -> None:
        self._optuna, self._seed = load_optuna(), seed
        names = list(configs[-1])
        # A default config may lie outside the space.
        self._numbers = np.flatnonzero([config.keys() == set(names) for config in configs])
        axes = [_axis([configs[n][name] for n in self._numbers.tolist()]) for name in names]
        self._points = np.stack([places for places, _ in axes], axis=1)
        self._is_ordered = np.array([is_ordered for _, is_ordered in axes])
        self._last = self._points.max(axis=0)
        kinds = self._optuna.distributions
        self._distributions = {
            name: kinds.IntDistribution(0, int(last))
            if is_ordered
            else kinds.CategoricalDistribution(range(last + 1))
            for name, last, is_ordered in zip(names, self._last, self._is_ordered, strict=True)
        }

    def propose(self, times_us: Mapping[int, float], count: int) -> list[int]:
        """Up to `count` configs that are not in `times_us`, where a failure's time is infinite."""
        is_tried = np.isin(self._numbers, list(times_us))
        study = self._new_study(len(times_us))
        for number, point in zip(self._numbers[is_tried], self._points[is_tried], strict=True):
            trial = self._optuna.trial.create_trial(
                params=dict(zip(self._distributions, point.tolist(), strict=True)),
                distributions=self._distributions,
                value=math.log(times_us[number]),
            )
            study.add_trial(trial)
        chosen = []
        for _ in range(min(count, int(np.count_nonzero(~is_tried)))):
            wanted = study.ask(self._distributions).params
            steps = np.abs(self._points - [wanted[name] for name in self._distributions])
            distances = np.where(self._is_ordered, steps / np.maximum(self._last, 1), steps > 0)
            # A proposal that `where` forbids, or that has been tried, goes to the nearest left.
            nearest = np.where(is_tried, np.inf, distances.sum(axis=1)).argmin()
            is_tried[nearest] = True
            chosen.append(int(self._numbers[nearest]))
        return chosen

    def _new_study(self, tried: int) -> Any:
        optuna = self._optuna
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            seed = int(np.random.SeedSequence([self._seed, tried]).generate_state(1)[0])
            return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        finally:
            optuna.logging.set_verbosity(verbosity)


def _axis(values: Sequence[Any]) -> tuple[Any, bool]:
    """Each value's place among the distinct ones, and whether neighbours are alike."""
    is_ordered = all(issubclass(kind, Real) for kind in set(map(type, values)))
    labels = values if is_ordered else list(map(str, values))
    return np.unique(labels, return_inverse=True)[1], is_ordered
