"""How resizes are listed and named, and the sizes that both labs time on the CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .resize import Shape

Case = dict[str, Any]

# The sizes that the authors of PyTorch's CPU kernels timed.
IMAGES = [
    ((1, 3, before, before), (after, after))
    for before, after in [(320, 256), (320, 512), (500, 256), (500, 800)]
]
FEATURES = [
    ((32, 128, 64, 64), (32, 32)),
    ((32, 128, 64, 64), (128, 128)),
    ((2, 128, 64, 46), (128, 128)),
]
LINES = [((4, 512, 320), (length,)) for length in (256, 512)]
VOLUMES = [((1, 3, 16, 320, 320), size) for size in [(8, 256, 256), (32, 512, 512)]]


def case(shape: Sequence[int], size: Sequence[int], dtype: str, **rest: Any) -> Case:
    return {"shape": tuple(shape), "size": tuple(size), "dtype": dtype, **rest}


def label(
    shape: Shape,
    size: Shape,
    dtype: str = "float32",
    mode: str = "nearest",
    layout: str = "cf",
    align_corners: bool | None = None,
    antialias: bool = False,
) -> str:
    filtering = mode + "+aa" * antialias + " aligned" * bool(align_corners)
    before, after = ("×".join(map(str, np.atleast_1d(dims))) for dims in (shape, size))
    return f"{filtering} {before} → {after} {dtype} {layout}"


def cases(mode: str, sizes: list[Any], dtype: str, *layouts: str) -> list[Case]:
    return [case(*pair, dtype, mode=mode, layout=layout) for layout in layouts for pair in sizes]


def original_cases(image_mode: str) -> list[Case]:
    """The workloads of PyTorch's authors. Bilinear stands for the linear mode of every rank."""
    found = [
        *cases(image_mode, IMAGES + FEATURES, "float32", "cf", "cl"),
        *cases(image_mode, IMAGES, "uint8", "cf", "cl"),
    ]
    if image_mode != "bicubic":
        found += cases(image_mode.removeprefix("bi"), LINES, "float32", "cf")
        found += cases(image_mode.replace("bi", "tri"), VOLUMES, "float32", "cf", "cl")
    return found


def awkward_cases(image_mode: str) -> list[Case]:
    """Crops, and sizes that are multiples of nothing."""
    photo, features = ((1, 3, 333, 517), (271, 799)), ((3, 21, 65, 63), (129, 131))
    return [
        *cases(image_mode, IMAGES[:2], "float32", "sliced"),
        *cases(image_mode, [photo, features], "float32", "cf", "cl"),
        *cases(image_mode, [photo], "float16", "cf"),
        *cases(image_mode, [photo], "uint8", "cl", "sliced"),
    ]


def floats_only(workloads: list[Case]) -> list[Case]:
    return [workload for workload in workloads if workload["dtype"] != "uint8"]
