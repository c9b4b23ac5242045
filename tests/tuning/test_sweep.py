"""Who wins, on a runner whose times are scripted."""

import math
from collections import Counter
from functools import partial

import pytest

import kernellab as kl
from kernellab.harness.commands import tune as run_module
from kernellab.harness.commands.tune import TuneOptions, lookup, run_tune, sweep
from kernellab.harness.engine import steps
from kernellab.harness.lab.loading import load
from kernellab.harness.lab.selection import Selection
from kernellab.harness.records import Machine, Outcome, Retiming, Status, Timing, Trial
from kernellab.harness.records.tune import best_single


class Scripted:
    """`script(stage, n, **config)` gives a time in µs, or a failure's status."""

    machines = (Machine("cpu", "scripted", "none", threads=1),)

    def __init__(self, script):
        self.script, self.calls, self.notes = script, Counter(), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def trial(self, stage, job, candidate):
        self.calls[stage] += 1
        answer = self.script(stage, **job.parameters, **candidate.config)
        if isinstance(answer, Status):
            return Trial(Outcome(answer, "scripted"))
        return Trial(Outcome(Status.OK), None if stage == "check" else Timing((answer,) * 3))

    def run(self, step, job, candidates):
        stage = "check" if step is steps.check else "screen"
        return ((place, self.trial(stage, job, each)) for place, each in enumerate(candidates))

    def retime(self, job, finalists, effort):
        trials = [self.trial("final", job, each) for each in finalists]
        return Retiming(trials, Timing((1.0,)), 8, None, None)


@pytest.fixture
def tune(monkeypatch):
    def tune(script, configs, *, sizes=(10,), where=None, timeout=None, only=None, **options):
        lab = kl.Lab(
            "lab",
            inputs=lambda rng, n: n,
            reference=print,
            checks=[dict(n=1)],
            workloads=[dict(n=n) for n in sizes],
        )
        lab.variant(backend="cpu", configs=configs, where=where, name="rung")(lambda **_: None)
        runner = Scripted(script)
        monkeypatch.setattr(run_module, "LocalRunner", lambda *_: runner)
        chosen = TuneOptions(timeout_s=timeout, **options)
        (tuning,) = run_tune(load(lab), Selection(**only or {}), chosen, lambda *_: None).tunings
        tune.lookup = partial(kl.tuned_config, lab)
        return tuning, runner.calls

    monkeypatch.setattr(lookup, "choose_machines", lambda _: (Scripted.machines, []))
    return tune


def winners(tuning):
    return [each.winner() and each.winner().config for each in tuning.contests]


def test_the_final_decides_and_not_a_lucky_screening(tune):
    times = {"screen": [100.0, 90.0, 101.0, 400.0], "final": [100.0, 120.0, 100.5, 1.0]}
    tuning, _ = tune(lambda stage, n, k: times.get(stage, times["final"])[k], {"k": range(4)})
    (contest,) = tuning.contests
    assert contest.winner().config == {"k": 0}
    assert [row.config for row in contest.ties()] == [{"k": 2}]
    assert contest.finalists == (0, 1, 2)
    assert [row.time_us for row in contest.rows] == [100, 120, 100.5, 400]


def test_the_best_single_config_need_not_win_anywhere(tune):
    times = {1: [1.0] * 3, 10: [10.0, 14.0, 30.0], 20: [300.0, 130.0, 100.0]}
    tuning, _ = tune(lambda stage, n, k: times[n][k], {"k": range(3)}, sizes=(10, 20))
    assert winners(tuning) == [{"k": 0}, {"k": 2}]
    best = best_single(tuning.contests)
    assert (best.row.config, best.workload, best.loss) == ({"k": 1}, "n=10", pytest.approx(0.4))


@pytest.mark.parametrize(
    ("where", "status", "expected"),
    [
        (("screen", 20), Status.WRONG, [30, 30]),
        (("screen", 20), Status.CRASHED, [30, 30]),
        (("final", 20), Status.WRONG, [30, 30]),
        (("check", 1), Status.WRONG, [30, 30]),
        (("check", 1), Status.ERROR, [30, 30]),
        (("screen", 20), Status.TIMED_OUT, [0, 30]),
        (("final", 20), Status.ERROR, [0, 30]),
    ],
)
def test_the_thirty_fastest_fail_somewhere(tune, where, status, expected):
    def script(stage, n, k):
        return status if (stage, n) == where and k < 30 else 10.0 + k

    tuning, _ = tune(script, {"k": range(40)}, sizes=(10, 20))
    assert winners(tuning) == [{"k": k} for k in expected]
    assert best_single(tuning.contests).row.config == {"k": 30}
    assert tuning.contests[1].rows[0].outcome.status is status


def test_nothing_wins_if_nothing_passes(tune):
    tuning, _ = tune(lambda stage, n, k: Status.COMPILE_ERROR, {"k": range(3)})
    assert winners(tuning) == [None]
    assert best_single(tuning.contests) is None


def test_only_what_is_new_runs_again(tune):
    def script(stage, n, k):
        return Status.TIMED_OUT if k == 1 else 10.0 * (1 + k)

    assert tune(script, {"k": range(5)})[1]["screen"] == 5
    tuning, calls = tune(script, {"k": range(5)})
    assert (tuning.reused, calls) == (5, {})
    assert tune(script, {"k": range(7)})[1] == {"screen": 2}
    assert tune(script, {"k": range(7)}, sizes=(10, 20))[1]["screen"] == 7
    assert tune(script, {"k": range(7)}, timeout=1)[1] == {}
    assert tune(script, {"k": range(7)}, timeout=99)[1] == {"screen": 1}
    assert tune(script, {"k": range(7)}, fresh=True)[1]["screen"] == 7


def bowl(stage, n, a, b, c, kind):
    if a > 16:
        return Status.COMPILE_ERROR
    return 10 + math.hypot(a - 13, b - 4, c - 9) + 5 * (kind != "y")


BOWL = {"a": range(20), "b": range(20), "c": range(20), "kind": ["x", "y", "z"]}


def test_a_search_keeps_to_its_budget_and_constraints_and_beats_chance(tune):
    def where(a, b, c, kind):
        return (a + b) % 2 == 1

    tuning, calls = tune(bowl, BOWL, where=where, trials=30)
    assert (calls["screen"], tuning.space) == (30, 12_000)
    tuning, calls = tune(bowl, BOWL, where=where, trials=120)
    (contest,) = tuning.contests
    assert (calls["screen"], tuning.reused, len(contest.rows)) == (90, 30, 120)
    assert all(where(**row.config) for row in contest.rows)
    # About 2% of the space is this good, so chance would find two or three.
    assert sum(row.time_us < 14.5 for row in contest.rows) > 12


def test_a_new_workload_tries_the_best_stored_configs_within_the_budget(tune):
    def script(stage, n, k):
        return 100.0 - k

    tune(script, {"k": range(50)})
    tuning, calls = tune(script, {"k": range(50)}, sizes=(10, 20), trials=4)
    assert calls["screen"] == 4
    assert [row.config["k"] for row in tuning.contests[1].rows] == [0, 47, 48, 49]


def test_a_budget_larger_than_the_space_tries_it_once(tune):
    assert tune(lambda stage, n, k: 1.0 + k, {"k": range(11)}, trials=99)[1]["screen"] == 11


def test_a_search_stops_when_its_seconds_are_spent(tune, monkeypatch):
    ticks = []

    class Clock:
        monotonic = staticmethod(lambda: float(len(ticks)))

    for module in (sweep, run_module):
        monkeypatch.setattr(module, "time", Clock)

    def script(*words, **named):
        ticks.append(None)
        return bowl(*words, **named)

    assert tune(script, BOWL, sizes=(10, 20), seconds=20.5)[1]["screen"] == 21
    tuning, _ = tune(script, BOWL, sizes=(30, 40), seconds=0.5)
    assert all(winners(tuning))


def test_a_space_over_the_limit_is_refused_before_anything_runs(tune):
    with pytest.raises(kl.KernelLabError, match=r"24,000 configs.*--trials or --seconds"):
        tune(pytest.fail, BOWL)


def test_a_repeated_value_is_tried_once_and_two_of_one_name_are_refused(tune):
    assert tune(lambda stage, n, k: 1.0, {"k": [1, 2, 2]})[1]["screen"] == 2
    with pytest.raises(kl.KernelLabError, match="could not be told apart"):
        tune(pytest.fail, {"k": [lambda: 1, lambda: 2]})


def test_a_config_that_is_wrong_in_another_run_wins_nowhere(tune):
    def script(stage, n, k):
        return Status.WRONG if (n, k) == (20, 1) else 100.0 - k

    def on(number):
        return winners(tune(script, {"k": range(2)}, sizes=(10, 20), only={"points": [number]})[0])

    assert (on(1), on(2)) == ([{"k": 1}], [{"k": 0}])
    assert tune.lookup(parameters={"n": 10}) == {"k": 0}
    assert on(1) == [{"k": 0}]


def test_workloads_that_the_lab_does_not_list_count_only_when_asked_for(tune):
    def script(stage, n, k):
        return {0: [Status.CRASHED] * 2, 20: [10.0, 90.0]}.get(n, [11.0, 10.0])[k]

    tune(script, {"k": range(2)}, sizes=(10, 20))
    assert tune.lookup() == {"k": 0}
    tune(script, {"k": range(2)}, only={"parameters": {"n": 0}})
    assert tune.lookup() == {"k": 1}
    assert tune.lookup(parameters={"n": 20}) == {"k": 0}


def test_a_value_whose_name_holds_an_address_is_found_again(tune):
    values = [partial(lambda: 1) for _ in range(2)]
    for reused, value in enumerate(values):
        assert tune(lambda stage, n, k: 1.0, {"k": [value]})[0].reused == reused
    tune(lambda stage, n, k: 1.0, {"k": values[:1]}, only={"parameters": {"n": 5}})
    assert tune.lookup() == {"k": values[0]}
