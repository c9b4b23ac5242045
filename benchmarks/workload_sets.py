"""The workloads that the labs list, and fresh ones drawn from a seed."""

import math
import random
from collections.abc import Iterator
from functools import partial

from workloads import Workload, dense_view, join, permutation, resize, total

from kernellab.backends.dtypes import as_dtype
from kernellab.harness.lab.loading import load

OPERATORS = ("forward", "backward", "sum", "cat", "randperm")
FLOATS = ("float32", "float16", "bfloat16")
# A fresh workload moves this many bytes: past the L2 cache, but quick to time.
MIN_BYTES, MAX_BYTES = 64e6, 400e6

_MODES = {
    1: ("nearest", "nearest-exact", "linear", "area"),
    2: ("nearest", "nearest-exact", "bilinear", "bicubic", "bilinear+aa", "bicubic+aa", "area"),
    3: ("nearest", "nearest-exact", "trilinear", "area"),
}
_SIDES = {1: (50, 20_000), 2: (12, 1200), 3: (6, 160)}


def listed() -> Iterator[Workload]:
    makers = {
        "nearest": resize,
        "nearest-backward": partial(resize, backward=True),
        "interpolate": resize,
        "interpolate-backward": partial(resize, backward=True),
        "sum": _listed_sum,
        "cat": join,
        "randperm": permutation,
    }
    for loaded in load(["nearest", "interpolate", "sum", "cat", "randperm"]):
        for case in loaded.lab.workloads["cuda"]:
            yield makers[loaded.lab.name](**case)


def _listed_sum(
    shape: tuple[int, ...], dim: int, dtype: str = "float16", skip: int = 0
) -> Workload:
    view = dense_view((*shape[:-1], shape[-1] + skip), dtype).sliced(-1, skip, shape[-1])
    dims = range(len(shape)) if dim is None else [dim] if isinstance(dim, int) else dim
    return total(view, tuple(dims), "float32")


def fresh(operator: str, seed: int, count: int) -> Iterator[Workload]:
    rng = random.Random(f"{operator} {seed}")
    while count and operator != "randperm":  # It has a length, but no shape.
        nbytes = _log_uniform(rng, MIN_BYTES, MAX_BYTES)
        if operator in ("forward", "backward"):
            workload = _draw_resize(rng, nbytes, operator == "backward")
        else:
            workload = (_draw_sum if operator == "sum" else _draw_join)(rng, nbytes)
        if MIN_BYTES / 2 <= workload.bytes <= 2 * MAX_BYTES:
            count -= 1
            yield workload


def _log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _length(rng: random.Random, low: float, high: float) -> int:
    return round(_log_uniform(rng, low, high))


def _channels(rng: random.Random) -> int:
    return rng.choice([3, 2 ** rng.randint(0, 7), _length(rng, 1, 255), _length(rng, 1, 255)])


def _draw_resize(rng: random.Random, nbytes: float, backward: bool) -> Workload:
    """Any rank and mode, scales from 0.2 to 4, 1 to 255 channels, either layout."""
    rank = rng.choice([1, 2, 2, 2, 3])
    mode, _, antialias = rng.choice(_MODES[rank]).partition("+")
    dtype, channels = rng.choice(FLOATS), _channels(rng)
    layout = rng.choice(["cf", "cl"]) if rank > 1 else "cf"
    lengths = [_length(rng, *_SIDES[rank]) for _ in range(rank)]
    scales = [_log_uniform(rng, 0.2, 4) for _ in lengths]
    if rng.random() < 0.7:
        scales = scales[:1] * rank
    size = [max(round(length * scale), 1) for length, scale in zip(lengths, scales, strict=True)]
    sample_bytes = channels * (math.prod(lengths) + math.prod(size)) * as_dtype(dtype).itemsize
    shape = (math.ceil(nbytes / sample_bytes), channels, *lengths)
    return resize(shape, tuple(size), dtype, mode, layout, bool(antialias), backward)


def _draw_shape(rng: random.Random, rank: int, elements: float) -> list[int]:
    """Short and long axes in any order. One takes up whatever the others leave."""
    lengths = [_length(rng, 2, min(elements ** (1 / (rank - 0.5)), 1e5)) for _ in range(rank - 1)]
    lengths.append(max(round(elements / math.prod(lengths)), 1))
    rng.shuffle(lengths)
    return lengths


def _draw_sum(rng: random.Random, nbytes: float) -> Workload:
    """Any axes of a view that may be transposed, cropped, or take every other row."""
    dtype, rank = rng.choice(FLOATS), rng.randint(2, 4)
    itemsize = as_dtype(dtype).itemsize
    shape = _draw_shape(rng, rank, nbytes / itemsize)
    order = rng.sample(range(rank), rank) if rng.random() < 0.6 else None
    view = dense_view(shape, dtype, order)
    if rng.random() < 0.4:
        axis = rng.randrange(rank)
        if rng.random() < 0.3 and view.strides[axis] * itemsize >= 1024:
            view = view.sliced(axis, 0, (shape[axis] + 1) // 2, 2)
        elif shape[axis] >= 32:
            view = view.sliced(axis, rng.randint(0, 2), shape[axis] - 3)
    dims = sorted(rng.sample(range(rank), rng.randint(1, rank - 1)))
    return total(view, tuple(dims), dtype)


def _draw_join(rng: random.Random, nbytes: float) -> Workload:
    """Two to three hundred inputs of ragged lengths, along any axis, in either layout."""
    dtype, rank = rng.choice([*FLOATS, "uint8"]), rng.randint(2, 4)
    count = rng.choice([2, 2, 3, rng.randint(4, 8), _length(rng, 9, 300)])
    longest = _length(rng, 3, 500)
    lengths = [rng.randint(1, longest) for _ in range(count)]
    elements = max(nbytes / 2 / as_dtype(dtype).itemsize / sum(lengths), 8)
    others, dim = _draw_shape(rng, rank - 1, elements), rng.randrange(rank)
    layout = rng.choice(["cf", "cl"]) if rank == 4 else "cf"
    shapes = [(*others[:dim], length, *others[dim:]) for length in lengths]
    return join([shapes], dim, dtype, layout)
