"""Seeded random layouts, dims, types and launch configs, against PyTorch."""

import math

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl

torch = pytest.importorskip("torch")

FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = [*FLOATS, "bool", "int8", "uint8", "int16", "int32", "int64"]
LENGTHS = [1, 2, 3, 4, 5, 8, 16, 17, 24, 33, 64, 130, 264, 1031, 4096, 20000]
# A layout of a new class costs a compilation on the CUDA back ends.
LAYOUTS = {"reference": 100, "cpu": 400, "emulator": 24, "cuda": 60}


def random_view(rng, dtype, most_elements):
    """Small whole numbers, so that sums are exact, amid NaN that a stray read would bring in."""
    while True:
        shape = rng.choice(LENGTHS, rng.integers(1, 5)).tolist()
        if math.prod(shape) <= most_elements:
            break
    is_plain = rng.random() < 0.5
    steps = [1 if is_plain else int(rng.choice([1, 1, 1, 2, -1])) for _ in shape]
    skips = [0 if is_plain else int(rng.choice([0, 0, 1, 3, 8])) for _ in shape]
    padded = [skip + n * abs(step) for n, step, skip in zip(shape, steps, skips, strict=True)]
    x = np.full(padded, np.nan, dtype)[tuple(slice(skip, None) for skip in skips)]
    x = x[tuple(slice(None, None, step) for step in steps)]
    x[...] = rng.integers(-9, 10, shape)
    if rng.random() < 0.1:
        x = np.broadcast_to(x, (3, *shape))
    return x.transpose(rng.permutation(x.ndim)) if rng.random() < 0.4 else x


def random_dims(rng, ndim):
    dims = rng.permutation(ndim)[: rng.integers(1, ndim + 1)]
    return tuple(int(dim - ndim * rng.integers(2)) for dim in dims)


def to_torch(x):
    if x.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(x.astype(np.float32)).bfloat16()
    return torch.from_numpy(x.copy())


def test_any_layout_and_dims(backend):
    for seed in range(LAYOUTS[backend]):
        rng = np.random.default_rng(seed)
        x = random_view(rng, np.float16, 40_000 if backend == "emulator" else 400_000)
        dims, keepdim = random_dims(rng, x.ndim), bool(rng.integers(2))
        want = to_torch(x).sum(dims, keepdim, dtype=torch.float32).numpy()
        out = None
        if rng.random() < 0.3:
            out = np.full((*want.shape[::-1], 2), np.nan, np.float32)[..., 1].T
        got = kl.sum(x, dims, keepdim, dtype="float32", out=out, backend=backend)
        case = f"seed {seed}: shape {x.shape}, strides {x.strides}, dims {dims}"
        np.testing.assert_array_equal(got, want, case, strict=True)


@pytest.mark.parametrize(
    ("shape", "order", "dims"),
    [
        ((40, 37, 3), (1, 0, 2), 2),  # Every term is in one box, and the output is transposed.
        ((3, 9, 5, 70), (3, 2, 1, 0), 3),
        ((70, 64, 4), (1, 0, 2), 2),
        ((300, 7, 35), (0, 1, 2), (0, 2)),  # The box steps along the reduced axes.
        ((4, 90, 301), (2, 0, 1), 2),
        ((20011, 3), (0, 1), 0),
        ((70, 5, 48), (0, 1, 2), (0, 2)),
    ],
)
def test_staged_boxes_at_any_alignment(cuda_backend, shape, order, dims):
    rng = np.random.default_rng(0)
    for skip in (0, 3):
        x = np.full((*shape[:-1], skip + shape[-1]), np.nan, np.float16)[..., skip:]
        x[...] = rng.integers(-9, 10, shape)
        x = x.transpose(order)
        got = kl.sum(x, dims, dtype="float32", backend=cuda_backend, config={"staged": 1})
        np.testing.assert_array_equal(got, x.sum(dims, np.float32))


@pytest.mark.parametrize("dim", [0, 1])
def test_any_byte_but_zero_is_true(backend, dim):
    mask = np.arange(255 * 48).astype(np.uint8).reshape(255, 48)
    np.testing.assert_array_equal(
        kl.sum(mask.view(bool), dim, backend=backend), (mask > 0).sum(dim)
    )


def check_types(backend, name, source, dtype, shape, dim):
    rng = np.random.default_rng(7)
    if source not in FLOATS:
        x = kl.random_array(rng, shape, source)
        x = x | 1 if name == "prod" and source != "bool" else x
        x = x % 3 + 1 if name == "prod" and dtype in FLOATS and source != "bool" else x
        x = x.astype(source)
    else:
        x = (rng.uniform(0.7, 1.4, shape) if name == "prod" else rng.uniform(-2, 9, shape)).astype(
            source
        )
    target = dtype or (source if source in FLOATS else "int64")
    cast = to_torch(x).to(
        torch.int64 if source in FLOATS and target == "uint8" else getattr(torch, target)
    )
    if target in FLOATS:
        want = getattr(torch, name)(cast.double(), dim).to(cast.dtype).double().numpy()
    else:
        want = getattr(torch, name)(cast, dim, dtype=getattr(torch, target)).numpy()

    got = getattr(kl, name)(x, dim, dtype=dtype, backend=backend)
    case = f"{name} of {source} to {dtype}, {shape} along {dim}"
    assert got.dtype == target, case
    if target not in FLOATS:
        np.testing.assert_array_equal(got, want, case)
        return
    tolerance = max(float(ml_dtypes.finfo(got.dtype).eps), 2e-6 if target != "float64" else 1e-14)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0) if name != "prod" else 0
    np.testing.assert_allclose(
        got.astype(np.float64), want, tolerance, tolerance * scale, err_msg=case
    )


@pytest.mark.parametrize("name", ["sum", "prod", "mean"])
def test_every_pair_of_types_in_the_reference(name):
    for source in DTYPES:
        for dtype in FLOATS if name == "mean" else [None, *DTYPES]:
            check_types("reference", name, source, dtype, (5, 7), 1)


@pytest.mark.parametrize(
    ("name", "source", "dtype", "shape", "dim"),
    [
        ("sum", "bfloat16", None, (70, 48), 0),
        ("sum", "float64", None, (3, 2001), 1),
        ("sum", "bool", None, (300, 13), 1),
        ("sum", "int8", None, (37, 272), 0),
        ("sum", "int64", "int16", (5, 1100), 1),
        ("sum", "float32", "float16", (6, 640), 1),
        ("sum", "float32", "bool", (1, 50), 0),
        ("prod", "int32", None, (4000, 3), 0),
        ("prod", "float64", "float32", (90, 9), 1),
        ("mean", "uint8", "float64", (50, 301), 0),
    ],
)
def test_types(kernel_backend, name, source, dtype, shape, dim):
    check_types(kernel_backend, name, source, dtype, shape, dim)


@pytest.mark.parametrize(
    ("shape", "dim", "configs"),
    [
        ((5, 3001), 1, [{"block": 32}, {"block": 512, "lanes": 64, "splits": 3}, {"lanes": 2}]),
        ((700, 40), 0, [{"block": 32, "splits": 9}, {"block": 1024}, {"lanes": 2, "splits": 2}]),
        ((999, 33), 1, [{"block": 32}, {"block": 1024}, {"lanes": 8}, {"staged": 0}]),
    ],
)
def test_launch_configs(cuda_backend, shape, dim, configs):
    x = np.random.default_rng(0).integers(-9, 10, shape).astype(np.float16)
    for config in configs:
        got = kl.sum(x, dim, dtype="float32", backend=cuda_backend, config=config)
        np.testing.assert_array_equal(got, x.sum(dim, np.float32), str(config))


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((1 << 21,), 0),
        ((900, 2100), 0),
        ((9001, 210), 1),
        ((1 << 19, 3), 0),
        ((700, 3, 999), (0, 2)),
    ],
)
def test_bits_do_not_depend_on_the_thread_count(shape, dim):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    alone, *shared = (kl.sum(x, dim, config={"threads": threads}) for threads in (1, 2, 5))
    np.testing.assert_allclose(alone, x.sum(dim, np.float64), atol=2e-3)
    assert all(each.tobytes() == alone.tobytes() for each in shared)


@pytest.mark.parametrize(("shape", "dim"), [((-1,), 0), ((-1, 4), 0), ((4, -1), 1)])
def test_error_grows_like_a_tree(backend, shape, dim):
    # A running float32 total of 2^18 tenths is off by 2 parts in 1,000.
    x = np.full(1 << (20 if backend == "emulator" else 24), 0.1, np.float32).reshape(shape)
    config = {"block": 32, "splits": 1} if backend in ("emulator", "cuda") else None
    got = kl.sum(x, dim, backend=backend, config=config)
    np.testing.assert_allclose(got, float(np.float32(0.1)) * x.shape[dim], rtol=1e-6)
