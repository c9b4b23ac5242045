"""What a resize takes and gives, how it is checked, and how many bytes it must move."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import kernellab as kl

from . import peers
from .cases import label
from .resize import Array, Resize, Shape


def resizing_lab(name: str, *, backward: bool, **cases: Any) -> kl.Lab:
    """A lab for one direction. `cases` are its checks, workloads and headline."""

    def inputs(
        rng: np.random.Generator,
        shape: Shape,
        size: Shape,
        dtype: str = "float32",
        mode: str = "nearest",
        layout: str = "cf",
        align_corners: bool | None = None,
        antialias: bool = False,
    ) -> tuple[Array, Resize]:
        if layout not in ("cf", "cl", "sliced"):
            raise ValueError(f"layout is cf, cl or sliced, not {layout!r}")
        size = tuple(np.broadcast_to(size, len(shape) - 2).tolist())
        resize = Resize(
            tuple(shape), size, mode.lower(), align_corners, antialias, backward, layout
        )
        if layout != "sliced":
            return kl.random_array(rng, resize.source_shape, dtype, resize.order), resize
        batch, channels, *lengths = resize.source_shape
        whole = kl.random_array(rng, (batch, channels, *(n + 3 for n in lengths)), dtype)
        return whole[(..., *(slice(1, n + 1) for n in lengths))], resize

    forward_peers = {"torch": peers.torch_forward, "opencv": peers.opencv}
    return kl.Lab(
        name,
        inputs=inputs,
        reference=reference,
        outputs=outputs,
        tolerance=tolerance,
        slices=slices,
        bytes=needed_bytes,
        peers={"torch": peers.torch_backward} if backward else forward_peers,
        label=label,
        **cases,
    )


def reference(source: Array, resize: Resize) -> Array:
    """NumPy's result, from arithmetic that shares no table with any kernel."""
    return resize(source, backend="reference")


def outputs(source: Array, resize: Resize) -> Array:
    in_memory = [resize.target_shape[axis] for axis in resize.order]
    return np.empty(in_memory, source.dtype).transpose(np.argsort(resize.order))


def tolerance(source: Array, resize: Resize) -> float | None:
    return 0 if resize.mode.startswith("nearest") and not resize.backward else None


def slices(rng: np.random.Generator, source: Array, resize: Resize) -> Iterator[tuple[Any, Any]]:
    """The first channel of the first sample, the last of the last, and one at random."""
    batch, channels = source.shape[:2]
    for n, c in {(0, 0), (batch - 1, channels - 1), tuple(rng.integers((batch, channels)))}:
        index = (slice(n, n + 1), slice(c, c + 1))
        yield (source[index], resize), index


def needed_bytes(out: Array, source: Array, resize: Resize) -> int:
    """The output and the source elements that have weight, whatever shares their cache lines."""
    needed = math.prod(source.shape[:2])
    for axis in range(3):
        start, weights = resize.table(axis)
        targets, taps = np.nonzero(weights)
        needed *= len(np.unique(start[targets] + taps))
    return int((needed + out.size) * out.dtype.itemsize)
