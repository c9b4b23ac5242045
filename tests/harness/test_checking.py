"""Each way of fooling a check is caught, and named. The rungs are NumPy, so nothing compiles."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kernellab as kl
from kernellab.backends.registry import get_backend
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.measure.accuracy import compare, locate
from kernellab.harness.measure.cases import Case
from kernellab.harness.measure.judge import Judge
from kernellab.harness.measure.loaded_case import LoadedCase


def check(rung, shape=(4, 10), dtype="float32", inaccurate=False, **declared):
    declared.setdefault("inputs", lambda rng: kl.random_array(rng, shape, dtype))
    declared.setdefault("reference", lambda x: 2 * x)
    lab = kl.Lab("lab", **declared)
    lab.variant(name="rung", backend="cpu", inaccurate=inaccurate)(rung)
    return LoadedCase(Judge(Case(lab, {}, 0)), get_backend("cpu")).check(lab.variants["rung"], {})


def right(out, x):
    out[...] = 2 * x


def poke(array, offset):
    """Write the element `offset` from an array's first, wherever that is."""
    step = array.itemsize * (1 if offset > 0 else -1)
    as_strided(array, (abs(offset) + 1,), (step,))[-1] = 1


def skips_columns(out, x):
    out[:, :-3] = 2 * x[:, :-3]


def accumulates(out, x):
    out += 2 * x


def overruns(out, x):
    right(out, x)
    poke(out, out.size + 1)


def underruns(out, x):
    right(out, x)
    poke(out, -1)


def changes_input(out, x):
    right(out, x)
    x[2] = 0


def overruns_input(out, x):
    right(out, x)
    poke(x, x.size)


def reads_past_input(out, x):
    right(out, x)
    out[-1, -1] += 0 * as_strided(x, (x.size + 1,), (x.itemsize,))[-1]


def overruns_scratch(out, x):
    right(out, x)
    poke(kl.scratch(5, "float32"), 5)


def trusts_scratch(out, x):
    out[...] = 2 * x + kl.scratch(x.shape, x.dtype)


def gives_nan(out, x):
    right(out, x)
    out[1, 2] = np.nan


@pytest.mark.parametrize(
    ("rung", "message"),
    [
        (lambda out, x: None, "out: all 40 elements were never written"),
        (skips_columns, "out: the last 3 columns were never written"),
        (accumulates, "computed from memory that was never written"),
        (overruns, "out: 1 element was written past its end, the furthest by 2"),
        (underruns, "out: 1 element was written before its start, the furthest by 1"),
        (changes_input, "input 0 (x): row 2 was changed"),
        (overruns_input, "input 0 (x): 1 element was written past its end"),
        (reads_past_input, "the last column of the last row was never written"),
        (overruns_scratch, "a scratch array: 1 element was written past its end"),
        (trusts_scratch, "all 40 elements were never written"),
        (gives_nan, "column 2 of row 1 was wrong; at [1, 2] got nan"),
    ],
)
def test_a_faulty_rung_is_wrong_even_if_declared_inaccurate(rung, message):
    outcome = check(rung)
    assert outcome.status == "wrong"
    assert message in outcome.message
    excused = check(rung, inaccurate=True).status
    assert excused == ("inaccurate" if rung is gives_nan else "wrong")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8", "uint64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (700,)])
def test_a_right_rung_passes(dtype, shape):
    assert check(right, shape, dtype).status == "ok"


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_zeros_fail_at_any_scale(scale):
    outcome = check(lambda out, x: out.fill(0), reference=lambda x: x * np.float32(scale))
    assert outcome.status == "wrong"


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float8_e5m2"])
def test_an_expected_nan_or_infinity_matches_itself_and_must_be_written(value, dtype):
    lab = {"reference": lambda x: np.where(x > 0, 1, value).astype(dtype)}

    def writes(out, x, where=True):
        np.copyto(out, lab["reference"](x), where=where)

    assert check(writes, **lab).status == "ok"
    assert "never written" in check(lambda out, x: writes(out, x, x > 0), **lab).message
    assert check(lambda out, x: out.fill(1), **lab).status == "wrong"
    assert check(lambda out, x: out.fill(value), **lab).status == "wrong"


@pytest.mark.parametrize("answer", [0xFF, 0xA5])
def test_an_integer_that_equals_one_poison_must_still_be_written(answer):
    lab = {"dtype": "uint8", "reference": lambda x: np.full_like(x, answer)}
    assert "never written" in check(lambda out, x: None, **lab).message
    assert check(lambda out, x: out.fill(answer), **lab).status == "ok"


def test_integers_past_the_reach_of_float64_compare_exactly():
    lab = {"dtype": "int64", "reference": lambda x: np.full_like(x, 2**62 + 1)}
    assert check(lambda out, x: out.fill(2**62), **lab).status == "wrong"


def test_a_tolerance_of_zero_refuses_one_unit_in_the_last_place():
    def nudged(out, x):
        out[...] = np.nextafter(2 * x, np.float32(np.inf))

    assert check(nudged).status == "ok"
    assert check(nudged, tolerance=0).status == "wrong"
    assert check(right, tolerance=0).status == "ok"


def test_the_truth_is_float64_and_the_output_keeps_its_dtype():
    def half_sum(out, x):
        assert out.dtype == np.float16
        out[...] = np.cumsum(x)[-1]

    outcome = check(
        half_sum,
        inputs=lambda rng: np.ones(4096, np.float16),
        reference=lambda x: np.cumsum(x)[-1],
    )
    assert "got 2048, expected 4096" in outcome.message


def test_views_keep_their_strides_misalignment_and_shared_base():
    def inputs(rng):
        base = kl.random_array(rng, (6, 9), "float32")
        return [base[1:, 2::2], base[:0:-1, 1:5]], "mode"

    def rung(out, pair, mode):
        assert mode == "mode"
        assert [each.strides for each in pair] == [(36, 8), (-36, 4)]
        assert pair[0].ctypes.data % 16 == 44 % 16
        assert np.shares_memory(*pair)
        np.add(*pair, out=out)

    assert check(rung, inputs=inputs, reference=lambda pair, _: sum(pair)).status == "ok"


def test_a_write_into_the_gaps_of_a_strided_output_is_caught():
    def careless(out, x):
        right(out, x)
        poke(out, 1)

    gapped = {"outputs": lambda x: np.empty((4, 20), x.dtype)[:, ::2]}
    assert check(right, **gapped).status == "ok"
    assert "in the gaps between its own, the first at offset 1" in check(careless, **gapped).message


def test_two_outputs_and_an_input_changed_in_place_are_all_checked():
    def rung(low, high, x, *, skip=None):
        low[...], high[...] = x.min(1), x.max(1) + (skip == "high")
        x *= 1 if skip == "x" else 3

    lab = {"reference": lambda x: (x.min(1), x.max(1), 3 * x), "inplace": [0], "dtype": "int32"}
    assert check(rung, **lab).status == "ok"
    assert check(lambda *a: rung(*a, skip="high"), **lab).message.startswith("output 1: ")
    assert check(lambda *a: rung(*a, skip="x"), **lab).message.startswith("input 0: ")


def test_a_labs_own_check_replaces_the_comparison():
    lab = {
        "inputs": lambda rng: 5,
        "reference": np.arange,
        "check": lambda out, n: None if sorted(out) == list(range(n)) else "not a permutation",
    }
    assert check(lambda out, n: np.copyto(out, [4, 2, 0, 1, 3]), **lab).status == "ok"
    assert check(lambda out, n: out.fill(1), **lab).message == "not a permutation"
    assert check(right, check=lambda out, x: np.False_).status == "wrong"


def test_a_large_case_is_compared_by_slices_and_scanned_for_poison_everywhere():
    seen = []
    lab = {
        "shape": (1100, 1000),
        "reference": lambda x: (seen.append(x.shape), 2 * x)[1],
        "outputs": lambda x: np.empty(x.shape, x.dtype),
        "slices": lambda rng, x: [((x[-2:],), slice(-2, None))],
    }

    def leaves_a_hole(out, x):
        out[:500], out[501:] = 2 * x[:500], 2 * x[501:]

    assert check(right, **lab).status == "ok"
    assert seen == [(2, 1000)]
    assert "row 500 was never written" in check(leaves_a_hole, **lab).message
    assert "past its end" in check(overruns, **lab).message
    assert check(lambda out, x: out.fill(0), **lab).message.startswith("out[-2:]: ")
    with pytest.raises(LabError, match="nothing would be checked"):
        check(right, **lab | {"slices": lambda rng, x: []})


def test_one_config_cannot_fill_in_what_the_next_misses():
    lab = kl.Lab("lab", inputs=lambda rng: rng.random((4, 10)), reference=lambda x: 2 * x)
    loaded = LoadedCase(Judge(Case(lab, {}, 0)), get_backend("cpu"))
    for rung in (right, changes_input, skips_columns):
        lab.variant(backend="cpu")(rung)
    order = ["right", "skips_columns", "changes_input", "right"]
    statuses = [loaded.check(lab.variants[name], {}).status for name in order]
    assert statuses == ["ok", "wrong", "wrong", "ok"]


def test_an_element_that_cancels_is_judged_by_the_results_scale():
    want = np.array([1000.0, 1e-9])
    assert not compare(np.float32([1000, 1e-4]), want, 2e-5)[1].any()
    assert compare(np.float32([1000, 0.1]), want, 2e-5)[1].tolist() == [False, True]


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (np.s_[:, :2], "the first 2 rows were"),
        (np.s_[..., 1::2], "columns 1, 3, ... and 7 were"),
        (np.s_[1, :, 2:5], "columns 2 to 4 of the last axis-0 slice were"),
        (([0, 1, 1], [0, 1, 3], [7, 7, 7]), "3 of 64 elements, all in the last column, were"),
        (np.unravel_index(np.arange(53, 64), (2, 4, 8)), "the last 11 elements were"),
    ],
)
def test_where_is_said_in_words(index, words):
    mask = np.zeros((2, 4, 8), bool)
    mask[index] = True
    assert locate(mask) == words


@pytest.mark.parametrize(
    "index",
    [np.s_[1:, ::-3], np.s_[:, 2, 7], np.s_[3, 1, 5, 6], np.s_[..., None, 4], np.s_[[0, 2]]],
)
def test_a_large_random_array_indexes_as_its_values_do(index):
    lazy = kl.random_array(np.random.default_rng(0), (4, 3, 300, 301), "FP16", (0, 2, 3, 1))
    values = np.asarray(lazy)
    assert values.strides == lazy.strides == (541800, 2, 1806, 6)
    assert abs(values.std(dtype=np.float64) - 1) < 0.01
    np.testing.assert_array_equal(np.asarray(lazy[index]), values[index])


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("flaw", [0, np.nan])
def test_one_bad_element_is_found_in_a_long_result_of_any_scale(scale, flaw):
    want = scale * (1 + np.random.default_rng(0).random((300, 100))).T
    got = np.ascontiguousarray(want)
    assert compare(got, want, 1e-12)[0] == 0
    got[-1, 150] = flaw
    assert np.argwhere(compare(got, want, 1e-12)[1]).tolist() == [[99, 150]]
