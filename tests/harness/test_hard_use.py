"""Slips at the shell and labs that misbehave cost no source, log or result."""

import ctypes
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import kernellab as kl
from kernellab.cli import app
from kernellab.harness.lab.mistakes import LabError, blame
from kernellab.harness.process.guards import limit_lab_code, timeout
from kernellab.harness.process.worker import Worker

LAB = """
import kernellab as kl
lab = kl.Lab("copy", inputs=lambda rng, n: rng.random(n), reference=lambda x: x,
             checks=[dict(n=4)], workloads=[dict(n=4)])

@lab.variant(backend="cpu", name="copy\\x1b[2J", configs={"k": [1]})
def copy(out, x, k):
    out[:] = x
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.py").write_text(LAB)
    return tmp_path


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def shell(line):
    command = f"'{sys.executable}' -m kernellab {line}"
    return subprocess.run(command, shell=True, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("name", ["lab.py", "kernel.CU", "common.h", "link.json"])
def test_an_export_does_not_overwrite_a_source(folder, name):
    (folder / "link.json").symlink_to("lab.py")
    (folder / name).write_text(LAB)
    done = run(f"verify lab.py --json {name}")
    assert (done.exit_code, (folder / name).read_text()) == (2, LAB)
    assert "is a source file" in done.output


def test_tune_replaces_a_header_of_its_own():
    line = "tune lab.py --backend cpu --store store --header winners.h"
    assert [run(line).exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("outputs", ["--json loop", f"--json {'n' * 300}", "--json a --junit ./a"])
def test_an_unusable_path_is_refused_before_the_run(folder, outputs):
    (folder / "loop").symlink_to("loop")
    done = run(f"verify lab.py {outputs}")
    assert (done.exit_code, "Summary" in done.output) == (2, False)


@pytest.mark.parametrize("output", ["/dev/stdout >> log", "log >> log", "/dev/fd/3 3>> log"])
def test_a_redirected_log_is_added_to(folder, output):
    (folder / "log").write_text("earlier\n")
    assert shell(f"verify lab.py --markdown {output}").returncode == 0
    text = (folder / "log").read_text()
    assert text.startswith("earlier\n")
    assert "### Summary" in text


def test_a_full_disk_loses_only_what_was_going_there(folder):
    done = shell("verify lab.py --json /dev/full --junit kept.xml > /dev/full")
    assert done.returncode == 2
    assert [line.split(":")[1] for line in done.stderr.splitlines()] == [
        " cannot print the report",
        " cannot write /dev/full",
    ]
    assert "testcase" in (folder / "kept.xml").read_text()


def test_an_error_spells_out_control_characters():
    assert r"choose from copy\x1b[2J" in run("verify lab.py --variant other").output


def test_a_user_needs_no_name(monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", lambda uid: {}[uid])
    with Worker() as worker:
        assert worker.call(abs, -1) == 1


def test_a_forked_child_neither_outlasts_the_time_limit_nor_answers():
    def act(item):
        if item == "returns":
            return "parent" if os.fork() and not os.wait()[1] else "child"
        if item == "lingers":
            with timeout(0.2):
                os.fork()
                time.sleep(600)
        return item

    with Worker() as worker:
        first, second, third = worker.map(act, ["returns", "lingers", "last"])
    assert (first, second.timed_out, third) == ("parent", True, "last")


def test_an_endless_reference_is_named():
    def reference():
        sum(range(10**12))

    def call():
        limit_lab_code(0.2)
        with blame(reference):
            reference()

    with Worker() as worker, pytest.raises(LabError, match=r":\d+: it did not return within"):
        worker.call(call)


def test_a_ctypes_structure_reaches_the_worker(folder):
    class Inner(ctypes.Structure):
        _fields_ = (("factors", ctypes.c_float * 2),)

    class Options(ctypes.Structure):
        _fields_ = (("inner", Inner), ("unused", ctypes.POINTER(ctypes.c_int)), ("n", ctypes.c_int))

        def sized(self, n):
            self.n = n
            return self

    source = """struct Options { float factors[2]; int* unused; int n; };
    void scale(float* out, const float* x, Options o) {
      while (o.n--) out[o.n] = o.factors[1] * x[o.n];
    }"""
    kernel, inner = kl.Kernel.from_source(source, "scale", filename="scale.cpp"), Inner((0, 3))
    sizes = [dict(n=7)]
    lab = kl.Lab(
        "scale",
        inputs=lambda rng, n: rng.random(n, np.float32),
        reference=lambda x: 3 * x,
        checks=sizes,
        workloads=sizes,
    )
    lab.variant(backend="cpu", name="scale", configs={"k": [1]})(
        lambda out, x, k: kernel.launch(out, x, Options(inner).sized(x.size))
    )
    assert kl.tune(lab, backend="cpu", store=folder / "store", show=False)
