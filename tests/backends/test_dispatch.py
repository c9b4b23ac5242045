"""The rules that every operator shares: `out=`, `config=`, and which arrays are taken."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import kernellab as kl
from kernellab.backends.cuda.transfer import overlapping_groups


def copy(x, out=None):
    return kl.cat([x], out=out, backend="reference")


def test_out_is_refused_exactly_when_it_shares_an_element_with_the_input():
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(300):
        base = np.arange(40)
        x, out = (
            base[rng.integers(20) :: rng.integers(1, 5)][:4][:: rng.choice([1, -1])]
            for _ in range(2)
        )
        expected, is_shared = x.tolist(), bool(set(x) & set(out))
        if is_shared:
            refusals += 1
            with pytest.raises(ValueError, match="overlaps an input"):
                copy(x, out)
            assert base.tolist() == list(range(40))
        else:
            assert copy(x, out).tolist() == expected
    assert 50 < refusals < 250


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((3, 2)), ValueError, r"out has shape \(3, 2\)"),
        (np.zeros((2, 3), int), TypeError, "int64"),
        (np.broadcast_to(np.zeros((2, 3)), (2, 3)), ValueError, "read-only"),
        (as_strided(np.zeros(4), (2, 3), (8, 8)), ValueError, "make its elements overlap"),
        ([[0.0] * 3] * 2, TypeError, "must be an array, not list"),
        (np.float64(0), TypeError, "must be an array, not float64"),
    ],
)
def test_a_wrong_out_is_refused_and_left_alone(out, error, message):
    with pytest.raises(error, match=message):
        copy(np.ones((2, 3)), out)
    assert not np.any(out)


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_arrays_that_kernels_cannot_address_are_copied(backend):
    field = np.zeros(3, [("tag", "u1"), ("value", "f4")])["value"]
    swapped = np.arange(3, dtype=">f4")
    assert kl.cat([swapped], out=field, backend=backend) is field
    assert field.tolist() == [0, 1, 2]
    kl.cat([field[::-1]], out=swapped, backend=backend)
    assert swapped.tolist() == [2, 1, 0]


def test_a_cached_plan_does_not_let_a_wrong_config_through():
    x = np.ones(3, np.float32)
    kl.cat([x], config={"threads": 1})
    for config in ({"threads": 1.0}, {"threads": [1]}, {"threads": "1"}):
        with pytest.raises(ValueError, match="config threads is"):
            kl.cat([x], config=config)
    with pytest.raises(TypeError, match="config must be a dict"):
        kl.cat([x], config=64)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (np.ones((1,) * 33), {}, ValueError, "up to 32 dimensions"),
        (np.ones(2, complex), {}, TypeError, "unsupported dtype complex128"),
        (np.array(["a"]), {}, TypeError, "unsupported dtype"),
        (np.ma.ones(2), {}, TypeError, "masked arrays"),
        (np.ones(2), dict(stream=5), ValueError, "stream= is for the cuda back end"),
        (np.ones(2), dict(backend="opencl"), ValueError, "unknown back end 'opencl'"),
    ],
)
def test_what_no_operator_takes(x, options, error, message):
    with pytest.raises(error, match=message):
        kl.sum(x, **{"backend": " Reference "} | options)


def test_host_tensors_are_used_in_place():
    torch = pytest.importorskip("torch")
    x, out = torch.arange(4.0, requires_grad=True).bfloat16(), torch.zeros(8).bfloat16()
    copy(x, out[::2])
    assert out.tolist() == [0, 0, 1, 0, 2, 0, 3, 0]


def test_views_travel_to_a_gpu_together_if_their_spans_meet():
    base = np.arange(12)
    groups = overlapping_groups([base[8:], base[5:8], base[:6], base[1:2]])
    assert [[view[0] for view in group] for group in groups] == [[0, 1, 5], [8]]
