"""The compiled kernels against the reference, on seeded random shapes and layouts."""

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.layout import dense
from kernellab.backends.nvrtc import CompileOnlyBackend
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.ops.interpolate import parse
from kernellab.ops.interpolate.gpu.planning import plan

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


@pytest.mark.parametrize(
    ("shape", "size", "mode", "config", "kernel"),
    [
        ((8000, 3, 54, 7, 10), (13, 22, 2), "nearest", {}, "flat"),  # Rows of four bytes.
        ((8000, 3, 54, 7, 10), (13, 22, 2), "nearest", {"staged": 1}, "blend"),
        ((80, 3, 54, 7, 10), (13, 22, 2), "nearest", {}, "blend"),  # A small job.
        ((64, 3, 500, 500), (800, 800), "bilinear", {}, "blend"),  # Taps that many targets share.
        ((1, 1, 5000, 5000), (9001, 9001), "nearest", {"flat": 1}, "flat"),
        ((1, 1, 5000, 5000), (50001, 50001), "nearest", {"flat": 1}, "blend"),  # Past 32 bits.
    ],
)
def test_the_planner_weighs_the_two_kernels(shape, size, mode, config, kernel):
    half, options = np.dtype("f2"), parse(size, None, mode, None, None, False)
    out, x = dense((*shape[:2], *size), half), dense(shape, half)
    launch = plan(CompileOnlyBackend("sm_90"), out, [x], options, config).run
    assert launch.program.unit.name == kernel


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


def test_a_tile_that_has_no_source_rows_starts_no_copy(cuda_backend):
    grad, shape = np.ones((1, 2, 4999, 101), np.float32), (1, 2, 5001, 101)
    config = {"staged": 1, "bands": 1, "block": 256}
    actual = kl.interpolate_backward(grad, shape, config=config, backend=cuda_backend)
    assert np.array_equal(actual, kl.interpolate_backward(grad, shape, backend="reference"))


def test_no_tile_is_chosen_whose_grid_is_too_large():
    half, options = np.dtype("f2"), parse((2**22, 1, 4200), None, "area", None, None, False)
    out, x = dense((1, 1, 2**22, 1, 4200), half), dense((1, 1, 4, 2, 2**21), half)
    assert plan(CompileOnlyBackend("sm_90"), out, [x], options, {}).run.geometry[0][0] < 2**31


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


@pytest.mark.parametrize(
    ("dtype", "mode", "antialias"),
    [("uint8", "bilinear", True), ("float32", "bilinear", True), ("float32", "nearest", False)],
)
def test_a_thousand_image_sizes_need_a_handful_of_compilations(dtype, mode, antialias):
    rng = np.random.default_rng(6)
    backend = CompileOnlyBackend("sm_90")
    with activate(Session(backend, [])) as session:
        for height, width in rng.integers(64, 2000, (1000, 2)):
            image = np.empty((1, height, width, 3), dtype).transpose(0, 3, 1, 2)
            kl.interpolate(image, 224, mode=mode, antialias=antialias)
    assert len(session.launches) == 1000
    assert len({launch.program.unit for launch in session.launches}) <= 6


def test_an_empty_batch_launches_nothing(kernel_backend):
    with activate(Session(get_backend(kernel_backend), [])) as session:
        result = kl.interpolate(np.empty((0, 3, 4, 4), np.float32), 8, mode="bilinear")
        gradient = kl.interpolate_backward(result, (0, 3, 4, 4), mode="bilinear")
    assert (result.shape, gradient.shape, session.launches) == ((0, 3, 8, 8), (0, 3, 4, 4), [])
