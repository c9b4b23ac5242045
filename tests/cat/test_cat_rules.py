"""What `cat` accepts and refuses, and the faults that such kernels have shipped with."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.layout import dense
from kernellab.backends.nvrtc import CompileOnlyBackend
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.ops.cat.planning import plan


def channels_last(*shape):
    values = np.arange(np.prod(shape), dtype=np.float16)
    return np.moveaxis(values.reshape(shape[0], *shape[2:], shape[1]), -1, 1)


def test_vector_access_at_an_odd_address(backend):
    b = np.arange(1025, dtype=np.float16)
    result = kl.cat([b[1:4], b[1:]], backend=backend)
    np.testing.assert_array_equal(result, np.concatenate([b[1:4], b[1:]]))


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_any_byte_but_zero_is_true(backend, dtype):
    mask = np.uint8([0, 1, 2, 255]).view(bool)
    assert kl.cat([mask, np.zeros(1, dtype)], backend=backend).tolist() == [0, 1, 1, 1, 0]


def test_out_that_overlaps_an_input_is_refused_and_untouched(backend):
    b = np.arange(8.0)
    with pytest.raises(ValueError, match="overlaps"):
        kl.cat([b[0:6:2], b[1:6:2]], out=b[:6], backend=backend)
    np.testing.assert_array_equal(b, np.arange(8.0))


def test_out_may_interleave_with_its_inputs(backend):
    b = np.arange(8, dtype=np.float32)
    kl.cat([b[4::2], b[:4:2]], out=b[1::2], backend=backend)
    assert b.tolist() == [0, 4, 2, 6, 4, 0, 6, 2]


def test_a_copy_keeps_every_bit_pattern(backend):
    patterns = np.arange(1 << 16, dtype=np.uint16)
    halves = patterns.view(np.float16)
    result = kl.cat([halves[:9], halves[9:]], backend=backend)
    np.testing.assert_array_equal(result.view(np.uint16), patterns)


def test_broadcast_inputs(backend):
    column = np.broadcast_to(np.float32([[1], [2]]), (2, 3))
    row = np.broadcast_to(np.float32([7, 8]), (2, 2))
    assert kl.cat([column, row], 1, backend=backend).tolist() == [[1, 1, 1, 7, 8], [2, 2, 2, 7, 8]]


def test_a_placeholder_skips_the_shape_check_but_counts_for_the_dtype(backend):
    result = kl.cat([np.empty(0, np.float32), np.ones((2, 4), np.float16)], 1, backend=backend)
    assert (result.dtype, result.tolist()) == (np.float32, [[1] * 4] * 2)


@pytest.mark.parametrize("dim", [0, 5, -3])
def test_only_placeholders(backend, dim):
    result = kl.cat([np.empty(0, np.int8), np.empty(0, np.uint8)], dim, backend=backend)
    assert (result.shape, result.dtype) == ((0,), np.int16)


@pytest.mark.parametrize("spatial", [(4, 5), (2, 3, 4)])
def test_the_result_is_channels_last_only_if_every_input_is(spatial):
    three, one = channels_last(2, 3, *spatial), channels_last(2, 1, *spatial)
    assert kl.cat([three, one], 1).strides == channels_last(2, 4, *spatial).strides
    for other in (three.copy(), one.copy(), np.empty(0, np.float16)):
        assert kl.cat([three, other], 1).flags.c_contiguous


def test_wide_unsigned_integers_promote_without_loss():
    result = kl.cat([np.uint16([65535]), np.int8([-1])], backend="reference")
    assert (result.dtype, result.tolist()) == (np.int32, [65535, -1])


ONES = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("arrays", "options", "error", "message"),
    [
        ([], {}, ValueError, "at least one"),
        (ONES, {}, TypeError, "list or tuple"),
        ([ONES, np.float32(1)], {}, ValueError, "array 1 is a scalar"),
        ([ONES, ONES.T], {}, ValueError, r"array 0 is \(2, 3\) and array 1 is \(3, 2\)"),
        ([ONES, np.ones((0, 4))], {}, ValueError, "shapes must match"),
        ([ONES, np.ones(2)], {"dim": 1}, ValueError, "shapes must match"),
        ([ONES], {"dim": 2}, IndexError, "out of range"),
        ([ONES], {"dim": -3}, IndexError, "out of range"),
        ([ONES], {"dim": 1.0}, TypeError, "whole number"),
        ([np.ones(2, np.complex64)], {}, TypeError, "unsupported dtype"),
        ([np.uint64([1]), np.int8([1])], {}, TypeError, "uint64 and signed"),
        ([ONES], {"out": np.empty((2, 3), np.int64)}, TypeError, "float32.*int64"),
        ([np.int8([1])], {"out": np.empty(1, bool)}, TypeError, "int8.*bool"),
        ([ONES], {"out": np.empty(6, np.float32)}, ValueError, "out has shape"),
        ([ONES], {"config": {"blok": 1}}, ValueError, "unknown config entry"),
    ],
)
def test_refusals(arrays, options, error, message):
    with pytest.raises(error, match=message):
        kl.cat(arrays, **options)


def test_thousands_of_inputs_take_few_launches():
    arrays = [np.full(8, n, np.float16) for n in range(2000)]
    with activate(Session(get_backend("emulator"), launches=[])) as session:
        result = kl.cat(arrays)
    np.testing.assert_array_equal(result, np.concatenate(arrays))
    assert len(session.launches) <= 5


@pytest.mark.parametrize(
    ("rows", "width", "count", "kernel"),
    [
        (50_000, 47, 2, "staged"),
        (50_000, 48, 2, "gather"),
        (50_000, 48, 22, "staged"),
        (500, 48, 22, "gather"),
        (50_000, 480, 22, "gather"),
    ],
)
def test_odd_rows_are_staged_and_so_are_many_short_ones(rows, width, count, kernel):
    byte = np.dtype("uint8")
    out, inputs = dense((rows, count * width), byte), [dense((rows, width), byte)] * count
    assert plan(CompileOnlyBackend("sm_90"), out, inputs, 1, {}).run.program.unit.name == kernel


@pytest.mark.parametrize(("staged", "multiple"), [(0, 1), (1, 1), (1, 16)])
def test_kernels_with_64_bit_indices(cuda_backend, staged, multiple):
    rng = np.random.default_rng(0)
    arrays = [kl.random_array(rng, (999, multiple * width), "uint8") for width in (5, 1, 19)]
    result = kl.cat(arrays, 1, backend=cuda_backend, config={"staged": staged, "index_bits": 64})
    np.testing.assert_array_equal(result, np.concatenate(arrays, 1))


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize(
    ("shape", "dim", "step", "is_transposed"),
    [
        ((32769, 32768), 1, 1, False),
        ((32769, 32767), 1, 1, False),
        ((65537, 32769), 1, 1, False),
        ((65537, 32768), 0, 1, False),
        ((65537, 32769), 1, 2, False),
        ((65537, 32769), 1, 1, True),
    ],
)
def test_offsets_past_2_to_the_31_and_32(shape, dim, step, is_transposed):
    torch = pytest.importorskip("torch")

    def draw(rows, columns):
        return torch.randint(-128, 128, (rows, columns), dtype=torch.int8, device="cuda")

    first = draw(shape[0], step * shape[1])[:, ::step]
    second = draw(*shape[::-1]).T if is_transposed else draw(*shape)
    halves = torch.from_dlpack(kl.cat([first, second], dim)).chunk(2, dim)
    assert torch.equal(halves[0], first)
    assert torch.equal(halves[1], second)


@pytest.mark.gpu
@pytest.mark.huge
def test_many_short_rows_past_2_to_the_32():
    torch = pytest.importorskip("torch")
    widths = [16, 32] * 3
    arrays = [torch.randint(256, (2**25 + 1, n), dtype=torch.uint8, device="cuda") for n in widths]
    assert all(map(torch.equal, torch.from_dlpack(kl.cat(arrays, 1)).split(widths, 1), arrays))


def test_the_stride_of_a_lone_element_does_not_matter(backend):
    out = np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (1,), (2**40,))
    assert kl.cat([np.float32([7])], out=out, backend=backend).tolist() == [7]
