"""Which kernels must be loaded only once, because they have state."""

import pytest

import kernellab as kl
from kernellab.backends import nvrtc
from kernellab.backends.base import Unit
from kernellab.backends.ptx import variables


@pytest.mark.parametrize(
    ("declaration", "has_state"),
    [
        ("constexpr int v = 3;", False),
        ("__shared__ int v;", False),
        ("__device__ int v;", True),
        ("__constant__ int v;", True),
        ("namespace { __device__ volatile int v = 3; }", True),
    ],
)
def test_a_kernel_with_a_variable_is_told_apart(declaration, has_state):
    kernel = kl.Kernel.from_source(declaration + "__global__ void f(int* p) { *p = v; }", "f")
    compiled = nvrtc.compile_unit(Unit(kernel._source(), "f", ()), "sm_80")
    assert bool(variables(compiled.ptx)) == has_state
