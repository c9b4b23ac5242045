"""flat.cu, and the jobs that it must leave to blend.cu."""

import numpy as np
import pytest
from resize_cases import assert_close, draw, random_case

import kernellab as kl
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate


def kernel_of(call, *arguments, backend, **options):
    with activate(Session(backend, [])) as session:
        result = call(*arguments, **options)
    return session.launches[0].program.unit.name, result


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_the_flat_kernel_gives_the_bits_of_the_tiled_one(cuda_backend, dtype):
    """Stores that span rows and planes, arrays that end inside one, and zeros that meet inf."""
    rng, backend = np.random.default_rng([17, np.dtype(dtype).num]), get_backend(cuda_backend)
    for _ in range(12 if cuda_backend == "cuda" else 1):
        shape, size, options = random_case(rng, int(rng.integers(1, 4)), dtype)
        size = tuple(
            int(np.clip(n, 0.7 * m + 1, 1.4 * m)) for m, n in zip(shape[2:], size, strict=True)
        )
        shape = (37, int(rng.choice([1, 3, 4])), *shape[2:])
        config = {"flat": 1, "tiles": rng.integers(1, 6), "rows": rng.choice([1, 4])}
        config |= {"block": rng.choice([32, 256]), "store_bytes": rng.choice([4, 16])}
        calls = [
            (kl.interpolate, shape, size),
            (kl.interpolate_backward, (*shape[:2], *size), shape),
        ]
        for call, source, target in calls:
            x = draw(rng, source, dtype)
            x.flat[rng.integers(x.size, size=3)] = np.inf
            if x.ndim > 3 and rng.integers(2):
                x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
            x = x[..., ::-1] if rng.integers(3) == 0 else x
            name, flat = kernel_of(call, x, target, **options, config=config, backend=backend)
            tiled = call(x, target, **options, config={"flat": 0}, backend=cuda_backend)
            context = (call.__name__, source, x.strides, target, options, config)
            assert name == "flat", context
            np.testing.assert_array_equal(flat.astype(float), tiled.astype(float), str(context))
            assert_close(flat, call(x, target, **options, backend="reference"), context)


@pytest.mark.parametrize(
    ("dtype", "mode", "source", "target", "kernel"),
    [
        ("uint8", "nearest", np.s_[:], np.s_[:], "flat"),
        ("float16", "bilinear", np.s_[:], np.s_[:], "flat"),
        ("float16", "nearest", np.s_[:, :2], np.s_[:], "blend"),  # Planes unevenly spaced.
        ("float16", "nearest", np.s_[:], np.s_[..., :3], "blend"),  # Gaps between rows.
        ("float16", "nearest", np.s_[:], np.s_[..., ::2], "blend"),
        ("uint8", "bilinear", np.s_[:], np.s_[:], "blend"),
    ],
)
def test_the_flat_kernel_takes_what_it_can_and_stays_inside(dtype, mode, source, target, kernel):
    x = draw(np.random.default_rng(18), (19, 3, 4, 5), dtype)[source]
    whole = np.full(19 * x.shape[1] * 7 * 6 + 9, 7, dtype)
    expected = whole.copy()
    actual, wanted = (a[4:-5].reshape(19, -1, 7, 6)[target] for a in (whole, expected))
    options = {"size": actual.shape[2:], "mode": mode}
    kl.interpolate(x, **options, out=wanted, backend="reference")
    options |= {"out": actual, "config": {"flat": 1, "staged": 0, "tiles": 2, "store_bytes": 16}}
    assert kernel_of(kl.interpolate, x, **options, backend=get_backend("emulator"))[0] == kernel
    assert_close(whole, expected, kernel)


@pytest.mark.parametrize("channels", [np.s_[1:5], np.s_[::2]])
def test_the_flat_kernel_reads_channels_singly_if_it_must(cuda_backend, channels):
    pixels = draw(np.random.default_rng(19), (5, 4, 3, 8), "float32")
    x = np.moveaxis(pixels[..., channels], -1, 1)
    options = {"size": (6, 5), "mode": "bilinear"}
    backend, config = get_backend(cuda_backend), {"flat": 1, "store_bytes": 16}
    name, actual = kernel_of(kl.interpolate, x, **options, config=config, backend=backend)
    assert name == "flat"
    assert_close(actual, kl.interpolate(x, **options, backend="reference"), channels)
