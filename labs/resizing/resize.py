"""A resize's description, which every variant gets after its arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import kernellab as kl

Array = Any
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Resize:
    """One resize. `shape` and `size` are those of the forward pass, also when `backward`."""

    shape: Shape
    size: Shape
    mode: str
    align_corners: bool | None
    antialias: bool
    backward: bool
    layout: str
    """"cf" is channels first, "cl" channels last, and "sliced" a misaligned crop with gaps."""

    @property
    def source_shape(self) -> Shape:
        return (*self.shape[:2], *self.size) if self.backward else self.shape

    @property
    def target_shape(self) -> Shape:
        return self.shape if self.backward else (*self.shape[:2], *self.size)

    @property
    def order(self) -> Shape:
        """The axes from slowest to fastest in memory."""
        ndim = len(self.shape)
        return (0, *range(2, ndim), 1) if self.layout == "cl" else tuple(range(ndim))

    @property
    def axes(self) -> list[tuple[int, int]]:
        """Forward input and output lengths of depth, height and width. Missing axes are 1 long."""
        return [(1, 1)] * (3 - len(self.size)) + list(zip(self.shape[2:], self.size, strict=True))

    def forward(self) -> Self:
        return replace(self, backward=False)

    def table(self, axis: int) -> tuple[Array, Array]:
        """The first source index and the weights of each target, along one of `axes`."""
        options = (self.mode, self.align_corners, self.antialias, self.backward)
        return kl.interpolation_table(*self.axes[axis], *options)

    def __call__(self, source: Array, **extra: Any) -> Array:
        """Resize `source` with the shipped operator."""
        extra |= {
            "mode": self.mode,
            "align_corners": self.align_corners,
            "antialias": self.antialias,
        }
        if self.backward:
            return kl.interpolate_backward(source, (*source.shape[:2], *self.shape[2:]), **extra)
        return kl.interpolate(source, self.size, **extra)
