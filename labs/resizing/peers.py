"""The same resize in PyTorch and OpenCV."""

from collections.abc import Callable
from typing import Any

from .resize import Array, Resize


def torch_forward(x: Array, resize: Resize) -> Callable[[], Array] | None:
    import torch

    if x.dtype == torch.uint8 and x.is_cuda and not resize.mode.startswith("nearest"):
        return None
    size, mode = resize.size, resize.mode
    aligned, antialias = resize.align_corners, resize.antialias
    return lambda: torch.nn.functional.interpolate(
        x, size, mode=mode, align_corners=aligned, antialias=antialias
    )


def torch_backward(grad: Array, resize: Resize) -> Callable[[], Array] | None:
    """The operator that autograd calls, without autograd's own cost."""
    import torch

    if resize.mode == "area":
        return None
    name = f"upsample_{resize.mode.replace('-', '_')}{len(resize.size)}d"
    name += "_aa" * resize.antialias + "_backward"
    is_private = resize.antialias or resize.mode == "nearest-exact"
    operator = getattr(torch.ops.aten, "_" * is_private + name).default
    arguments: list[Any] = [list(resize.size), list(resize.shape)]
    if not resize.mode.startswith("nearest"):
        arguments.append(bool(resize.align_corners))
    return lambda: operator(grad, *arguments)


def opencv(x: Array, resize: Resize) -> Callable[[], Array] | None:
    """`cv2.resize` of one image: whole if it is channels-last, else plane by plane."""
    import cv2

    filters = {
        "nearest": cv2.INTER_NEAREST,
        "bilinear": cv2.INTER_LINEAR,
        "bicubic": cv2.INTER_CUBIC,
    }
    is_image = x.ndim == 4 and x.shape[0] == 1 and x.shape[1] <= 4
    is_plain = resize.mode in filters and not resize.antialias and not resize.align_corners
    if not (is_image and is_plain and x.dtype.name in ("uint8", "float32", "float64")):
        return None
    size, interpolation = resize.size[::-1], filters[resize.mode]
    images = [x[0].transpose(1, 2, 0)] if resize.layout == "cl" else list(x[0])
    return lambda: [cv2.resize(image, size, interpolation=interpolation) for image in images]
