"""`kl.verify` and `kl.bench`, through real workers."""

import os
import signal
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import kernellab as kl

LABS = Path(__file__).with_name("labs")


def doubling(**declared):
    declared.setdefault("checks", [{"n": 5}, {"n": 33}])
    declared.setdefault("inputs", lambda rng, n: kl.random_array(rng, n, "float32"))
    return kl.Lab("double", reference=lambda x: 2 * x, workloads=[{"n": 1000}], **declared)


def troubled():
    lab = doubling()
    broken = kl.Kernel.from_source("void f() {\n  oops;\n}", "f", filename="broken.cpp")
    fates = ["wrong", "compile error", "crashed", "timed out", "error", "ok"]

    @lab.variant(backend="cpu", configs={"fate": fates})
    def rung(out, x, *, fate):
        out[...] = x * (3 if fate == "wrong" else 2)
        if fate == "compile error":
            broken.launch()
        elif fate == "crashed":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif fate == "timed out":
            time.sleep(9)
        elif fate == "error":
            raise KeyError("mine")

    return lab


def test_verify_ends_each_config_as_a_row_and_fails_the_test_that_calls_it():
    with pytest.raises(AssertionError) as raised:
        kl.verify(troubled(), timeout=1, case=2)
    checks = {check.config["fate"]: check for check in raised.value.result.checks}
    assert all(check.outcome.status == fate for fate, check in checks.items())
    assert len(checks) == 6
    assert "broken.cpp:2" in checks["compile error"].outcome.message
    assert checks["error"].outcome.message.startswith(f"{__file__}:")
    assert "kl.verify(lab, backend='cpu', variant='rung', config={'fate': 'wrong'}, case=2)" in str(
        raised.value
    )


def test_bench_times_only_what_passed():
    result = kl.bench(troubled(), backend="cpu", timeout=1, check=False, show=False)
    (measured,) = result.measurements
    assert [row.outcome.status for row in measured.rows] == [
        r.config["fate"] for r in measured.rows
    ]
    assert [row.config for row in measured.rows if row.timing] == [{"fate": "ok"}]
    assert not result


def test_inaccurate_rungs_lax_tolerances_and_rungs_that_do_not_apply():
    lab = doubling(tolerance=lambda x: 5 if x.size == 5 else None)
    lab.variant(backend="cpu", inaccurate=True, name="coarse")(
        lambda out, x: np.copyto(out, 2 * x.astype(np.float16))
    )
    lab.variant(backend="cpu", inaccurate=True, name="exact")(lambda out, x: np.add(x, x, out))
    lab.variant(backend="cpu", applies=lambda x: x.size > 5, name="long")(
        lambda out, x: np.add(x, x, out)
    )
    result = kl.verify(lab, check=False, show=False)
    assert [(check.variant, check.case) for check in result.failures] == [("exact", "every case")]
    assert [check.case for check in result.checks if check.variant == "long"] == ["n=33"]
    assert result.warnings == ("double: a result of all zeros would pass its tolerance on n=5.",)


def test_bench_is_fair_to_defaults_peers_and_the_limit():
    lab = doubling(
        peers={"numpy": lambda x: lambda: x + x, "opencv": lambda x: lambda: x, "cupy": print},
        flops=lambda out, x: x.size,
    )
    calls = []

    @lab.variant(backend="cpu")
    def right_only_once(out, x):
        calls.append(None)
        np.multiply(x, 2 if len(calls) <= 3 else 0, out)

    @lab.variant(backend="cpu", configs={"nap": [0], "threads": [1, 2]}, default={"nap": 0.002})
    def shipped(out, x, nap, threads=1):
        kl.scratch(100, "int16")
        time.sleep(nap)
        np.add(x, x, out)

    result = kl.bench(lab, backend="cpu", peers=True, threads=1, check=False, show=False)
    (measured,) = result.measurements
    cheat, last = measured.ladder()
    assert cheat.timing is None
    assert cheat.outcome.message.startswith("after passing once")
    assert last.config == {"nap": 0.002}
    assert last.timing.extra_bytes == 200
    assert [row.config.get("threads") for row in measured.configs("shipped")] == [None, 1]
    expected = {"numpy": True} | ({"opencv": False} if find_spec("cv2") else {})
    assert {row.name: bool(row.timing) for row in measured.peers()} == expected
    assert (measured.bytes, measured.flops, result.machine.threads) == (8000, 1000, 1)
    assert measured.peak_flops > 0


def test_in_place_inputs_are_restored_before_every_sample():
    lab = doubling(inputs=lambda rng, n: np.ones(n), inplace=[0])

    @lab.variant(backend="cpu")
    def in_place(x):
        assert (x == 1).all()
        x *= 2

    (measured,) = kl.bench(lab, backend="cpu", show=False).measurements
    assert len(measured.rows[0].timing.samples_us) >= 3


def test_a_lab_on_disk_runs_its_cuda_kernel(cuda_backend):
    result = kl.verify(LABS / "rmsnorm.py", backend=cuda_backend, config={"block": 64}, show=False)
    assert [check.outcome.status for check in result.checks] == ["ok"] * 3
    (launched,) = result.checks[0].outcome.launches
    assert (launched.kernel, launched.grid, launched.block) == ("rmsnorm", (3,), (64,))


def test_what_the_emulator_cannot_run_is_compiled_and_never_passes():
    pytest.importorskip("cuda.bindings")
    source = '__global__ void wait() { asm volatile("multimem.st.b32 [%0], 0;" :: "l"(0ll)); }'
    lab, kernel = doubling(checks=[{"n": 1}]), kl.Kernel.from_source(source, "wait")
    lab.variant(name="ptx")(lambda out, x: kernel.launch(grid=1, block=1))
    result = kl.verify(lab, backend="emulator", arch=["SM75", "9.0"], check=False, show=False)
    assert {check.backend: check.outcome.status for check in result.checks} == {
        "emulator": "unsupported",
        "sm_75": "compile error",
        "sm_90": "compiled",
    }
    assert not result.executed


def test_a_workload_that_cannot_be_set_up_does_not_lose_the_others():
    lab = doubling()
    lab.workloads = [{"n": 1}, {"n": -1}, {"n": 2}]
    lab.variant(backend="cpu", name="add")(lambda out, x: np.add(x, x, out))
    result = kl.bench(lab, backend="cpu", quick=True, check=False, show=False)
    assert [each.rows[0].outcome.status for each in result.measurements] == ["ok", "error", "ok"]
    assert "negative dimensions" in repr(result)
