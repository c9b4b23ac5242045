"""Seeded random joins, compared with PyTorch bit for bit."""

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl

torch = pytest.importorskip("torch")

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64")
DTYPES += ("float16", "bfloat16", "float32", "float64")


def to_torch(array):
    array = array.copy("K") if min(array.strides) < 0 else array
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def assert_same(result, expected):
    result = to_torch(result)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert torch.equal(result, expected)


def draw(rng, shape, dtype, order=None, lead=0):
    """Random values in a dense array that starts `lead` elements into its buffer."""
    order = list(range(len(shape)) if order is None else order)
    flat = kl.random_array(rng, int(np.prod(shape)) + lead, dtype)[lead:]
    return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def draw_view(rng, shape, dtype, order):
    """Some axes are cropped, stepped or reversed."""
    steps = rng.choice([1, 1, 1, 1, 1, 2, -1], len(shape))
    margins = rng.choice([0, 0, 0, 1, 4], len(shape))
    base = draw(rng, np.abs(steps) * shape + margins, dtype, order)
    return base[tuple(slice(m, None) for m in margins)][tuple(slice(None, None, s) for s in steps)]


def draw_shapes(rng, ndim, count):
    shape = rng.choice([1, 2, 3, 4, 8], ndim)
    dim = int(rng.integers(-ndim, ndim))
    shapes = np.tile(shape, (count, 1))
    shapes[:, dim] = rng.choice([0, 1, 3, 4, 8, 13], count)
    return shapes, dim


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_dense_joins_of_every_rank_and_dim(backend, dtype):
    rng = np.random.default_rng(1)
    for _ in range(60):
        ndim = int(rng.integers(1, 6))
        shapes, dim = draw_shapes(rng, ndim, rng.integers(1, 6))
        order = (0, *range(2, ndim), 1) if ndim > 3 and rng.random() < 0.6 else None
        arrays = [draw(rng, shape, dtype, order, rng.choice([0, 0, 0, 1, 4])) for shape in shapes]
        expected = torch.cat([to_torch(each) for each in arrays], dim)
        result = kl.cat(arrays, dim, backend=backend)
        assert_same(result, expected)
        if result.size:
            assert to_torch(result).stride() == expected.stride()


def test_views_in_mixed_layouts_into_a_strided_out(backend):
    rng = np.random.default_rng(2)
    for _ in range(60):
        ndim = int(rng.integers(1, 6))
        shapes, dim = draw_shapes(rng, ndim, rng.integers(1, 5))
        shared = rng.permutation(ndim)
        orders = [shared if rng.random() < 0.7 else rng.permutation(ndim) for _ in shapes]
        arrays = [draw_view(rng, s, "float32", o) for s, o in zip(shapes, orders, strict=True)]
        expected = torch.cat([to_torch(each) for each in arrays], dim)
        out = draw_view(rng, np.array(expected.shape), "float32", shared)
        if not out.size:
            continue
        before = out.base.copy()
        saved = out.copy()
        assert kl.cat(arrays, dim, out=out, backend=backend) is out
        assert_same(out, expected)
        out[...] = saved
        np.testing.assert_array_equal(out.base, before)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
@pytest.mark.parametrize(
    ("rows", "widths"),
    [(3001, (3, 1)), (2500, (1, 1, 1)), (211, (67, 33)), (2, (20011, 5, 9001)), (301, (1, 7) * 9)],
)
def test_odd_widths_over_several_tiles_at_any_alignment(kernel_backend, dtype, rows, widths):
    rng = np.random.default_rng(3)
    config = {"tile": 1024} if kernel_backend == "cpu" else {"tile": 2048, "staged": 1}
    for lead in (0, 1, 7):
        arrays = [draw(rng, (rows, w), dtype, lead=lead * n % 16) for n, w in enumerate(widths)]
        out = draw(rng, (rows, sum(widths)), dtype, lead=lead)
        kl.cat(arrays, 1, out=out, backend=kernel_backend, config=config)
        np.testing.assert_array_equal(out, np.concatenate(arrays, 1))


@pytest.mark.parametrize(("rows", "count"), [(1, 2), (301, 5), (40, 22), (3, 300)])
def test_short_rows_of_whole_vectors_can_be_staged(cuda_backend, rows, count):
    rng = np.random.default_rng(11)
    arrays = [draw(rng, (rows, 8 * vectors), "float16") for vectors in rng.integers(1, 6, count)]
    result = kl.cat(arrays, 1, backend=cuda_backend, config={"staged": 1})
    np.testing.assert_array_equal(result, np.concatenate(arrays, 1))


@pytest.mark.parametrize("other", ["float16", "float32"])
def test_large_inputs_that_run_across_the_output(kernel_backend, other):
    rng = np.random.default_rng(4)
    config = {} if kernel_backend == "cpu" else {"staged": 1}
    last = draw(rng, (2, 70, 9, 15), "float16", (0, 2, 3, 1))
    first = draw(rng, (2, 13, 9, 15), other)
    arrays = [last, first, last[:, ::-2, :, ::-1]]
    result = kl.cat(arrays, 1, backend=kernel_backend, config=config)
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, np.concatenate(arrays, 1))


@pytest.mark.parametrize(
    ("dtype", "other"), [("uint8", "uint8"), ("float16", "float16"), ("float16", "float32")]
)
def test_transposed_inputs_at_every_alignment(cuda_backend, dtype, other):
    rng = np.random.default_rng(10)
    for _ in range(25):
        step = rng.choice([1, 2, 4, 8, 8])
        channels, first, width = (step * rng.integers(12 // step + 1, 150 // step, 3)).tolist()
        lead = int(rng.choice([0, 0, 1, 2, 4]))
        transposed = draw(rng, (2, channels, 1, width), dtype, (0, 2, 3, 1), lead)
        arrays = [draw(rng, (2, first, 1, width), other), transposed]
        result = kl.cat(arrays, 1, backend=cuda_backend, config={"staged": 1})
        np.testing.assert_array_equal(result, np.concatenate(arrays, 1))


@pytest.mark.parametrize(
    ("channels", "width", "lead", "other"),
    [(3, 48, 0, "float16"), (3, 47, 0, "float16"), (3, 48, 1, "float16"), (11, 48, 0, "float32")],
)
def test_few_interleaved_channels_into_planes(cuda_backend, channels, width, lead, other):
    rng = np.random.default_rng(9)
    interleaved = draw(rng, (2, channels, 23, width), "float16", (0, 2, 3, 1), lead)
    arrays = [draw(rng, (2, 1, 23, width), other), interleaved]
    result = kl.cat(arrays, 1, backend=cuda_backend, config={"staged": 1})
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, np.concatenate(arrays, 1))


@pytest.mark.parametrize(("dim", "multiple"), [(0, 8), (0, 1), (1, 8), (1, 1)])
def test_a_thousand_inputs_of_uneven_lengths(kernel_backend, dim, multiple):
    rng = np.random.default_rng(5)
    lengths = multiple * rng.choice([0, 1, 1, 2, 3, 30], 1000, p=[0.1, 0.3, 0.2, 0.2, 0.19, 0.01])
    arrays = [draw(rng, (3, n) if dim else (n, 3), "float16") for n in lengths]
    result = kl.cat(arrays, dim, backend=kernel_backend)
    np.testing.assert_array_equal(result, np.concatenate(arrays, dim))


@pytest.mark.parametrize("first", DTYPES)
def test_every_pair_of_dtypes_promotes_as_in_pytorch(first):
    rng = np.random.default_rng(6)
    for second in DTYPES:
        arrays = [draw(rng, (40,), first), draw(rng, (40,), second)]
        expected = torch.cat([to_torch(each) for each in arrays])
        assert_same(kl.cat(arrays, backend="reference"), expected)


@pytest.mark.parametrize(
    ("dtypes", "target"),
    [
        (("float16", "bfloat16"), "float32"),
        (("uint8", "int8"), "int16"),
        (("int64", "float16"), "float16"),
        (("float64", "bool"), "bfloat16"),
    ],
)
def test_kernels_cast_as_pytorch_does(backend, dtypes, target):
    rng = np.random.default_rng(7)
    arrays = [draw(rng, (5, 16), dtype) for dtype in dtypes * 2]
    if dtypes[0] == "int64":
        arrays[0] >>= 50
    out = draw(rng, (5, 64), target)
    expected = torch.cat([to_torch(each) for each in arrays], 1, out=to_torch(out.copy()))
    assert_same(kl.cat(arrays, 1, out=out, backend=backend), expected)


def test_results_do_not_depend_on_the_thread_count():
    rng = np.random.default_rng(8)
    wide, narrow = draw(rng, (2, 300_001), "float32"), draw(rng, (200_000, 3), "float32")
    for arrays in ([wide, wide], [narrow, narrow[:, :1]], [narrow, np.asfortranarray(narrow)]):
        for threads in (1, 3):
            result = kl.cat(arrays, 1, config={"threads": threads})
            np.testing.assert_array_equal(result, np.concatenate(arrays, 1))
