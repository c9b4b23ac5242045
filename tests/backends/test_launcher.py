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
