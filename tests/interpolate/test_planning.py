"""What the GPU planner chooses, for jobs that are never run."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.layout import dense
from kernellab.backends.nvrtc import CompileOnlyBackend
from kernellab.backends.session import Session, activate
from kernellab.ops.interpolate import parse
from kernellab.ops.interpolate.gpu.planning import plan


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


def test_no_tile_is_chosen_whose_grid_is_too_large():
    half, options = np.dtype("f2"), parse((2**22, 1, 4200), None, "area", None, None, False)
    out, x = dense((1, 1, 2**22, 1, 4200), half), dense((1, 1, 4, 2, 2**21), half)
    assert plan(CompileOnlyBackend("sm_90"), out, [x], options, {}).run.geometry[0][0] < 2**31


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
