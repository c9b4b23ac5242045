"""Verdicts follow the measurements, listings the files, and a copy loses nobody's edits."""

from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

import kernellab as kl
from kernellab import notebook as nb
from kernellab.cli import app
from kernellab.harness.records import storage
from kernellab.notebook import measuring


@pytest.mark.parametrize(
    ("workload", "options", "verdict"),
    [
        ("n=1", {}, "It holds."),
        ("n=2", {}, "It does not hold."),
        ("", {}, "It holds on 1 of these 2 workloads."),
        ("n=1", {"gain_under": 1.1}, "It does not hold."),
        ("n=2", {"gain_under": 1.1}, "It holds."),
    ],
)
def test_a_claim_is_judged_by_the_run(run, workload, options, verdict):
    assert f"“Faster.” {verdict}" in repr(
        nb.claim(run.only(workload), "Faster.", "slow", "fast", **options)
    )


def test_a_gain_within_noise_proves_no_claim(run):
    assert "does not hold" in repr(nb.claim(run.only("n=2"), "", "fast", "slow"))


def test_sentences_hold_the_measured_figures(run, capsys):
    assert "must move 10 MB. On A card, a copy moves as much in 10.0 µs" in repr(nb.limit(run))
    nb.step(run, "fast")
    assert "fast takes 20.0 µs, 2.00× as fast as slow" in capsys.readouterr().out
    nb.step(run.only("n=2"), "fast", against="torch")
    assert "1.34× as long as torch" in capsys.readouterr().out
    assert [line.tone for line in nb.scoreboard(run).blocks()[0].lines] == ["plain", "warning"]


@pytest.mark.parametrize(
    ("answer", "expected", "mark"),
    [
        (..., 1, "Not answered yet."),
        (0, 0, "Right."),
        (" 12 ", 12, "Right."),
        ("Gather ", "gather", "Right."),
        ([1, 2], (1, 2), "Right."),
        (1, (1, 1), "Not yet. Hint."),
        ("twelve", 12, "Not yet. Hint."),
        (float("nan"), 12, "Not yet. Hint."),
    ],
)
def test_exercises_are_marked(answer, expected, mark):
    assert repr(nb.check(answer, expected, "Hint.")) == mark


def test_a_diff_comes_from_the_files(tmp_path):
    text = "// Idea\nvoid other() {\n}\n\ntemplate <int n>\nvoid f(int x) {\n  {\n  }\n  old();\n}"
    (tmp_path / "a.cu").write_text(text)
    (tmp_path / "b.cu").write_text(text.replace("old", "new").replace("\n", "\r\n"), "utf-8-sig")
    lines = repr(nb.diff(tmp_path / "a.cu", tmp_path / "b.cu", "f")).splitlines()
    assert lines[3:6] == ["+// Idea", " template <int n>", " void f(int x) {"]
    assert lines[-3:] == ["-  old();", "+  new();", " }"]
    with pytest.raises(ValueError, match="no function named g"):
        nb.source(tmp_path / "a.cu", "g")


def test_with_no_gpu_a_recording_is_narrowed_and_labelled(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(measuring, "has_gpu", lambda: False)
    lab = kl.Lab(
        "_lab",
        inputs=print,
        reference=print,
        workloads=[dict(n=1), dict(n=2), dict(n=3)],
        label=lambda n: rf"n={n} <b>$\oops$",
    )
    for name in ("slow", "fast"):
        lab.variant(name=name)(lambda out: None)
    file = tmp_path / "run.json"
    storage.save(run, file)
    (found,) = nb.measure(lab, workload="n=2", variant="slow", recording=file).measurements
    assert [(row.name, row.time_us) for row in found.rows] == [("slow", 80)]
    assert "recorded run" in capsys.readouterr().out
    lab.workloads.append(dict(n=4))
    nb.measure(lab, workload=["n=2", "n=4"], recording=file)
    text = capsys.readouterr().out
    assert "The recorded run lacks n=4" in text
    assert "No time for" not in text


def test_with_no_gpu_an_unrecorded_variant_shows_its_counts(monkeypatch, capsys):
    monkeypatch.setattr(measuring, "has_gpu", lambda: False)
    lab = nb.load("nearest")
    gather = lab.variants["gather"]
    lab.variant(name="mine", applies=gather.applies)(partial(gather.function, block=64))
    run = nb.measure(lab, variant=["gather", "mine"], dtype="float16")
    recorded, added = run.measurements[0].ladder()
    assert recorded.timing
    assert added.timing is None
    nb.step(run, "mine")
    text = " ".join(capsys.readouterr().out.split())
    assert "No time for mine: there is no GPU here" in text
    assert "sectors/req" in text
    assert "No figure: mine was not timed" in text


def test_a_recorded_variant_that_does_not_apply_is_left_out(monkeypatch):
    monkeypatch.setattr(measuring, "has_gpu", lambda: False)
    names = ["fused_cast", "thread_per_output"]
    run = nb.measure("sum", workload="[268435456]", variant=names, recording="not yet made.json")
    assert [row.name for row in run.measurements[0].ladder()] == ["fused_cast"]


def test_with_no_gpu_a_new_lab_says_why_it_has_no_time(tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "has_gpu", lambda: False)
    lab = kl.Lab(
        "mine",
        inputs=lambda rng, n: rng.random(n),
        reference=np.copy,
        checks=[dict(n=1)],
        workloads=[dict(n=9)],
    )
    kernel = kl.Kernel.from_source("__global__ void f(double* y, double* x) { *y = *x; }", "f")
    lab.variant(name="copy")(lambda out, x: kernel.launch(out, x, grid=1, block=1))
    untimed = nb.measure(lab, recording=tmp_path / "none.json")
    assert not untimed.executed
    nb.step(untimed, "copy")
    for said in (nb.limit(untimed), nb.scoreboard(untimed)):
        assert "No figure" in repr(said)


def test_copying_never_overwrites(tmp_path):
    folder = tmp_path / "my notebooks"

    def copy():
        result = CliRunner().invoke(app, ["notebooks", str(folder)])
        assert result.exit_code == 0, result.output
        return result.output

    copy()
    edited, deleted, *rest = sorted(folder.glob("*.ipynb"))
    assert len(rest) == 6
    assert len(list(folder.glob("results/*.json"))) == 8
    edited.write_text("mine")
    deleted.unlink()
    assert f"Kept your {edited}" in copy()
    assert edited.read_text() == "mine"
    assert deleted.exists()
    assert CliRunner().invoke(app, ["notebooks", str(edited)]).exit_code == 2
