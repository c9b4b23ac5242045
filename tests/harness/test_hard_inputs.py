"""Hard inputs break the naive form of a kernel, and leave the careful form in peace."""

import os
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab.harness.engine import steps
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.measure.jobs import Candidate, Job
from kernellab.harness.records import Machine

SEEDS = int(os.environ.get("SEEDS", 1))
SHAPES = [(1, 2), (5, 33), (3, 1000)]
DTYPES = ["float32", "float16", ml_dtypes.bfloat16]


def total(x):
    """A thread's loop, which rounds more than NumPy's pairs."""
    return np.cumsum(x, -1)[..., -1:]


def softmax(x, top=None):
    powers = np.exp(x - (x.max(-1, keepdims=True) if top is None else top(x)))
    return powers / total(powers)


def layer_norm(x, variance=lambda x, mean: total((x - mean) ** 2) / x.shape[-1]):
    mean = total(x) / x.shape[-1]
    return (x - mean) / np.sqrt(variance(x, mean) + 1e-5)


def rms_norm(x, root=lambda squares: np.sqrt(squares + 1e-6)):
    return x / root(total(x * x) / x.shape[-1])


def gelu(x, tanh=np.tanh):
    return 0.5 * x * (1 + tanh(0.7978846 * (x + 0.044715 * x**3)))


def attention(x, softmax=softmax):
    return softmax(x @ x[::-1].T / x.shape[-1] ** 0.5) @ x


def rank_sort(x):
    out = np.zeros_like(x)
    np.put_along_axis(out, (x[:, :, None] > x[:, None]).sum(2), x, 1)
    return out


def scaled_by_peak(x):
    peak = abs(x).max(-1, keepdims=True)
    return np.where(peak > 0, x / peak, 0)


@dataclass
class Operation:
    careful: object
    naive: object = None
    breaks_on: str = ""
    reference: object = None


OPERATIONS = {
    "softmax": Operation(softmax, lambda x: softmax(x, lambda _: 0), "large"),
    "softmax from zero": Operation(
        softmax, lambda x: softmax(x, lambda x: x.max(-1, keepdims=True, initial=0)), "negative"
    ),
    "softmax that misses a column": Operation(
        softmax, lambda x: softmax(x, lambda x: x[:, :-1].max(-1, keepdims=True)), "outliers"
    ),
    "attention": Operation(
        attention, lambda x: attention(x, lambda s: softmax(s, lambda _: 0)), "large"
    ),
    "layer norm": Operation(
        layer_norm,
        lambda x: layer_norm(x, lambda x, mean: (x * x).mean(-1, keepdims=True) - mean**2),
        "offset",
    ),
    "rms norm": Operation(rms_norm, lambda x: rms_norm(x, np.sqrt), "zeros"),
    "eps outside the root": Operation(
        rms_norm, lambda x: rms_norm(x, lambda squares: np.sqrt(squares) + 1e-6), "tiny"
    ),
    "gelu": Operation(
        gelu, lambda x: gelu(x, lambda y: (np.exp(2 * y) - 1) / (np.exp(2 * y) + 1)), "large"
    ),
    "softplus": Operation(lambda x: np.logaddexp(0, x), lambda x: np.log(1 + np.exp(x)), "large"),
    "sort": Operation(np.sort, rank_sort, "ties"),
    "peak": Operation(scaled_by_peak, lambda x: x / abs(x).max(-1, keepdims=True), "zeros"),
    "sigmoid": Operation(
        lambda x: 0.5 + 0.5 * np.tanh(x / 2), reference=lambda x: 1 / (1 + np.exp(-x))
    ),
    "elu": Operation(lambda x: np.where(x > 0, x, np.exp(x) - 1)),
    "variance": Operation(lambda x: total((x - total(x) / x.shape[-1]) ** 2) / x.shape[-1]),
    "log softmax": Operation(
        lambda x: x - np.logaddexp.reduce(x, -1, keepdims=True),
        reference=lambda x: (y := x - x.max(-1, keepdims=True)) - np.log(total(np.exp(y))),
    ),
    "product": Operation(lambda x: x @ x.T),
    "scan": Operation(lambda x: np.cumsum(x, -1)),
    "sine": Operation(np.sin),
    "relu's slope": Operation(lambda x: (x >= 0) * x**0, reference=lambda x: (x > 0) * x**0),
    "last of the largest": Operation(
        lambda x: x.shape[-1] - 1 - x[:, ::-1].argmax(-1), reference=lambda x: x.argmax(-1)
    ),
}


def outcome_of(variant, seed=0, **declared):
    lab = kl.Lab("lab", **declared)
    lab.variant(backend="cpu", name="mine")(variant)
    with np.errstate(all="ignore"):
        return steps.check(
            Job(lab, {}, seed, Machine("cpu", "", ""), 10), Candidate("mine")
        ).outcome


def broken_by(outcome):
    return [warning.split('"')[1] for warning in outcome.warnings]


def in_float32(function, reference, shape, dtype, seed=0, **declared):
    def outputs(x):
        result = reference(x.astype("f4"))
        return np.empty(result.shape, x.dtype if result.dtype.kind == "f" else result.dtype)

    def variant(out, x):
        out[...] = function(x.astype("f4"))

    def inputs(rng):
        return rng.standard_normal(shape).astype(dtype)

    return outcome_of(
        variant, seed, inputs=inputs, reference=reference, outputs=outputs, **declared
    )


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_careful_kernel_raises_no_alarm(name):
    careful, reference = OPERATIONS[name].careful, OPERATIONS[name].reference
    outcomes = [
        in_float32(careful, reference or careful, shape, dtype, seed)
        for shape in SHAPES
        for dtype in DTYPES
        for seed in range(SEEDS)
    ]
    assert [warning for outcome in outcomes for warning in outcome.warnings] == []
    assert sum(outcome.hard_inputs for outcome in outcomes) > 3 * len(outcomes)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if OPERATIONS[name].naive])
def test_a_naive_kernel_passes_its_own_inputs_and_not_a_hard_one(name):
    operation = OPERATIONS[name]
    for seed in range(SEEDS):
        outcome = in_float32(operation.naive, operation.careful, (5, 33), "float32", seed)
        assert outcome.status == "ok"
        assert operation.breaks_on in broken_by(outcome)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_an_overflow_is_found_in_16_bits_too(dtype):
    assert "large" in broken_by(in_float32(OPERATIONS["softmax"].naive, softmax, (5, 33), dtype))


@pytest.mark.parametrize(
    ("declared", "kinds"),
    [
        (dict(hard_inputs=False), []),
        (dict(hard_inputs=["Offset", "ties"]), ["offset"]),
        (dict(leave_alone="x"), []),
        (dict(leave_alone=[0]), []),
        (dict(check=lambda out, x: np.allclose(out, softmax(x)), hard_inputs="large"), ["large"]),
    ],
)
def test_a_lab_chooses_its_hard_inputs(declared, kinds):
    naive = OPERATIONS["softmax"].naive
    assert broken_by(in_float32(naive, softmax, (5, 33), "float32", **declared)) == kinds


def test_a_misspelt_choice_is_refused():
    with pytest.raises(ValueError, match="'huge' is no hard input; choose from large"):
        in_float32(softmax, softmax, (5, 33), "float32", hard_inputs="huge")
    with pytest.raises(LabError, match="leave_alone names 'y', but the inputs are x"):
        in_float32(softmax, softmax, (5, 33), "float32", leave_alone="y")


def test_ties_may_be_broken_in_any_order_but_every_index_must_be_written():
    def by_rank(out, x):
        out[(x[:, None] > x).sum(1)] = np.arange(x.size)

    def last_first(out, x):
        out[:] = np.argsort(-x, kind="stable")[::-1]

    lab = dict(inputs=lambda rng: rng.standard_normal(33), reference=np.argsort)
    assert broken_by(outcome_of(last_first, **lab)) == []
    assert "ties" in broken_by(outcome := outcome_of(by_rank, **lab))
    assert "never written" in outcome.warnings[-1]


def test_a_mask_and_a_domain_keep_their_form():
    def variant(out, weight, mask):
        out[...] = np.where(mask, abs(weight), 0)

    outcome = outcome_of(
        variant,
        inputs=lambda rng: (rng.random(99), 1.0 * (rng.random(99) < 0.5)),
        reference=lambda weight, mask: weight * mask,
    )
    assert outcome.hard_inputs
    assert not outcome.warnings


def test_nothing_is_derived_beside_a_saved_value_that_the_reference_computes_itself():
    outcome = outcome_of(
        lambda out, x, mean: np.subtract(x, mean, out),
        inputs=lambda rng: (x := rng.standard_normal((4, 9)), x.mean(1, keepdims=True)),
        reference=lambda x, mean: x - x.mean(1, keepdims=True),
    )
    assert (outcome.status, outcome.warnings, outcome.hard_inputs) == ("ok", (), 0)


def test_a_crash_on_a_hard_input_only_warns_once_and_says_how_to_repeat_it():
    lab = kl.Lab(
        "copy",
        inputs=lambda rng, n: rng.standard_normal(n),
        reference=lambda x: x,
        checks=[dict(n=9), dict(n=10)],
    )

    @lab.variant(backend="cpu")
    def fragile(out, x):
        out[:] = x if x.any() else os._exit(3)

    result = kl.verify(lab, show=False)
    (warning,) = result.warnings
    assert 'fragile fails on the hard input "zeros".\nWith n=9, and x all zeros' in warning
    assert "kl.verify(lab, backend='cpu', variant='fragile', case=1)" in repr(result)


def test_a_config_that_fails_a_hard_input_cannot_win_a_strict_tuning(tmp_path):
    lab = kl.Lab(
        "softmax",
        inputs=lambda rng, n: rng.standard_normal((4, n), np.float32),
        reference=lambda x: (e := np.exp(x - x.max(1)[:, None])) / e.sum(1)[:, None],
        checks=[dict(n=9)],
        workloads=[dict(n=99)],
    )

    @lab.variant(backend="cpu", configs={"shift": [0, 1]})
    def rows(out, x, shift):
        with np.errstate(all="ignore"):
            np.exp(x - shift * x.max(1)[:, None], out)
            out /= out.sum(1)[:, None]

    options = dict(backend="cpu", strict=True, store=tmp_path / "store", check=False, show=False)
    (tuning,) = kl.tune(lab, **options).tunings
    assert [row.config for row in tuning.contests[0].leaders()] == [{"shift": 1}]


@pytest.mark.parametrize(("epsilon", "kinds"), [(1e-8, []), (0, ["zeros"])])
def test_zeros_are_judged_in_an_array_that_may_not_be_negative(epsilon, kinds):
    def adam_step(out, mean, variance):
        out[:] = mean / (np.sqrt(variance) + np.float32(epsilon))

    outcome = outcome_of(
        adam_step,
        inputs=lambda rng: (rng.standard_normal(99, "f4"), rng.random(99, "f4")),
        reference=lambda mean, variance: mean / (np.sqrt(variance) + 1e-8),
    )
    assert (outcome.status, broken_by(outcome)) == ("ok", kinds)


@pytest.mark.parametrize("dtype", ["f4,i4,i4", "U3", "M8[s]"])
@pytest.mark.parametrize("has_floats", [False, True])
def test_an_input_need_not_hold_numbers(dtype, has_floats):
    def reference(table, x):
        return np.float32(table.view("u1").max()) * x.astype("f4")

    def inputs(rng):
        return np.arange(9).astype(dtype), rng.normal(0, 9, 9).astype("f4" if has_floats else "i4")

    def status(factor):
        def variant(out, table, x):
            out[:] = factor * reference(table, x)

        outcome = outcome_of(variant, inputs=inputs, reference=reference)
        return outcome.status, outcome.hard_inputs > 0

    assert (status(1), status(2)) == (("ok", has_floats), ("wrong", False))
