"""Other libraries' arrays go in, and results come out, with no copy."""

import gc
import pickle

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.placement import as_array
from kernellab.backends.registry import get_backend

pytestmark = pytest.mark.gpu

HOST = np.arange(6 * 8 * 10, dtype=np.float32).reshape(6, 8, 10)
VIEWS = {
    "whole": lambda x: x,
    "gapped": lambda x: x[1:5, ::3, 1::2],
    "row": lambda x: x[2, 3],
    "empty": lambda x: x[:, :0],
    "reversed": lambda x: x[::-1, :, ::-2],
}
SHIFT = kl.Kernel.from_source(
    "__global__ void shift(int* a, int* b) { a[0] = 7; a[2] = b[-1] + 1; b[0] = 9; }", "shift"
)


def on_device(host):
    return get_backend("cuda").upload(host)


def assert_read_in_place(array, address, expected):
    assert as_array(array)._pointer == address or not expected.size
    np.testing.assert_array_equal(kl.cat([array]).get(), expected)
    np.testing.assert_array_equal(kl.sum(array, 0).get(), expected.sum(0))


@pytest.mark.parametrize("name", [name for name in VIEWS if name != "reversed"])
def test_tensors_are_read_in_place(torch, name):
    tensor = VIEWS[name](torch.from_numpy(HOST).cuda())
    assert_read_in_place(tensor, tensor.data_ptr(), VIEWS[name](HOST))


def test_permuted_expanded_and_negated_tensors(torch):
    tensor = torch.from_numpy(HOST).cuda().requires_grad_()
    assert_read_in_place(tensor.permute(2, 0, 1), tensor.data_ptr(), HOST.transpose(2, 0, 1))
    expanded = np.broadcast_to(HOST[:1], HOST.shape)
    assert_read_in_place(tensor[:1].expand(6, 8, 10), tensor.data_ptr(), expanded)
    np.testing.assert_array_equal(kl.cat([torch._neg_view(tensor)]).get(), -HOST)
    with pytest.raises(TypeError, match="strided"):
        kl.sum(tensor.detach().to_sparse())


@pytest.mark.parametrize("name", VIEWS)
def test_cupy_arrays_are_read_in_place(cupy, name):
    array = VIEWS[name](cupy.asarray(HOST))
    assert_read_in_place(array, array.data.ptr, VIEWS[name](HOST))


@pytest.mark.parametrize("name", [name for name in VIEWS if name != "empty"])
def test_pycuda_arrays_are_read_in_place(pycuda, name):
    from pycuda import gpuarray

    array = VIEWS[name](gpuarray.to_gpu(HOST))
    assert_read_in_place(array, int(array.gpudata), VIEWS[name](HOST))
    np.testing.assert_array_equal((on_device(HOST).as_gpuarray() * 2).get(), HOST * 2)


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_array_with_one_protocol_is_read_in_place(torch, protocol, dtype):
    tensor = torch.arange(24, device="cuda").to(getattr(torch, dtype)).reshape(4, 6)[1:, ::2]
    members = {
        "dlpack": {"__dlpack__": tensor.__dlpack__, "__dlpack_device__": tensor.__dlpack_device__},
        "interface": {"__cuda_array_interface__": tensor.__cuda_array_interface__},
    }
    view = as_array(type("Foreign", (), members[protocol])())
    assert (view._pointer, view.dtype.name) == (tensor.data_ptr(), dtype)
    assert view.get().astype(np.float32).tolist() == tensor.tolist()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float64"])
def test_results_reach_pytorch_by_dlpack(torch, dtype):
    host = (HOST % 7).astype(getattr(ml_dtypes, dtype, dtype))
    array = on_device(host)[1:, ::2].transpose(2, 0, 1)
    tensor = torch.from_dlpack(array)
    assert (tensor.data_ptr(), tensor.dtype) == (array._pointer, getattr(torch, dtype))
    assert tensor.double().tolist() == host[1:, ::2].transpose(2, 0, 1).astype(float).tolist()


def test_results_reach_cupy_and_pytorch_by_either_protocol(torch, cupy):
    array = on_device(HOST)[:, 1::2]
    for taken in (cupy.from_dlpack(array), cupy.asarray(array)):
        assert taken.data.ptr == array._pointer
        np.testing.assert_array_equal(taken.get(), HOST[:, 1::2])
    tensor = torch.as_tensor(array, device="cuda")
    assert tensor.data_ptr() == array._pointer
    tensor += 1
    np.testing.assert_array_equal(array.get(), HOST[:, 1::2] + 1)
    assert torch.from_dlpack(array[:0]).shape == (0, 4, 10)
    assert torch.from_dlpack(kl.sum(on_device(HOST))).item() == HOST.sum()


def test_bfloat16_survives_the_array_interface():
    array = on_device(np.array([1.5, -2], ml_dtypes.bfloat16))
    foreign = type("Foreign", (), {"__cuda_array_interface__": array.__cuda_array_interface__})
    assert as_array(foreign()).get().tolist() == [1.5, -2]


def test_exported_memory_outlives_its_array(torch):
    tensor = torch.from_dlpack(kl.cat([on_device(HOST)]))
    gc.collect()
    others = [kl.cat([on_device(HOST * 0)]) for _ in range(8)]
    kl.empty_cache()
    assert tensor.data_ptr() not in [each._pointer for each in others]
    np.testing.assert_array_equal(tensor.cpu().numpy(), HOST)


def test_out_is_written_in_place_and_returned(torch, cupy):
    for out in (torch.zeros(8, 20, device="cuda")[:, ::2], cupy.zeros((10, 8), "f4").T):
        assert kl.sum(on_device(HOST), 0, out=out) is out
        assert out.tolist() == HOST.sum(0).tolist()


def test_overlap_is_exact_on_the_device(torch):
    base = torch.arange(16.0, device="cuda")
    kl.cat([base[1::2]], out=base[::2])
    assert base[:4].tolist() == [1, 1, 3, 3]
    for inputs, out in (([base[:8]], base[7:15]), ([base[7:15]], base[:8]), ([base], base)):
        with pytest.raises(ValueError, match="overlaps an input"):
            kl.cat(inputs, out=out)


def test_host_and_device_arrays_do_not_mix():
    with pytest.raises(ValueError, match="on cuda:0, but out is on cpu"):
        kl.sum(on_device(HOST), 0, out=np.empty((8, 10), np.float32))
    with pytest.raises(ValueError, match="cpu back end takes NumPy arrays"):
        kl.sum(on_device(HOST), backend="cpu")


@pytest.mark.parametrize("convert", [np.asarray, bool, pickle.dumps])
def test_nothing_reaches_the_host_implicitly(convert):
    with pytest.raises(TypeError, match=r"call \.get\(\)"):
        convert(on_device(HOST))


def test_a_thin_slice_travels_without_its_gaps(monkeypatch):
    host = np.arange(1 << 22, dtype=np.int32).reshape(2048, 2048)
    array, device = on_device(host), get_backend("cuda").device
    download, sizes = device.download, []
    monkeypatch.setattr(
        device, "download", lambda to, at: (sizes.append(to.size), download(to, at))
    )
    np.testing.assert_array_equal(array[::-1, 5:8].transpose().get(), host[::-1, 5:8].T)
    assert sizes == [2048 * 3 * 4]
    assert kl.sum(host[:, 5], backend="cuda") == host[:, 5].sum()


def test_views_of_one_numpy_array_alias_on_the_device_too():
    host = np.zeros(4, np.int32)
    SHIFT.launch(host[:3], host[1:], grid=1, block=1, backend="cuda")
    assert host.tolist() == [7, 9, 8, 0]


def test_work_runs_on_the_device_that_owns_the_data(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    result = kl.sum(torch.ones(5, device="cuda:1"))
    assert (result.device, result.get(), torch.cuda.current_device()) == (1, 5, 0)
    with pytest.raises(ValueError, match="cuda:0, but another input is on cuda:1"):
        kl.cat([torch.ones(5, device="cuda:0"), torch.ones(5, device="cuda:1")])
