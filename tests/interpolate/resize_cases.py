"""Seeded random resizes and layouts, and the tolerance of each type."""

import numpy as np

TOLERANCE = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 1e-5, "float64": 1e-13, "uint8": 0}
MODES_BY_RANK = {
    1: ["nearest", "nearest-exact", "area", "linear"],
    2: ["nearest", "nearest-exact", "area", "bilinear", "bicubic", "bilinear", "bicubic"],
    3: ["nearest", "nearest-exact", "area", "trilinear"],
}


def laid_out(rng, values):
    """The same values in a random layout: dense, channels-last, gapped, reversed or misaligned."""
    kind = rng.integers(6)
    ndim = values.ndim
    order = [range(ndim), [0, *range(2, ndim), 1], rng.permutation(ndim)][kind % 3]
    order = list(order)
    shape = [values.shape[axis] for axis in order]
    if kind < 3:
        view = np.empty(shape, values.dtype)
    else:
        steps = rng.choice([1, 1, 2, -1], ndim)
        base = np.empty([2 * n + 1 for n in shape], values.dtype)[(slice(1, None),) * ndim]
        view = base[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
    view = view.transpose(np.argsort(order))
    view[...] = values
    return view


def random_case(rng, rank, dtype):
    longest = (300, 40, 9)[rank - 1]
    lengths, sizes = (rng.integers(1, longest, rank) for _ in range(2))
    if rng.integers(2):  # Rows that wide accesses fit.
        lengths[-1], sizes[-1] = lengths[-1] + -lengths[-1] % 8, sizes[-1] + -sizes[-1] % 8
    mode = str(rng.choice([m for m in MODES_BY_RANK[rank] if dtype != "uint8" or m != "area"]))
    options = {"mode": mode}
    if "linear" in mode or mode == "bicubic":
        options["align_corners"] = bool(rng.integers(2))
        options["antialias"] = rank == 2 and bool(rng.integers(2))
    shape = (int(rng.integers(1, 3)), int(rng.choice([1, 3, 3, 32])), *lengths.tolist())
    return shape, tuple(sizes.tolist()), options


def draw(rng, shape, dtype):
    if dtype == "uint8":
        return rng.integers(0, 256, shape, np.uint8)
    return rng.standard_normal(shape).astype(dtype)


def assert_close(actual, expected, context):
    tolerance = TOLERANCE[actual.dtype.name]
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, 0, tolerance * scale, err_msg=str(context))
