"""The gate on `explain`'s counts."""

from dataclasses import replace

import pytest

from kernellab.harness.commands.compare_counts import compare_counts
from kernellab.harness.records import BenchRun, Machine, Outcome, Status, storage
from kernellab.harness.records.explain import (
    Access,
    Compilation,
    ExplainRun,
    Explanation,
    KernelModel,
)

SOURCE = """__global__ void flip(float* out, const float* x) {{{comment}
  __shared__ float tile[32][{width}];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}}"""
LAB = """
import kernellab as kl
kernel = kl.Kernel("flip.cu", "flip")
lab = kl.Lab("flip", inputs=lambda rng: rng.random((32, 32), "f"), reference=lambda x: x.T.copy(),
             checks=[{}])
lab.variant(name="tiled")(lambda out, x: kernel.launch(out, x, grid=1, block=(32, 32)))
"""
READ = Access("k.cu", 3, "a = x[i];", "x", "global", "read", 100, 3200, 12800, 400, 100, 0, 0, 4)
WRITE = replace(READ, line=4, text="out[i] = a;", argument="out", operation="write", sectors=900)
BUILT = Compilation(32, 0, 0, 0, 40, 0, 1, 1.0, "warps")


def explained(*, config=None, status=Status.OK, architecture="sm_90", **changes):
    kernel = KernelModel("k", 1, (25,), (128,), 3200, (READ, WRITE), 25600, 0, 0, 25, 25)
    kernels = (replace(kernel, **{"compilation": BUILT, **changes}),) if status.passed else ()
    row = Explanation("lab", "n=3200", "v", Outcome(status, "why"), config or {}, 25600, kernels)
    return ExplainRun("0", "today", 0, architecture, (row,))


def test_a_lost_padding_fails_at_its_line_and_a_moved_line_does_not(run, tmp_path):
    (tmp_path / "lab.py").write_text(LAB)
    for name, width, comment in (("old", 33, ""), ("moved", 33, "\n// Tiled."), ("new", 32, "")):
        (tmp_path / "flip.cu").write_text(SOURCE.format(width=width, comment=comment))
        assert run("explain", tmp_path, "--json", tmp_path / name).exit_code == 0
    old, moved, new = (tmp_path / name for name in ("old", "moved", "new"))
    assert run("compare", old, moved, "--threshold", "0").exit_code == 0
    assert run("compare", new, old).exit_code == 0
    done = run("compare", old, new)
    assert done.exit_code == 1
    assert "bank conflicts: flip.cu:5 reads `tile`" in done.output


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        (dict(memory_bytes=26000), []),
        (dict(memory_bytes=30000), [("worse", "traffic")]),
        (dict(memory_bytes=20000), [("better", "traffic")]),
        (dict(accesses=(replace(READ, sectors=800), WRITE)), [("worse", "sectors")]),
        (dict(compilation=replace(BUILT, spill_bytes=8)), [("worse", "spills")]),
        (dict(compilation=replace(BUILT, occupancy=0.5)), [("worse", "occupancy")]),
        (dict(name="k2", compilation=replace(BUILT, occupancy=0.5)), [("worse", "occupancy")]),
        (dict(config={"block": 64}, memory_bytes=30000), [("worse", "traffic")]),
        (dict(cut_short=True, memory_bytes=30000), [("inconclusive", "")]),
        (dict(status=Status.UNSUPPORTED), [("inconclusive", "")]),
        (dict(status=Status.CRASHED), [("newly failing", "")]),
    ],
)
def test_each_count_is_judged(changes, expected):
    comparison = compare_counts([explained()], [explained(**changes)], None, False)
    assert [(change.verdict, change.count) for change in comparison.changes] == expected


def test_the_line_that_grew_is_blamed_and_not_the_largest():
    edited = replace(READ, line=9, text="a = x[2 * i];", sectors=800)
    new = explained(accesses=(edited, replace(WRITE, line=10, text="out[i] = -a;")))
    (alarm,) = compare_counts([explained()], [new], None, False).alarms
    assert alarm.cause == edited


@pytest.mark.parametrize(
    ("other", "status", "message"),
    [
        (explained(compilation=replace(BUILT, spill_bytes=8)), 1, "k (k.cu:3) has 32 registers"),
        (explained(architecture="sm_80"), 2, "--any-device"),
        (explained(status=Status.SKIPPED), 2, "No row was modelled in both"),
        (BenchRun("0", "today", 0, Machine("cpu", "", ""), ()), 2, "cannot be compared"),
    ],
)
def test_the_exit_status(run, tmp_path, other, status, message):
    storage.save(explained(), tmp_path / "old")
    storage.save(other, tmp_path / "new")
    done = run("compare", tmp_path / "old", tmp_path / "new")
    assert (done.exit_code, message in done.output) == (status, True)
