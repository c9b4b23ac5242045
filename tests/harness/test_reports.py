"""Records in files and tables."""

import csv
import io
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from kernellab.harness.lab import recorded
from kernellab.harness.lab.loading import load
from kernellab.harness.records import (
    BenchRun,
    Check,
    Launched,
    Machine,
    Measurement,
    Outcome,
    Row,
    Status,
    Timing,
    VerifyRun,
    storage,
)
from kernellab.report import exports
from kernellab.report.bench_tables import bench_report, ladder_table, summary_report
from kernellab.report.results import BenchResult
from kernellab.report.terminal import as_text
from kernellab.report.verify_tables import verify_report

MACHINE = Machine("cuda", "NVIDIA H100 80GB HBM3", "NVRTC 13.0", "sm_90", "CUDA 13.0")
LAUNCH = Launched("gather<T>", "abc", 1, (1024, 16, 256), (32, 8), None, 4096, 32, 0, 1.0, "warps")


def row(name, time_us, error=1e-7, **rest):
    timing = Timing((time_us * 0.999, time_us, time_us * 1.001), 12.5, extra_bytes=0)
    return Row(name, Outcome(Status.OK, "", error, (LAUNCH,)), timing=timing, **rest)


def bench_run(name="gather", workload="big"):
    rows = (
        row("half_accumulator", 50.0, float("inf"), is_inaccurate=True),
        row(name, 400.0, config={"block": 128, "rows": 16}),
        row(name, 200.0, config={"block": 256, "rows": 16}),
        row("shipped", 201.0, is_default=True),
        row("shipped", 110.0, config={"block": 64}),
        row("torch", 300.0, is_peer=True),
    )
    first = Measurement("lab", workload, {"n": 1}, 10**8, rows, "shipped", Timing((100.5,)))
    second = replace(first, rows=(*rows[:-1], row("torch", 134.0, is_peer=True)), bytes=1000)
    return BenchRun("0.1.0", "2026-01-01", 0, MACHINE, (first, second), {}, {"torch": "2"})


def test_the_ladder_shows_a_default_as_it_is_and_no_inaccurate_winner():
    table = ladder_table(bench_run().measurements[0])
    assert [(line.cells[0], line.cells[2], line.cells[-2]) for line in table.lines] == [
        ("half_accumulator", "50.0", "inaccurate"),
        ("gather", "200", "tie"),
        ("shipped", "201", "tie"),
        ("peer: torch", "300", ""),
        ("limit: copy", "100", ""),
    ]


def test_the_summary_lists_a_lab_with_only_small_rows_too():
    run = bench_run()
    first = run.measurements[0]
    small = replace(first, lab="tiny", bytes=64, rows=first.rows[:4])
    text = as_text(summary_report(replace(run, measurements=(first, small))))
    assert ["tiny", "1", "0"] in [line.split() for line in text.splitlines()]


def test_the_summary_counts_large_rows_and_losses():
    text = as_text(summary_report(bench_run()))
    assert ["lab", "2", "1", "2.00×", "2.00×", "1.00×", "0.67×", "1"] in map(
        str.split, text.splitlines()
    )
    assert "Losses" in text


def test_no_number_is_cut_at_80_columns():
    text = as_text(bench_report(bench_run()), 80)
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text
    assert any(
        line.split()[:3] == ["256,16", "1024×16×256", "32×8"] for line in text.splitlines()
    ), text


@pytest.mark.parametrize("name", ["[red]x[/red]", "<b>x</b>", "=1+1", "a|b", ":smile:", "\x1b[2J"])
def test_names_stay_text(name):
    shown = name.replace("\x1b", "\\x1b")
    run = bench_run(name, name)
    assert as_text(bench_report(run)).count(shown) >= 4
    cells = {line["name"] for line in csv.DictReader(io.StringIO(exports.as_csv(run)))}
    assert ("'=1+1" if name == "=1+1" else shown) in cells
    markdown_it = pytest.importorskip("markdown_it")
    html = markdown_it.MarkdownIt().enable("table").render(exports.as_markdown(bench_report(run)))
    assert shown.replace("<", "&lt;").replace(">", "&gt;") in html.partition("<td")[2]
    assert "<b>" not in html

    check = Check(name, name, "cpu", name, Outcome(Status.WRONG, name), {}, name)
    verified = VerifyRun("0.1.0", "2026-01-01", 0, (MACHINE,), (check,))
    assert as_text(verify_report(verified)).count(shown) >= 5
    assert (
        ElementTree.fromstring(exports.as_junit(verified)).find(".//failure").get("message")
        == shown
    )


def test_a_run_survives_its_file(tmp_path):
    run, path = bench_run('{"name":'), tmp_path / "new folder" / "run.json"
    storage.save(run, path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert storage.read(path) == run
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert storage.read(path) == run


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:300], "is truncated"),
        (lambda text: "", "is truncated"),
        (lambda text: "a,b\n1,2\n", "is not a kernellab results file"),
        (lambda text: '{"format": []}', "is not a kernellab results file"),
        (lambda text: text.replace('_version":1', '_version":2'), "written by a newer kernellab"),
        (lambda text: text.replace("[100.5]", '["fast"]'), "is damaged"),
        (lambda text: text.replace("[100.5]", "[]"), "is damaged"),
        (lambda text: text.replace('"seed":0,', ""), "is damaged"),
    ],
)
def test_a_bad_results_file_is_named_as_such(tmp_path, spoil, message):
    path = tmp_path / "run.json"
    storage.save(bench_run(), path)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(storage.ResultsError, match=message):
        storage.read(path)


def test_a_recorded_run_is_found_beside_its_lab_and_keeps_the_ladder(tmp_path):
    text = "import kernellab as kl\nlab = kl.Lab('lab', inputs=print, reference=print)"
    (tmp_path / "lab.py").write_text(text)
    run = bench_run()
    ((path, part),) = recorded.recordings(run, load(tmp_path)).items()
    assert path == tmp_path / "results" / "h100.json"
    storage.save(part, path)
    kept = recorded.runs_of(tmp_path)["h100"].measurements[0]
    assert kept.rows == (*run.measurements[0].ladder(), *run.measurements[0].peers())


def test_a_run_is_narrowed_by_label_as_the_command_line_is():
    result = BenchResult(**vars(bench_run(workload="64×64 n=1000")))
    assert result.only("64x64").measurements == result.measurements
    with pytest.raises(ValueError, match="no such workload"):
        result.only("n=100")
