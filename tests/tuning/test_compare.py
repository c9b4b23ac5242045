"""The regression gate, on runs whose samples are made up."""

from dataclasses import replace

import numpy as np
import pytest

from kernellab.harness.commands.compare import compare
from kernellab.harness.records import (
    BenchRun,
    Machine,
    Measurement,
    Outcome,
    Row,
    Status,
    Timing,
    VerifyRun,
    storage,
)

GPU = Machine("cuda", "GPU", "NVRTC 13.0")


def timing(us, spread=0.002, count=15):
    return Timing(tuple((us * (1 + 2 * spread * np.linspace(-1, 1, count))).tolist()))


def row(result, name="rung", **fields):
    if isinstance(result, Status):
        return Row(name, Outcome(result, "it <b>broke</b>"), **fields)
    timed = result if isinstance(result, Timing) else timing(result)
    return Row(name, Outcome(Status.OK), timing=timed, **fields)


def bench(*rows, copy_us=80, machine=GPU):
    measurement = Measurement("lab", "n=1", {"n": 1}, 8, rows, "rung", timing(copy_us))
    return BenchRun("0.1.0", "today", 0, machine, (measurement,))


def verdicts(old, new, *arguments, **options):
    return [change.verdict for change in compare(old, new, *arguments, **options).changes]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (100, 101, "same"),
        (100, 105, "slower"),
        (105, 100, "faster"),
        (timing(100, 0.05), timing(105, 0.05), "inconclusive"),
        (timing(100, 0.05), timing(100, 0.05), "inconclusive"),
        (timing(100, 0.05), timing(130, 0.05), "slower"),
        (5, 5.4, "inconclusive"),
        (5, 7, "slower"),
        (timing(100, count=1), timing(105, count=1), "inconclusive"),
        (timing(100, count=1), timing(150, count=1), "slower"),
        (100, Timing((100.0, *[110.0] * 14)), "inconclusive"),
        (100, Status.WRONG, "newly failing"),
        (Status.SKIPPED, Status.CRASHED, "newly failing"),
        (Status.WRONG, Status.CRASHED, "still failing"),
        (Status.WRONG, 100, "fixed"),
        (100, Status.UNSUPPORTED, "inconclusive"),
    ],
)
def test_verdicts(old, new, verdict):
    assert verdicts([bench(row(old))], [bench(row(new))]) == [verdict]


def test_a_machine_that_slowed_down_is_no_regression():
    assert verdicts([bench(row(100))], [bench(row(108), copy_us=87)]) == ["inconclusive"]
    assert verdicts([bench(row(100))], [bench(row(150), copy_us=87)]) == ["slower"]


def test_a_busy_cpu_shows_in_the_copy_and_raises_no_alarm():
    def on_cpu(us, copy_spread):
        run = bench(row(timing(us, 0.02, 45)), machine=Machine("cpu", "CPU", "g++"))
        (each,) = run.measurements
        return [replace(run, measurements=(replace(each, copy=timing(800, copy_spread)),))]

    assert verdicts(on_cpu(900, 0.01), on_cpu(1250, 0.01)) == ["slower"]
    assert verdicts(on_cpu(900, 0.12), on_cpu(1250, 0.12)) == ["inconclusive"]


def test_repeats_show_the_noise_between_runs():
    slower = [bench(row(us)) for us in (105, 106, 105)]
    assert verdicts([bench(row(us)) for us in (100, 100.5, 100)], slower) == ["slower"]
    assert verdicts([bench(row(us)) for us in (100, 107, 99)], slower) == ["inconclusive"]


def test_rows_match_by_config_and_peers_do_not_count():
    old = bench(row(100, config={"a": 1, "b": 2}), row(9, "gone"), row(9, "torch", is_peer=True))
    new = bench(
        row(100, config={"b": 2, "a": 1}),
        row(500, config={"a": 2, "b": 2}),
        row(Status.WRONG, "broken"),
        row(90, "torch", is_peer=True),
    )
    assert verdicts([old], [new]) == ["same", "added", "newly failing", "removed"]


def test_noise_raises_no_alarm_and_hides_no_five_percent():
    rng = np.random.default_rng(0)

    def noisy(us):
        samples = us * rng.normal(1, 0.003) * (1 + rng.exponential(0.006, 15))
        return [bench(row(Timing(tuple(samples.tolist()))), copy_us=rng.normal(80, 0.1))]

    assert not any(compare(noisy(400), noisy(400)).alarms for _ in range(300))
    assert all(compare(noisy(400), noisy(420)).alarms for _ in range(300))


@pytest.fixture
def command(run, tmp_path):
    def command(old, new, *words):
        storage.save(old, tmp_path / "old/1.json")
        storage.save(new, tmp_path / "new.json")
        return run("compare", tmp_path / "old", tmp_path / "new.json", *words)

    return command


@pytest.mark.parametrize(
    ("new", "words", "status", "message"),
    [
        (bench(row(50)), "", 0, "1 faster"),
        (bench(row(110)), "", 1, "+10.0%"),
        (bench(row(110)), "--threshold 12%", 0, "1 same"),
        (bench(row(110)), "--threshold nan", 2, "the threshold must be"),
        (bench(row(Status.WRONG)), "", 1, "it <b>broke</b>"),
        (bench(row(100, "renamed")), "", 2, "No row was timed in both"),
        (bench(row(100), machine=replace(GPU, device="other")), "", 2, "different devices"),
        (bench(row(200), copy_us=160, machine=replace(GPU, device="b")), "--any-device", 1, "Old:"),
        (bench(row(100), machine=replace(GPU, compiler="NVRTC 14")), "", 0, "New: GPU, NVRTC 14"),
        (VerifyRun("0.1.0", "today", 0, (), ()), "", 2, "is not a benchmark"),
    ],
)
def test_exit_status(command, new, words, status, message):
    done = command(bench(row(100)), new, *words.split())
    assert done.exit_code == status
    assert message in done.output


def test_mending_the_only_rung_passes(command):
    assert command(bench(row(Status.WRONG)), bench(row(100))).exit_code == 0


def test_a_worse_default_is_a_regression(command):
    def with_default(chosen):
        return bench(*(row(100 * k, config={"k": k}, is_default=k == chosen) for k in (1, 2)))

    done = command(with_default(1), with_default(2))
    assert done.exit_code == 1
    assert "1 slower, 2 same." in done.output
    assert "k=1 to k=2" in done.output


def test_a_copy_of_another_size_is_not_drift():
    new = bench(row(150), copy_us=160)
    new = replace(new, measurements=(replace(new.measurements[0], bytes=16),))
    assert verdicts([bench(row(100))], [new]) == ["slower"]


def test_markdown_leads_with_the_regression_and_fits_a_comment(command, tmp_path):
    steady = [row(100, config={"k": k}) for k in range(2000)]
    old, new = (bench(*steady, row(us, "a|b")) for us in (100, 120))
    command(old, new, "--markdown", tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text()
    assert text.startswith("### Regression in 1 row\n\n1 slower, 2,000 same.")
    assert "--:|\n| **slower** | lab: n=1 | a\\|b |" in text
    assert len(text) < 65_536
