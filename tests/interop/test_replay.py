"""The parameters that an operator's launches get when they are repeated, on a model of a GPU."""

import struct

import pytest

import kernellab as kl
from kernellab.backends.cuda.array import DeviceArray
from kernellab.backends.cuda.backend import CudaBackend
from kernellab.backends.layout import host_layout
from kernellab.backends.nvrtc import CompileOnlyBackend

torch = pytest.importorskip("torch")
pytest.importorskip("cuda.bindings")
from kernellab.torch import execution, from_lab  # noqa: E402

KERNEL = kl.Kernel.from_source(
    """struct Input { int skip; const float* x; };
    __global__ void pick(Input in, const float* table, float* out) { *out = in.x[in.skip]; }""",
    "pick",
)


class ModelGpu(CompileOnlyBackend):
    on_device, address, describe = True, CudaBackend.address, CudaBackend.describe

    def build(self, unit):
        program = super().build(unit)
        program.run = lambda _, packed, *rest: self.launched.append(struct.unpack("i4x3Q", packed))
        return program

    def view(self, tensor):
        return DeviceArray(self, tensor.data_ptr(), host_layout(tensor.numpy()), None, tensor)


def test_repeated_launches_point_into_each_calls_own_tensors(monkeypatch):
    gpu, calls = ModelGpu("sm_80", 1, 1 << 15), []
    monkeypatch.setattr(execution, "as_array", gpu.view)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 0, raising=False)
    table = gpu.view(torch.ones(1))
    lab = kl.Lab("pick", inputs=lambda rng: torch.ones(3), reference=torch.clone, checks=[{}])

    @lab.variant
    def twice(out, x):
        calls.append(x)
        KERNEL.launch(dict(skip=1, x=x[1:]), None, out, grid=1, block=1)
        KERNEL.launch(dict(skip=2, x=x), table, out[2:], grid=1, block=1)

    op = from_lab(lab)
    for x in [torch.ones(3) for _ in range(5)]:
        gpu.launched = []
        source, out = x.data_ptr(), op(x)
        assert gpu.launched == [
            (1, source + 4, 0, out.data_ptr()),
            (2, source, table._pointer, out.data_ptr() + 8),
        ]
    assert len(calls) == 2
