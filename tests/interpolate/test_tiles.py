"""However a CUDA launch is cut up, the result is the same."""

import numpy as np
import pytest
from resize_cases import assert_close, draw, laid_out, random_case

import kernellab as kl


def test_uint8_tiles_of_any_size_give_the_reference_bits(cuda_backend):
    rng = np.random.default_rng(8)
    for _ in range(60 if cuda_backend == "cuda" else 16):
        height, width, *size = rng.integers(1, rng.choice([12, 60, 300]), 4).tolist()
        if rng.integers(2):  # Rows that move as words.
            width, size[1] = width + -width % 4, size[1] + -size[1] % 4
        x = draw(rng, (2, int(rng.choice([1, 3, 3, 4, 8, 9])), height, width), "uint8")
        x = laid_out(rng, x // 128 * 255 if rng.integers(2) else x)  # Hard edges overshoot.
        options = {
            "mode": str(rng.choice(["bilinear", "bicubic"])),
            "antialias": rng.random() < 0.5,
        }
        config = {"block": rng.choice([32, 256]), "loads": rng.integers(1, 9)}
        config["bands"] = rng.integers(1, 17)
        actual = kl.interpolate(x, size, **options, config=config, backend=cuda_backend)
        expected = kl.interpolate(x, size, **options, backend="reference")
        assert_close(actual, expected, (x.shape, x.strides, size, options, config))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_streams_of_any_cut_equal_the_reference(cuda_backend, dtype):
    """Several boxes to a tile and tiles to a block, from arrays that start and end anywhere."""
    rng = np.random.default_rng([16, np.dtype(dtype).num])
    for _ in range(30 if cuda_backend == "cuda" else 4):
        shape, size, options = random_case(rng, int(rng.choice([1, 2, 2, 3])), dtype)
        shape = (7, int(rng.choice([1, 3, 37])), *shape[2:])
        if rng.integers(4) == 0:
            size = (shape[2], *size[1:])
        config = {"staged": 1, "buffered": rng.integers(2), "block": rng.choice([32, 256])}
        config |= {"loads": rng.choice([1, 8]), "bands": rng.choice([1, 16]), "tiles": 3}
        calls = [
            (kl.interpolate, shape, size),
            (kl.interpolate_backward, (*shape[:2], *size), shape),
        ]
        for call, source, target in calls:
            x = draw(rng, np.prod(source) + 1, dtype)[1:].reshape(source)
            x.flat[rng.integers(x.size)] = np.inf
            x = laid_out(rng, x) if rng.integers(2) else x
            expected = call(x, target, **options, backend="reference")
            actual = call(x, target, **options, config=config, backend=cuda_backend)
            assert_close(actual, expected, (call.__name__, source, x.strides, target, config))


def test_a_tile_that_has_no_source_rows_starts_no_copy(cuda_backend):
    grad, shape = np.ones((1, 2, 4999, 101), np.float32), (1, 2, 5001, 101)
    config = {"staged": 1, "bands": 1, "block": 256}
    actual = kl.interpolate_backward(grad, shape, config=config, backend=cuda_backend)
    assert np.array_equal(actual, kl.interpolate_backward(grad, shape, backend="reference"))


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("channels", [3, 32])
def test_64_bit_indices_give_the_same_bits(cuda_backend, mode, channels):
    x = np.moveaxis(draw(np.random.default_rng(5), (2, 7, 8, channels), "float32"), -1, 1)
    narrow, wide = (
        kl.interpolate(x, (9, 12), mode=mode, backend=cuda_backend, config={"index_bits": bits})
        for bits in (32, 64)
    )
    np.testing.assert_array_equal(narrow, wide)


@pytest.mark.parametrize(
    ("size", "mode", "channels"),
    [
        *(((30, 48), "nearest", 1), ((30, 48), "bicubic", 1), ((5, 8), "bilinear", 1)),
        *(((30, 48), "bilinear", 16), ((5, 8), "bicubic", 16)),
    ],
)
def test_no_config_changes_the_result(cuda_backend, size, mode, channels):
    rng = np.random.default_rng(7)
    x = np.moveaxis(draw(rng, (2, 13, 24, channels), "float32"), -1, 1)
    expected = kl.interpolate(x, size, mode=mode, backend=cuda_backend)
    choices = {"block": (32, 256), "rows": (1, 2, 4, 8), "loads": (1, 3, 8), "bands": (1, 5, 16)}
    choices |= dict.fromkeys(("load_bytes", "store_bytes"), (2, 8, 16))
    choices |= dict.fromkeys(("staged", "buffered"), (0, 1))
    for _ in range(6 if cuda_backend == "cuda" else 1):
        config = {name: rng.choice(values) for name, values in choices.items()}
        actual = kl.interpolate(x, size, mode=mode, backend=cuda_backend, config=config)
        np.testing.assert_array_equal(actual, expected, err_msg=str(config))


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_buffered_results_leave_the_gaps_of_out_alone(cuda_backend, dtype):
    rng = np.random.default_rng(12)
    options = {"mode": "bilinear", "config": {"staged": 0, "buffered": 1, "bands": 2}}
    # Whole tiles, whole sheets and single rows follow one another with no gap.
    for size, padding in [
        ((7, 9), (0, 0)),
        ((7, 9), (1, 0)),
        ((41, 9), (0, 0)),
        ((7, 901), (0, 3)),
    ]:
        x = draw(rng, (3, 5, 4, size[1] // 2), dtype)
        whole = np.full((3, 5, size[0] + padding[0], size[1] + padding[1]), 7, dtype)
        expected, window = whole.copy(), (..., slice(size[0]), slice(size[1]))
        kl.interpolate(x, size, mode="bilinear", out=expected[window], backend="reference")
        kl.interpolate(x, size, **options, out=whole[window], backend=cuda_backend)
        assert_close(whole, expected, (size, padding))


@pytest.mark.parametrize(("dtype", "size"), [("float16", 5), ("float16", 40), ("uint8", 5)])
def test_a_block_reuses_its_tables_on_later_sheets(cuda_backend, dtype, size):
    x = draw(np.random.default_rng(13), (23, 1, 21, 299), dtype)
    options = {"size": (size, 271), "mode": "bilinear", "antialias": True}
    actual = kl.interpolate(x, **options, backend=cuda_backend, config={"tiles": 3})
    assert_close(actual, kl.interpolate(x, **options, backend="reference"), options)


def test_an_odd_number_of_channels_is_cut_into_chunks(cuda_backend):
    x = np.moveaxis(draw(np.random.default_rng(14), (1, 9, 24, 301), "float16"), -1, 1)
    actual = kl.interpolate(x, (4, 7), mode="area", backend=cuda_backend)
    assert_close(actual, kl.interpolate(x, (4, 7), mode="area", backend="reference"), "chunks")
