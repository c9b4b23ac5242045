"""Ten correct kernels, each with a lab as its author would write it: a few awkward sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

import kernellab as kl

HERE = Path(__file__).parent
TEMPLATES = HERE.parents[1] / "kernellab/cli/template"
CLASSICS = HERE.parents[1] / "tests/emulator/classics"


@dataclass(frozen=True)
class Subject:
    file: Path
    symbol: str
    launch: Callable[..., None]
    """Called with the kernel, and then as a variant is."""
    lab: dict[str, Any]

    @property
    def source(self) -> str:
        return self.file.read_text().replace("${symbol}_", "")


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def matrix(rng, rows, columns):
    return normal(rng, rows, columns)


def shapes(*pairs):
    return [dict(rows=rows, columns=columns) for rows, columns in pairs]


def lengths(*sizes):
    return [dict(n=n) for n in sizes]


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x, gain):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain


def adam(w, m, v, g, rate):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return w - rate * (m / (np.sqrt(v) + 1e-8) + 0.1 * w), m, v


def slice_sums(x):
    return np.pad(x, (0, -x.size % 128)).reshape(-1, 128).cumsum(1, x.dtype).ravel()[: x.size]


def box_sums(image):
    return np.lib.stride_tricks.sliding_window_view(np.pad(image, 1), (3, 3)).sum((2, 3))


def tiles(x, side):
    return ceil(x.shape[1] / side), ceil(x.shape[0] / side)


def launch_maximum(kernel, out, x):
    partials, finished = kl.scratch(35, "float32"), kl.scratch(1, "uint32", zeroed=True)
    grid = min(ceil(x.size / 512), 35)
    kernel.launch(out, partials, finished, x, x.size // 4, grid=grid, block=128)


SUBJECTS = {
    "axpy": Subject(
        TEMPLATES / "elementwise/kernel.cu.in",
        "kernel",
        lambda kernel, out, x, y, a: kernel.launch(
            out, x, y, a, x.size, grid=ceil(x.size / 512), block=128, defines={"ITEMS": 4}
        ),
        dict(
            inputs=lambda rng, n: (normal(rng, n), normal(rng, n), 0.5),
            reference=lambda x, y, a: a * x + y,
            checks=lengths(1, 33, 4097),
        ),
    ),
    "softmax": Subject(
        TEMPLATES / "row-reduction/kernel.cu.in",
        "kernel",
        lambda kernel, out, x: kernel.launch(out, x, x.shape[1], grid=len(x), block=128),
        dict(inputs=matrix, reference=softmax, checks=shapes((3, 2), (3, 33), (3, 1025))),
    ),
    "matmul": Subject(
        TEMPLATES / "tiled/kernel.cu.in",
        "kernel",
        lambda kernel, out, a, b: kernel.launch(
            out, a, b, *out.shape, len(b), grid=tiles(out, 16), block=(16, 16), defines={"TILE": 16}
        ),
        dict(
            inputs=lambda rng, m, n, k: (normal(rng, m, k), normal(rng, k, n)),
            reference=np.matmul,
            checks=[dict(m=1, n=2, k=3), dict(m=33, n=17, k=70), dict(m=19, n=65, k=32)],
        ),
    ),
    "layer_norm": Subject(
        HERE / "layer_norm.cu",
        "layer_norm",
        lambda kernel, out, x, gain: kernel.launch(
            out, x, gain, *x.shape, grid=ceil(len(x) / 4), block=(32, 4)
        ),
        dict(
            inputs=lambda rng, rows, columns: (normal(rng, rows, columns), normal(rng, columns)),
            reference=layer_norm,
            checks=shapes((1, 5), (5, 33), (9, 257)),
        ),
    ),
    "adam": Subject(
        HERE / "adam.cu",
        "adam",
        lambda kernel, w, *rest: kernel.launch(w, *rest, w.size, grid=3, block=64),
        dict(
            inputs=lambda rng, n: (
                *(normal(rng, n), normal(rng, n), normal(rng, n) ** 2, normal(rng, n)),
                1e-4,
            ),
            reference=adam,
            inplace=[0, 1, 2],
            checks=lengths(1, 33, 1000),
        ),
    ),
    "histogram": Subject(
        CLASSICS / "histogram.cu",
        "histogram",
        lambda kernel, counts, x: kernel.launch(counts, x, x.size, grid=4, block=128),
        dict(
            inputs=lambda rng, n: (np.zeros(256, np.uint32), rng.integers(0, 256, n, np.uint8)),
            reference=lambda counts, x: counts + np.bincount(x, minlength=256),
            inplace=[0],
            checks=lengths(1, 129, 5000),
        ),
    ),
    "scan": Subject(
        CLASSICS / "scan.cu",
        "scan",
        lambda kernel, out, x: kernel.launch(out, x, x.size, grid=ceil(x.size / 128), block=128),
        dict(
            inputs=lambda rng, n: rng.integers(-99, 99, n, np.int32),
            reference=slice_sums,
            checks=lengths(1, 129, 1000),
        ),
    ),
    "stencil": Subject(
        CLASSICS / "stencil.cu",
        "stencil",
        lambda kernel, out, x: kernel.launch(
            out, x, *x.shape, grid=tiles(x, 16), block=(16, 16), shared=18 * 18 * 4
        ),
        dict(inputs=matrix, reference=box_sums, checks=shapes((1, 1), (17, 15), (37, 45))),
    ),
    "transpose": Subject(
        CLASSICS / "transpose.cu",
        "transpose<1>",
        lambda kernel, out, x: kernel.launch(out, x, *x.shape, grid=tiles(x, 32), block=(32, 8)),
        dict(inputs=matrix, reference=np.transpose, checks=shapes((1, 1), (31, 33), (70, 90))),
    ),
    "maximum": Subject(
        CLASSICS / "maximum.cu",
        "maximum",
        launch_maximum,
        dict(inputs=lambda rng, n: normal(rng, n), reference=np.max, checks=lengths(4, 516, 20004)),
    ),
}
