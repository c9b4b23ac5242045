"""`new`, `tune` and the lookup from end to end, with real workers and a real store."""

import csv
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import kernellab as kl
from kernellab.harness.commands.tune import lookup
from kernellab.harness.commands.tune import store as store_module
from kernellab.harness.commands.tune.store import Store, store_path
from kernellab.harness.records import NOT_APPLICABLE, Machine, storage


def test_broken_configs_are_labelled_rows_and_cannot_win(run, flawed_lab, tmp_path):
    files = [word for kind in ("json", "csv", "header") for word in (f"--{kind}", tmp_path / kind)]
    done = run("tune", flawed_lab, "--backend", "cpu", "--timeout", "1", *files)
    assert done.exit_code == 1
    assert "5 configs failed: 1 compile error, 2 wrong, 1 crashed, 1 timed out." in done.output
    assert "flawed.cpp:2" in done.output
    assert "on case n=7: out: the last 3 elements were never written" in done.output
    lines = csv.DictReader((tmp_path / "csv").read_text().splitlines())
    assert {line["config.kind"]: line["status"] for line in lines} == {
        "right": "ok",
        "typo": "compile error",
        "lazy": "wrong",
        "fault": "crashed",
        "hang": "timed out",
        "no tail": "wrong",
        "also right": "ok",
    }
    (contest,) = storage.read(tmp_path / "json").tunings[0].contests
    assert {row.config["kind"] for row in contest.leaders()} == {"right", "also right"}
    assert kl.tuned_config(flawed_lab, backend="cpu") == contest.winner().config
    assert (
        f'FLAWED_TWICE_KIND "{contest.winner().config["kind"]}"'
        in (tmp_path / "header").read_text()
    )
    with pytest.raises(kl.CheckError, match="7 trials, 7 from the store"):
        kl.tune(flawed_lab, backend="cpu", timeout=1)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_ended_resumes(stalling_lab, await_stall, ending):
    command = [sys.executable, "-m", "kernellab", "tune", stalling_lab, "--backend", "cpu"]
    with subprocess.Popen(command) as process:
        await_stall()
        process.send_signal(ending)
    assert process.returncode == (130 if ending == signal.SIGTERM else -ending)
    (tuning,) = kl.tune(stalling_lab, backend="cpu", show=False).tunings
    assert (tuning.reused, len(tuning.contests[0].rows)) == (3, 8)


def test_a_trial_whose_worker_was_killed_runs_again(stalling_lab):
    text = stalling_lab.read_text()
    stalling_lab.write_text(text.replace("time.sleep(25)", "os.kill(os.getpid(), 9)"))
    for status in ("crashed", "ok"):
        result = kl.tune(stalling_lab, backend="cpu", config={"step": 3}, check=False, show=False)
        assert result.tunings[0].contests[0].rows[0].outcome.status == status


def test_a_new_lab_verifies_tunes_and_is_stale_after_an_edit(run, tmp_path):
    folder = tmp_path / "2nd try's $sum"
    assert run("new", folder).exit_code == 0
    checks = kl.verify(folder, backend=["emulator", "cpu"], show=False).checks
    assert {check.backend for check in checks if check.outcome.status.passed} == {"emulator", "cpu"}
    assert run("tune", folder, "--backend", "cpu").exit_code == 0
    assert kl.tuned_config(folder, backend="cpu").keys() == {"grain"}

    (kernel,) = folder.glob("*.cpp")
    kernel.write_text(edited := kernel.read_text().replace("+ y[i]", "- y[i]"))
    with pytest.raises(kl.KernelLabError, match="has changed since it was tuned"):
        kl.tuned_config(folder, backend="cpu")
    done = run("tune", folder, "--backend", "cpu")
    assert done.exit_code == 1
    assert "0 from the store" in done.output
    assert "no config passed" in done.output

    done = run("new", folder)
    assert (done.exit_code, kernel.read_text()) == (2, edited)
    assert "exists already" in done.output


def test_tuning_uses_the_thread_count_that_a_lookup_will(stalling_lab, tmp_path):
    (tmp_path / "stall").unlink()
    kl.set_num_threads(37)
    try:
        (tuning,) = kl.tune(stalling_lab, backend="cpu", config={"step": 1}, show=False).tunings
        assert tuning.machine.threads == 37
        assert kl.tuned_config(stalling_lab, backend="cpu") == {"step": 1}
    finally:
        kl.set_num_threads(None)


def test_a_lookup_gives_each_workloads_winner_as_the_lab_wrote_it(tmp_path):
    lab = kl.Lab(
        "lookup",
        inputs=lambda rng, shape, dtype: rng.random(shape).astype(dtype),
        reference=np.negative,
        workloads=[dict(shape=(n, 2), dtype="float16") for n in (1, 2, 3, 4)],
    )

    # Each workload refuses all configs but one, so that no clock picks the winner.
    @lab.variant(
        backend="cpu",
        configs={"tile": [(1, 2), (2, 2)], "kind": [np.float32]},
        applies=lambda x: len(x) < 4,
    )
    def picky(out, x, *, tile, kind):
        assert tile[0] % 2 == len(x) % 2
        out[...] = -x

    def lookup(**options):
        return kl.tuned_config(lab, backend="cpu", store=tmp_path / "a b.db", **options)

    assert lookup(default={"tile": None}) == {"tile": None}
    with pytest.raises(kl.KernelLabError, match="picky of lookup has not been tuned"):
        lookup()
    assert not (tmp_path / "a b.db").exists()

    kl.tune(lab, backend="cpu", store=tmp_path / "a b.db", workload=[1, 3], show=False)
    assert lookup() == lookup(parameters={"shape": (9, 9)}) == {"tile": (1, 2), "kind": np.float32}
    result = kl.tune(lab, backend="cpu", store=tmp_path / "a b.db", show=False)
    assert [each.number for each in result.tunings[0].contests] == [1, 2, 3]
    assert "No one config passed on every workload" in repr(result)
    assert lookup(parameters={"shape": [2, 2], "dtype": "FP16"})["tile"] == (2, 2)
    with pytest.raises(kl.KernelLabError, match="no config that passed on all"):
        lookup()
    with pytest.raises(ValueError, match="no tuned workload has a parameter 'shap'"):
        lookup(parameters={"shap": (2, 2)})


def test_a_mistake_in_the_lab_is_told_at_its_line(run, stalling_lab):
    stalling_lab.write_text(stalling_lab.read_text().replace("rng.random(n)", "rng.randum(n)"))
    done = run("tune", stalling_lab, "--backend", "cpu")
    assert done.exit_code == 2
    assert "stalling.py:6: AttributeError" in done.output
    assert "Traceback" not in done.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--backend emulator", "is not speed"),
        ("--trials 0", "trials must be from 1"),
        ("--seconds nan", "seconds must be a positive"),
        ("--scheduler=", "address is empty"),
        ("--scheduler http://127.0.0.1:1", "unknown address scheme"),
        ("--scheduler 127.0.0.1", "missing port"),
        ("--scheduler tls://127.0.0.1:1", "no certificates"),
        ("--store same --csv same", "a file of its own"),
    ],
)
def test_what_cannot_be_done_exits_with_2(run, flawed_lab, words, message):
    done = run("tune", flawed_lab, *words.split())
    assert done.exit_code == 2
    assert message in done.output


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [("optuna", "--trials=1", "tune"), ("distributed", "--scheduler=", "cluster")],
)
def test_a_missing_extra_is_named(run, flawed_lab, monkeypatch, module, option, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in run("tune", flawed_lab, option).output


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("my notes\n" * 99), "not a database"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "another program's"),
        (lambda path: execute(path, "PRAGMA user_version = 2"), "a newer kernellab"),
    ],
)
def test_a_store_that_is_not_ours_is_refused_and_left_alone(run, flawed_lab, spoil, message):
    with Store(path := store_path(None)):
        spoil(path)
    before = path.read_bytes()
    done = run("tune", flawed_lab)
    assert (done.exit_code, path.read_bytes()) == (2, before)
    assert message in done.output


def test_the_store_drops_its_oldest_trials(monkeypatch):
    monkeypatch.setitem(store_module._MAX_ROWS, "trials", 2)
    with Store(store_path(None)) as store:
        for config in "abca":
            store.add_trial("study", "problem", config, 1, NOT_APPLICABLE)
        store.trim()
        assert store.trials("study", "problem", 1).keys() == {"c", "a"}


@pytest.mark.gpu
def test_a_new_lab_tunes_on_the_gpu(run, tmp_path):
    run("new", tmp_path / "axpy")
    (tuning,) = kl.tune(tmp_path / "axpy", parameters={"n": 1 << 20}, show=False).tunings
    assert (tuning.machine.backend, len(tuning.contests[0].rows)) == ("cuda", 5)
    assert kl.tuned_config(tmp_path / "axpy") == tuning.contests[0].winner().config


def test_a_lab_in_place_with_two_outputs_and_two_launches(flawed_lab, cuda_backend):
    lab = flawed_lab.with_name("residual.py")
    outcomes = [each.outcome for each in kl.verify(lab, backend=cuda_backend, show=False).checks]
    if cuda_backend == "cuda":
        outcomes += [row.outcome for row in kl.tune(lab, show=False).tunings[0].contests[0].rows]
    passed = [outcome for outcome in outcomes if outcome.status.passed]
    assert len(passed) == (6 if cuda_backend == "cuda" else 4)
    assert {tuple(each.kernel for each in outcome.launches) for outcome in passed} == {
        ("add", "fold")
    }


@pytest.mark.parametrize(("architecture", "last"), [("sm_80", "plain"), ("sm_90", "hopper")])
def test_a_lookup_passes_over_a_variant_that_the_gpu_cannot_run(architecture, last, monkeypatch):
    gpu = Machine("cuda", "a GPU", "", architecture)
    monkeypatch.setattr(lookup, "choose_machines", lambda _: ([gpu], []))
    lab = kl.Lab("lab", inputs=np.ones, reference=np.copy)
    for name, needs in [("plain", None), ("hopper", "sm_90a")]:
        lab.variant(name=name, needs=needs, configs={"k": [1]})(lambda out, x, k: None)
    with pytest.raises(kl.KernelLabError, match=f"{last} of lab has not been tuned"):
        kl.tuned_config(lab)
