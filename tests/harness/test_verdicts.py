"""What fails a run, what only warns, and that every command reaches the same verdict."""

from xml.etree import ElementTree

import numpy as np
import pytest

import kernellab as kl
from kernellab.errors import KernelFaultError
from kernellab.harness.engine import machines
from kernellab.harness.records import Outcome, Status
from kernellab.harness.records.warnings import gather_warnings
from kernellab.report.exports import as_junit

QUIET = dict(check=False, show=False)
STAGED = kl.Kernel.from_source(
    """__global__ void staged(float* out, const float* x) {
      extern __shared__ float tile[];
      tile[threadIdx.x] = 2 * x[threadIdx.x];
      out[threadIdx.x] = tile[threadIdx.x];
    }""",
    "staged",
)


def doubling(**declared):
    return kl.Lab(
        "double",
        inputs=lambda rng, n: rng.standard_normal(n, np.float32),
        reference=lambda x: 2 * x,
        checks=[dict(n=5)],
        workloads=[dict(n=500)],
        **declared,
    )


def twice(out, x, **_):
    np.add(x, x, out)


@pytest.fixture(params=["verify", "bench", "tune"])
def command(request, tmp_path):
    extra = dict(store=tmp_path / "store") if request.param == "tune" else {}
    return lambda lab, **options: getattr(kl, request.param)(
        lab, backend="cpu", **QUIET, **extra, **options
    )


def test_no_command_passes_a_config_that_reads_leftovers(command):
    lab = doubling()

    @lab.variant(backend="cpu", configs={"clears": [True, False]})
    def running_max(out, x, clears):
        if clears:
            out[:] = -np.inf
        np.fmax(out, 2 * x, out=out)

    result = command(lab)
    assert not result
    assert "began as large numbers" in repr(result)
    for tuning in getattr(result, "tunings", ()):
        assert [row.config for row in tuning.contests[0].leaders()] == [{"clears": True}]


def test_every_command_warns_and_fails_for_it_only_when_strict(command):
    lab = doubling(tolerance=5)
    lab.variant(backend="cpu", configs={"k": [1]})(twice)
    lenient, strict = command(lab), command(lab, strict=True)
    assert (bool(lenient), bool(strict)) == (True, False)
    assert "Warning: double: a result of all zeros would pass" in repr(lenient)
    assert "FAILED under --strict" in repr(strict)


def test_a_doubt_warns_only_if_every_pass_of_a_variant_has_it():
    doubted, sure = Outcome(Status.OK, doubts=("blank.",)), Outcome(Status.OK)
    checks = [("a", 1, doubted), ("a", 1, sure), ("a", 1, doubted)]
    checks += [("b", 1, doubted), ("b", 1, Outcome(Status.SKIPPED))]
    assert gather_warnings(checks) == ["b: blank."]


@pytest.mark.parametrize(
    ("chosen", "holds"),
    [
        (dict(backend="cpu"), True),
        (dict(backend="cpu", variant="*"), True),
        (dict(backend="cpu", variant=["twice", "staged"]), False),
        (dict(backend="cpu", arch="sm_80"), False),
        (dict(backend=["cpu", "emulator"], arch="sm_80"), True),
    ],
)
def test_strict_fails_on_a_chosen_variant_that_was_not_run(chosen, holds):
    lab = doubling()
    lab.variant(backend="cpu")(twice)
    lab.variant(name="staged")(lambda out, x: STAGED.launch(out, x, grid=1, block=5, shared=20))
    result = kl.verify(lab, strict=True, **chosen, **QUIET)
    assert bool(result) == holds
    assert [check.variant for check in result.failures] == ([] if holds else ["staged"])
    assert ElementTree.fromstring(as_junit(result)).get("failures") == str(len(result.failures))


def test_a_launch_that_an_architecture_cannot_run_fails():
    lab, shared = doubling(), 80 << 10
    lab.variant(name="big")(lambda out, x: STAGED.launch(out, x, grid=1, block=5, shared=shared))
    result = kl.verify(lab, backend="emulator", arch=["sm_75", "sm_80"], **QUIET)
    (failure,) = result.failures
    assert failure.backend == "sm_75"
    assert "asks for 81920 bytes of shared memory" in failure.outcome.message


def test_an_architecture_that_the_compiler_has_dropped_is_named(monkeypatch):
    monkeypatch.setattr(machines.nvrtc, "architectures", lambda: ["sm_75", "sm_90"])
    with pytest.raises(kl.KernelLabError, match="compiles for sm_75 to sm_90, and not for sm_70"):
        machines.choose_machines(machines.Wanted(architectures=["7.0"]))


def test_junit_tells_errors_from_failures_and_a_finding_is_headed_by_its_kind():
    lab = doubling()
    lab.variant(backend="cpu", name="wrong")(lambda out, x: np.copyto(out, x))
    lab.variant(backend="cpu", name="raises")(lambda out, x: 1 / 0)

    @lab.variant(backend="cpu")
    def racy(out, x):
        fault = KernelFaultError("k.cu:3: two threads write one element")
        fault.kind = "data race"
        raise fault

    result = kl.verify(lab, **QUIET)
    root = ElementTree.fromstring(as_junit(result))
    kinds = [(case[0].tag, case[0].get("type")) for case in root.iter("testcase")]
    assert kinds == [("failure", "wrong"), ("error", "error"), ("failure", "data race")]
    assert [root.get(total) for total in ("tests", "failures", "errors")] == ["3", "2", "1"]
    assert "DATA RACE: double racy" in repr(result)


def test_a_kernel_prints_once_for_each_case(kernel_backend, capfd):
    head = "#include <cstdio>\n" if kernel_backend == "cpu" else "__global__ "
    source = """void say(float* out, const float* x, int n) {
      printf("n is %d\\n", n);
      for (int i = 0; i < n; ++i) out[i] = 2 * x[i];
    }"""
    name, geometry = ("k.cpp", {}) if kernel_backend == "cpu" else ("k.cu", dict(grid=1, block=1))
    lab, kernel = doubling(), kl.Kernel.from_source(head + source, "say", filename=name)
    lab.variant(name="say", backend=kernel_backend)(
        lambda out, x: kernel.launch(out, x, x.size, **geometry)
    )
    assert kl.verify(lab, backend=kernel_backend, **QUIET).checks[0].outcome.hard_inputs
    assert capfd.readouterr().err.count("n is") == 1
