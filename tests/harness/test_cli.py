"""The commands: what they print, write and exit with."""

import csv
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from kernellab.cli import app
from kernellab.cli.options import settings
from kernellab.harness.records import storage

LAB = """
import kernellab as kl
lab = kl.Lab("double", inputs=lambda rng, n: rng.random(n), reference=lambda x: 2 * x,
             checks=[dict(n=8), dict(n=11)], workloads=[dict(n=64)])

@lab.variant(backend="cpu", configs={"step": [1, 4]})
def chunks(out, x, *, step):
    whole = len(x) // step * step
    out[:whole] = 2 * x[:whole]
"""


@pytest.fixture
def lab_file(tmp_path):
    (file := tmp_path / "my lab.py").write_text(LAB)
    return file


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_failure_prints_the_command_that_repeats_it_alone(lab_file, tmp_path):
    done = run("verify", lab_file, "--json", tmp_path / "a.json", "--junit", tmp_path / "a.xml")
    assert done.exit_code == 1
    assert "the last 3 elements were never written" in done.output
    suite = ElementTree.parse(tmp_path / "a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")

    (command,) = (line for line in done.output.splitlines() if "kernellab verify" in line)
    assert run(*shlex.split(command)[1:], "--json", tmp_path / "b.json").exit_code == 1
    first, again = (storage.read(tmp_path / name) for name in ("a.json", "b.json"))
    assert list(again.checks) == first.failures


def test_bench_takes_a_shape_and_writes_each_format(lab_file, tmp_path):
    files = [
        word for kind in ("json", "csv", "markdown") for word in (f"--{kind}", tmp_path / kind)
    ]
    done = run("bench", lab_file, "--backend", "CPU", "--set", "n=1e3", *files)
    assert done.exit_code == 0, done.output
    saved = storage.read(tmp_path / "json")
    assert saved.measurements[0].parameters == {"n": 1000}
    assert saved.machine.compiler
    assert saved.sources["double"]
    lines = list(csv.DictReader((tmp_path / "csv").read_text().splitlines()))
    assert [float(line["time_us"]) for line in lines] == [
        row.time_us for row in saved.measurements[0].rows
    ]
    assert "| limit: copy |" in (tmp_path / "markdown").read_text()


def test_once_runs_in_this_process(lab_file):
    lab_file.write_text(LAB + "    print('stepping by', step)\n")
    done = run("bench", lab_file, "--backend", "cpu", "--once", "--config", "step=2")
    assert done.exit_code == 0
    assert done.output.count("stepping by 2") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("verify --variant chunk", "there is no variant 'chunk'; choose from chunks"),
        ("verify --backend opencl", "unknown back end 'opencl'"),
        ("verify --case 9", "Nothing that was chosen can be checked"),
        ("verify --set rows=3", "no parameter 'rows'; choose from n"),
        ("verify --config step", "expected NAME=VALUE"),
        ("verify --timeout nan", "the timeout must be"),
        ("verify --json .", "cannot be the name of a file"),
        ("bench --backend emulator", "is not speed"),
        ("bench --threads 0", "threads must be from 1"),
    ],
)
def test_what_cannot_be_done_exits_with_2(lab_file, words, message):
    done = run(*words.split(), lab_file)
    assert done.exit_code == 2
    assert message in done.output


def test_a_run_that_executes_nothing_does_not_exit_with_0(lab_file):
    lab_file.write_text(LAB.replace('backend="cpu"', 'backend="cpu", applies=lambda x: False'))
    assert run("verify", lab_file).exit_code == 2


def test_settings_are_read_as_people_type_them():
    typed = ["shape=(2, 3), size=8x64", "mode = nearest-exact aa=TRUE", "scale=2.0"]
    assert settings(typed) == {
        "shape": (2, 3),
        "size": (8, 64),
        "mode": "nearest-exact",
        "aa": True,
        "scale": 2.0,
    }


def test_list_and_doctor(lab_file):
    assert "n=11" in run("list", lab_file).output
    done = run("doctor")
    assert done.exit_code == 0
    assert ["emulator", "works"] in [line.split()[:2] for line in done.output.splitlines()]


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "kernellab", "bench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "rich", "pycuda", "torch"}


def test_a_closed_pipe_and_an_ascii_locale_lose_no_results(lab_file, tmp_path):
    command = [sys.executable, "-m", "kernellab", "bench", lab_file, "--backend", "cpu", "--json"]
    with subprocess.Popen(
        [*command, tmp_path / "a.json"],
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    ) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert storage.read(tmp_path / "a.json").executed
