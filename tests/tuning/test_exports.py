"""The header compiles to the winners' values, and CSV and T4 hold every trial."""

import csv
import io
import json
import subprocess
from dataclasses import replace

import pytest

import kernellab as kl
from kernellab.backends import native
from kernellab.harness.records import Machine, Outcome, Row, Status, Timing
from kernellab.harness.records.tune import Contest, TuneRun, Tuning
from kernellab.report.tune_exports import as_csv, as_header, as_t4

TEXT = '=1+1 "q" \\ */ ??/ é\n#error no'
FAILURES = [Status.COMPILE_ERROR, Status.WRONG, Status.CRASHED, Status.TIMED_OUT, Status.ERROR]


def config(block):
    return {"block": block, "shift": -2, "fast": True, "eps": 1e-6, "tile": "(8,4)", "note": TEXT}


def contest(number, times_us):
    rows = [
        Row("rung", Outcome(Status.OK), config(block), Timing((us, us)))
        for block, us in zip((64, 128, 256), times_us, strict=True)
    ]
    rows += [Row("rung", Outcome(each, TEXT), config(n)) for n, each in enumerate(FAILURES)]
    return Contest("3d lab", TEXT, {}, 8, tuple(rows), "rung", number=number, finalists=(0, 1, 2))


CONTESTS = (contest(1, [10.0, 11.0, 20.0]), contest(2, [400.0, 210.0, 200.0]))
TUNING = Tuning("3d lab", "rung", Machine("cuda", "NVIDIA A100", "NVRTC"), 8, CONTESTS)
RUN = TuneRun("0.1.0", "2026-01-01T00:00:00+00:00", 0, (TUNING,))


def test_the_header_compiles_to_the_winners(tmp_path):
    (tmp_path / "best.h").write_text(as_header(RUN))
    (tmp_path / "main.c").write_text("""
        #include "best.h"
        int printf(const char*, ...);
        int main(void) {
          int tile[] = KL_3D_LAB_RUNG_TILE;
          printf("%d %d %d %d %d %g %d %s", KL_3D_LAB_RUNG_BLOCK, KL_3D_LAB_RUNG_W1_BLOCK,
                 KL_3D_LAB_RUNG_W2_BLOCK, 1-KL_3D_LAB_RUNG_SHIFT, KL_3D_LAB_RUNG_FAST,
                 KL_3D_LAB_RUNG_EPS, tile[1], KL_3D_LAB_RUNG_NOTE);
        }""")
    flags = ["-x", "c", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main"]
    subprocess.run([*native.compiler(), *flags], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "main").decode() == f"128 64 256 3 1 1e-06 4 {TEXT}"


def test_a_header_for_one_workload_names_it():
    only = replace(CONTESTS[1], workload="n=77")
    header = as_header(replace(RUN, tunings=(replace(TUNING, contests=(only,)),)))
    assert "/* n=77: 200 us */\n#define KL_3D_LAB_RUNG_BLOCK 256" in header


def test_each_device_gets_its_own_macros_and_a_clash_is_refused():
    other = replace(TUNING, machine=Machine("cuda", "NVIDIA L4", "NVRTC"))
    header = as_header(replace(RUN, tunings=(TUNING, other)))
    assert "KL_3D_LAB_RUNG_A100_BLOCK 128" in header
    assert "KL_3D_LAB_RUNG_L4_BLOCK 128" in header
    with pytest.raises(kl.KernelLabError, match="would both be the macro"):
        as_header(replace(RUN, tunings=(TUNING, replace(TUNING, variant="RUNG"))))


def test_csv_has_a_column_for_each_setting_and_keeps_text_as_text():
    lines = list(csv.DictReader(io.StringIO(as_csv(RUN))))
    assert len(lines) == 16
    won = [(line["config.block"], line["time_us"]) for line in lines if line["rank"] == "winner"]
    assert won == [("64", "10.0"), ("256", "200.0")]
    assert {lines[3][column] for column in ("workload", "message", "config.note")} == {f"'{TEXT}"}


def test_t4_is_in_milliseconds_and_names_each_failure_as_its_schema_does():
    document = json.loads(as_t4(RUN))
    assert document["schema_version"] == "1.0.0"
    first, _, _, *failed = document["results"][:8]
    assert (first["configuration"], first["times"]) == (config(64), {"runtimes": [0.01, 0.01]})
    assert (first["invalidity"], first["correctness"]) == ("correct", 1)
    assert first["measurements"][0] == {"name": "time", "value": 0.01, "unit": "ms"}
    assert [(each["invalidity"], each["correctness"]) for each in failed] == [
        (kind, 0) for kind in ("compile", "correctness", "runtime", "timeout", "runtime")
    ]
