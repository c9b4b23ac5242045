"""The compiled kernels against the reference, on seeded random shapes and layouts."""

import ml_dtypes
import numpy as np
import pytest
from resize_cases import assert_close, draw, laid_out, random_case

import kernellab as kl
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate


def case_count(backend, few):
    """Each layout class costs a compilation, so the emulator sees few of them."""
    return {"cuda": 20, "cpu": 3 * few, "emulator": few}[backend]


@pytest.mark.parametrize(
    ("dtype", "rank", "count"),
    [
        *(("float32", 1, 3), ("float32", 2, 6), ("float32", 3, 2), ("float16", 2, 3)),
        *(("bfloat16", 2, 1), ("float64", 2, 1), ("uint8", 2, 3)),
    ],
)
def test_kernels_equal_the_reference(kernel_backend, dtype, rank, count):
    rng = np.random.default_rng([rank, np.dtype(dtype).num])
    for _ in range(case_count(kernel_backend, count)):
        shape, size, options = random_case(rng, rank, dtype)
        x = laid_out(rng, draw(rng, shape, dtype))
        expected = kl.interpolate(x, size, **options, backend="reference")
        out = laid_out(rng, np.zeros_like(expected)) if rng.integers(3) == 0 else None
        actual = kl.interpolate(x, size, **options, out=out, backend=kernel_backend)
        assert_close(actual, expected, (shape, x.strides, size, options))
        if dtype != "uint8":
            grad = laid_out(rng, draw(rng, expected.shape, dtype))
            actual = kl.interpolate_backward(grad, shape, **options, backend=kernel_backend)
            expected = kl.interpolate_backward(grad, shape, **options, backend="reference")
            assert_close(actual, expected, ("backward", shape, grad.strides, size, options))


def test_backward_is_the_adjoint_of_forward(backend):
    rng = np.random.default_rng(1)
    for _ in range(3 if backend == "emulator" else 12):
        shape, size, options = random_case(rng, 2, "float32")
        x, grad = draw(rng, shape, "float32"), draw(rng, (*shape[:2], *size), "float32")
        forward = kl.interpolate(x, size, **options, backend=backend).astype(float) * grad
        backward = (
            kl.interpolate_backward(grad, shape, **options, backend=backend).astype(float) * x
        )
        assert forward.sum() == pytest.approx(backward.sum(), abs=1e-6 * np.abs(forward).sum())


@pytest.mark.parametrize(
    ("mode", "size"),
    [("bicubic", (21, 30)), ("bicubic", (4, 7)), ("bilinear", (4, 7)), ("trilinear", (7, 4, 12))],
)
def test_values_never_depend_on_layout(kernel_backend, mode, size):
    x = draw(np.random.default_rng(2), (1, 32, *(9, 10, 5)[: len(size)]), "float32")
    last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    results = [kl.interpolate(each, size, mode=mode, backend=kernel_backend) for each in (x, last)]
    np.testing.assert_array_equal(*results)
    assert results[0].flags.c_contiguous
    assert np.moveaxis(results[1], 1, -1).flags.c_contiguous


@pytest.mark.parametrize("size", [3, 40, 95])
def test_a_transposed_sequence_gives_the_bits_of_a_contiguous_one(kernel_backend, size):
    x = draw(np.random.default_rng(10), (2, 61, 70), "float32").transpose(0, 2, 1)
    results = (
        kl.interpolate(a, size, mode="linear", backend=kernel_backend) for a in (x, x.copy())
    )
    np.testing.assert_array_equal(*results)


def test_grey_broadcast_to_three_channels_is_not_channels_last(backend):
    x = np.broadcast_to(draw(np.random.default_rng(9), (1, 1, 5, 6), "float32"), (1, 3, 5, 6))
    result = kl.interpolate(x, 9, mode="bilinear", backend=backend)
    assert result.flags.c_contiguous
    assert_close(result, kl.interpolate(x.copy(), 9, mode="bilinear", backend="reference"), "grey")


@pytest.mark.parametrize("channels_last", [False, True])
def test_inf_and_nan_reach_only_the_targets_that_weigh_them(kernel_backend, channels_last):
    x = draw(np.random.default_rng(3), (1, 32, 9, 12), "float32")
    x[0, 0, 4, 4], x[0, 1, 0, 0], x[0, 2, 8, 11] = np.inf, np.nan, -np.inf
    if channels_last:
        x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    for mode, size in [("bicubic", (27, 36)), ("bilinear", (3, 4)), ("area", (4, 5))]:
        expected = kl.interpolate(x, size, mode=mode, backend="reference")
        assert_close(kl.interpolate(x, size, mode=mode, backend=kernel_backend), expected, mode)


@pytest.mark.parametrize(
    ("mode", "length", "size", "row", "reached"),
    [("bilinear", 13, 3, 6, [1]), ("bicubic", 15, 7, 7, [3])],
)
def test_a_pixel_on_a_zero_of_the_filter_has_no_weight(backend, mode, length, size, row, reached):
    x = np.zeros((1, 1, length, 4), np.float32)
    x[..., row, :] = np.inf
    y = kl.interpolate(x, (size, 4), mode=mode, antialias=True, backend=backend)
    _, weights = kl.interpolation_table(length, size, mode, antialias=True)
    assert np.flatnonzero(y[0, 0, :, 0]).tolist() == reached
    assert abs(weights[weights != 0]).min() > 1e-4


@pytest.mark.parametrize(
    ("shape", "size", "mode", "antialias"),
    [
        ((1, 2, 3, 2600), (5, 4100), "bilinear", False),  # Several tiles across a row.
        ((1, 2, 3, 2601), (2, 333), "bicubic", True),
        ((1, 1, 2, 9000), (1, 1), "area", False),  # One target's taps outgrow a tile.
        ((1, 1, 4, 9000), (3, 5), "bicubic", False),  # Most of a row is never read.
        ((1, 1, 1, 2), (9, 5000), "bilinear", False),
        ((2, 1, 1300, 3), (2, 5), "bicubic", True),
    ],
)
def test_extreme_ratios_and_long_rows(kernel_backend, shape, size, mode, antialias):
    rng = np.random.default_rng(4)
    options = {"mode": mode, "antialias": antialias}
    x, grad = draw(rng, shape, "float32"), draw(rng, (*shape[:2], *size), "float32")
    for call, arguments in [(kl.interpolate, (x, size)), (kl.interpolate_backward, (grad, shape))]:
        expected = call(*arguments, **options, backend="reference")
        assert_close(call(*arguments, **options, backend=kernel_backend), expected, call.__name__)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("mode", "antialias"),
    [("nearest-exact", False), ("area", False), ("bicubic", False), ("bicubic", True)],
)
def test_kernels_work_out_the_weights_of_the_table(cuda_backend, mode, antialias, backward):
    rng = np.random.default_rng(11)
    for _ in range(40):
        length, size = (int(rng.integers(5, 60)) for _ in range(2))
        aligned = bool(rng.integers(2)) if mode == "bicubic" else None
        options = {"mode": mode, "align_corners": aligned, "antialias": antialias}
        start, weights = kl.interpolation_table(length, size, **options, backward=backward)
        sources = size if backward else length
        expected = np.zeros((len(start), sources))
        np.put_along_axis(expected, start[:, None] + np.arange(weights.shape[1]), weights, 1)
        units = np.eye(sources).reshape(sources, 1, 1, sources)
        options |= {"backend": cuda_backend, "config": {"staged": 0, "store_bytes": 8}}
        if backward:
            actual = kl.interpolate_backward(units, (sources, 1, 1, length), **options)
        else:
            actual = kl.interpolate(units, (1, size), **options)
        np.testing.assert_allclose(actual[:, 0, 0].T, expected, rtol=0, atol=1e-14)


def test_uint8_with_too_many_taps_for_a_table(kernel_backend):
    x = draw(np.random.default_rng(15), (1, 2, 37, 1500), "uint8")
    options = {"size": (3, 2), "mode": "bicubic", "antialias": True}
    actual = kl.interpolate(x, **options, backend=kernel_backend)
    np.testing.assert_array_equal(actual, kl.interpolate(x, **options, backend="reference"))


def test_nearest_moves_every_bit_pattern(kernel_backend):
    patterns = np.arange(2**16, dtype=np.uint16).reshape(1, 1, 256, 256)
    for dtype in (np.float16, ml_dtypes.bfloat16):
        result = kl.interpolate(patterns.view(dtype), (256, 512), backend=kernel_backend)
        np.testing.assert_array_equal(result.view(np.uint16), patterns.repeat(2, axis=3))


def test_an_empty_batch_launches_nothing(kernel_backend):
    with activate(Session(get_backend(kernel_backend), [])) as session:
        result = kl.interpolate(np.empty((0, 3, 4, 4), np.float32), 8, mode="bilinear")
        gradient = kl.interpolate_backward(result, (0, 3, 4, 4), mode="bilinear")
    assert (result.shape, gradient.shape, session.launches) == ((0, 3, 8, 8), (0, 3, 4, 4), [])
