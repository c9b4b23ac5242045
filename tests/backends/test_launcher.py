"""The operators' quick launches put each value where the compiler expects it."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.registry import get_backend
from kernellab.ops.launcher import Launcher

SOURCE = """
#include <kernellab/device.cuh>
__global__ void echo(double* out, const int* absent, char tag, kl::Divisor by, float x, WIDE n) {
  out[0] = absent == nullptr, out[1] = tag, out[2] = kl::quotient(1000, by), out[3] = x, out[4] = n;
}
"""
ECHO = kl.Kernel.from_source(SOURCE, "echo")


def test_fields_are_packed_by_name(cuda_backend):
    backend, launcher = get_backend(cuda_backend), Launcher(ECHO, "WIDE")
    for by in (1, 7, 64):
        out = backend.upload(np.zeros(5))
        fields = {"n": -(2**40), "x": 0.5, "by": by, "tag": -3}
        launcher.prepare(backend, ("long long",), 1, 1, 0, fields)(0, out)
        got = out.get() if backend.on_device else out
        assert got.tolist() == [1, -3, 1000 // by, 0.5, -(2**40)]


def test_a_missing_field_is_named():
    with pytest.raises(TypeError, match="'x'"):
        Launcher(ECHO, "WIDE").prepare(
            get_backend("emulator"), ("long long",), 1, 1, 0, {"n": 1, "by": 1, "tag": 1}
        )


def test_structs_and_lists_are_packed_by_name():
    source = """
    struct Axis { short length; double step; };
    struct Shape { Axis axes[3]; int tags[4]; Axis last; };
    void echo(double* out, Shape shape) {
      for (int i = 0; i < 3; ++i)
        out[i] = shape.axes[i].length * shape.axes[i].step + shape.tags[i];
      out[3] = shape.last.length;
    }"""
    launcher = Launcher(kl.Kernel.from_source(source, "echo", filename="echo.cpp"))
    axis, out = dict(step=0.5, length=3), np.zeros(4)
    for count, expected in enumerate([[7, 0, 0, 3], [8.5, 0, 0, 3], [8.5, 1.5, 0, 3]]):
        shape = dict(last=axis, tags=[7], axes=[axis] * count)
        launcher.prepare(get_backend("cpu"), (), None, 1, 0, {"shape": shape})(0, out)
        assert out.tolist() == expected
