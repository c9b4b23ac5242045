"""Slips in a lab are named, and a pass that proves little says so."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends import session
from kernellab.backends.registry import get_backend
from kernellab.cli.options import settings
from kernellab.harness.commands.verify.repeat import _settings_words
from kernellab.harness.lab.selection import Selection


def doubling(name="double", **declared):
    declared.setdefault("inputs", lambda rng, n: rng.standard_normal(n, np.float32))
    declared.setdefault("reference", lambda x: 2 * x)
    return kl.Lab(name, checks=[{"n": 5}], **declared)


def twice(out, x):
    out[...] = 2 * x


def test_a_pass_that_proves_little_is_warned_of():
    blank = doubling("blank", inputs=lambda rng, n: np.zeros(n))
    blank.variant(backend="cpu")(twice)
    lab = doubling()
    lab.variant(twice)
    lab.variant(backend="cpu", name="unused", applies=lambda x: False)(twice)
    result = kl.verify([blank, lab], backend=["cpu", "emulator"], show=False)
    assert result.warnings == (
        "double: unused was chosen, but not run on every case.",
        "blank: twice passed only where the true result is empty, all zeros or NaNs, or next to "
        "unchanged.",
        "double: twice launched no kernel, so the emulator checked no CUDA.",
    )
    assert [c.outcome.status for c in result.checks if c.variant == "unused"] == ["skipped"]


def test_errors_point_at_their_cause():
    source = kl.Kernel.from_source("void f(float*) {}", "f", filename="f.cpp")
    lab = doubling(reference=lambda x: np.float64(2) * x, check=lambda out, x: out == 2 * x)
    lab.variant(backend="cpu", name="narrow")(lambda out, x: source.launch(out))
    lab.variant(backend="cpu", name="returns")(lambda x: 2 * x)
    lab.variant(backend="cpu", name="wrong")(lambda out, x: np.copyto(out, x * [2, 2, 2, 2, 3]))
    lab.variant(backend="cpu")(twice)
    lab.variant(name="undeclared")(lambda out, x: source.launch(out))
    result = kl.verify(lab, backend=["cpu", "emulator"], check=False, show=False)
    said = {check.variant: check.outcome.message for check in result.failures}
    assert "because the reference's result is" in said.pop("narrow")
    assert "the outputs and then the inputs, here 1 and 1" in said.pop("returns")
    assert 'declare its variant with backend="cpu"' in said.pop("undeclared")
    assert said == {"wrong": "the last element was refused by the lab's check"}


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: doubling(tolerance="1e-3"), "tolerance is one number"),
        (lambda: doubling(tolerance=np.inf), "finite"),
        (lambda: doubling().variant("name"), "variant takes keywords"),
        (lambda: doubling().variant(configs=[{"a": 1, "b": 2}]), "maps each name to its values"),
    ],
)
def test_a_wrong_declaration_is_refused(slip, message):
    with pytest.raises((TypeError, ValueError), match=message):
        slip()


def test_a_parameter_is_found_in_any_letter_case_or_refused():
    lab = doubling()
    assert Selection(parameters={"N": 7}).choose_points(lab, lab.checks)[0].parameters == {"n": 7}
    with pytest.raises(kl.KernelLabError, match="no parameter 'size'; choose from n"):
        Selection(parameters={"size": 7}).choose_points(lab, lab.checks)


def test_a_library_that_refuses_a_size_blames_the_line_of_the_lab():
    lab = doubling()
    lab.variant(backend="cpu")(twice)
    with pytest.raises(kl.KernelLabError, match=r"test_slips\.py:\d+: ValueError: negative"):
        kl.verify(lab, parameters={"n": -1})


def test_printed_settings_are_read_back_as_they_were():
    given = {"a": "x y,b=1", "c": "8x8", "d": (3, 4), "e": "nearest-exact", "f": "it's", "g": 0.5}
    assert settings(list(_settings_words("--set", given))[1::2]) == given


def test_a_read_of_leftovers_that_a_nan_hides_is_caught():
    lab = doubling()
    lab.variant(backend="cpu", name="output")(lambda out, x: np.fmax(out, 2 * x, out=out))
    lab.variant(backend="cpu", name="scratch")(
        lambda out, x: np.fmin(kl.scratch(x.shape, x.dtype), 2 * x, out=out)
    )
    lab.variant(backend="cpu")(twice)
    result = kl.verify(lab, check=False, show=False)
    assert [check.variant for check in result.failures] == ["output", "scratch"]
    assert all("began as large numbers" in check.outcome.message for check in result.failures)


def test_an_input_from_another_array_library_is_refused():
    tensor = type("Tensor", (), {"__dlpack__": None})
    lab = doubling(inputs=lambda rng, n: tensor())
    lab.variant(backend="cpu")(twice)
    with pytest.raises(
        kl.KernelLabError, match=r"must give NumPy arrays or tensors, not a .*Tensor"
    ):
        kl.verify(lab)


def test_compiling_ahead_warns_of_no_overflow_in_values_that_it_made_up(capfd):
    lab = doubling(workloads=[{"n": 5}])

    @lab.variant(backend="cpu")
    def overflows_when_dry(out, x):
        if session.current.session.backend is not get_backend("cpu"):
            x = np.full_like(x, 3e38)
        twice(out, x)

    assert kl.bench(lab, backend="cpu", quick=True, show=False)
    assert "overflow" not in capfd.readouterr().err
