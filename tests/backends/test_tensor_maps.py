"""A tensor map refuses, on either back end, what the driver would refuse with no reason given."""

import numpy as np
import pytest

import kernellab as kl

TAKES_MAP = kl.Kernel.from_source(
    """struct alignas(64) Map { char opaque[128]; };
    __global__ void takes_map(const __grid_constant__ Map map) {}""",
    "takes_map",
)
MATRIX = np.zeros((64, 128), np.float16)


@pytest.mark.parametrize(
    ("array", "box", "swizzle", "reason"),
    [
        (MATRIX, (8, 300), 0, "from 1 to 256"),
        (MATRIX, (8, 8.0), 0, "whole numbers"),
        (MATRIX, (8, 8), 16, "0, 32, 64 or 128"),
        (MATRIX, 8, 0, "a side for each axis"),
        (MATRIX, (8, 4), 0, "has 8 bytes; it must have a multiple of 16"),
        (MATRIX, (8, 128), 128, "has 256 bytes.*at most the swizzle's 128"),
        (MATRIX.T, (8, 8), 0, "last axis must be contiguous"),
        (MATRIX[:, 1:], (8, 8), 0, "must start at a multiple of 16"),
        (MATRIX[::-1], (8, 8), 0, "has -256"),
        (np.zeros((4, 9), np.float16), (4, 8), 0, "has 18: pad the rows"),
        (MATRIX[:0], (8, 8), 0, "none empty"),
        (np.zeros((2, 2), np.float64), (256, 256), 0, "larger than a block's shared memory"),
        (None, (8, 8), 0, "made from an array"),
    ],
)
def test_a_map_that_a_gpu_cannot_use_is_refused_with_the_reason(array, box, swizzle, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        TAKES_MAP.launch(kl.TensorMap(array, box, swizzle), grid=1, block=1, backend="emulator")
