"""Sizes past the limits of 32-bit indices and of a grid's second and third dimensions."""

import pytest

import kernellab as kl

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.huge]


@pytest.fixture(autouse=True)
def _give_memory_back():
    yield
    torch.cuda.empty_cache()


def nans(shape, dtype, memory_format=torch.contiguous_format):
    empty = torch.empty(shape, dtype=dtype, device="cuda", memory_format=memory_format)
    return empty.fill_(torch.nan)


def assert_all(tensor, value):
    assert [each.item() for each in tensor.aminmax()] == [value, value]


@pytest.mark.parametrize("flat", [0, 1])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("memory_format", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("batch", [9, 17])  # The output passes 2^31 elements, then 2^32.
def test_indices_past_32_bits(batch, memory_format, mode, flat):
    x = nans((batch, 256, 512, 512), torch.bfloat16, memory_format).fill_(1)
    x[-1] = 2
    out = nans((batch, 256, 1024, 1024), torch.bfloat16, memory_format)
    kl.interpolate(x, scale_factor=2, mode=mode, out=out, config={"flat": flat})
    assert_all(out[:-1], 1)
    assert_all(out[-1], 2)
    kl.interpolate_backward(out, x.shape, mode=mode, out=x, config={"flat": flat})
    assert_all(x[:-1], 4)
    assert_all(x[-1], 8)


def test_the_larger_array_decides_the_index_width():
    grad = torch.ones((1025, 2, 1024, 1024), dtype=torch.float16, device="cuda")
    out = nans((1025, 2, 256, 256), torch.float16)
    assert_all(kl.interpolate_backward(grad, out.shape, out=out), 16)


def test_more_planes_than_a_grid_dimension_holds():
    x = torch.randn((2048, 256, 8, 8), device="cuda")
    result = torch.from_dlpack(kl.interpolate(x, scale_factor=2))
    assert torch.equal(result, x.repeat_interleave(2, 2).repeat_interleave(2, 3))


def test_many_channels_of_few_pixels():
    x = torch.randn((1, 1152, 64, 64), device="cuda", dtype=torch.float64)
    result = torch.from_dlpack(kl.interpolate(x, 2, mode="bicubic"))
    torch.testing.assert_close(result, torch.nn.functional.interpolate(x, 2, mode="bicubic"))
