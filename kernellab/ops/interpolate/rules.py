"""What `interpolate`'s arguments mean, and which are refused."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from kernellab.backends.dtypes import FLOATS
from kernellab.backends.layout import Layout, Shape, channels_last_order, dense, is_channels_last

# Kernels count an axis's pixels in 32 bits, and the CPU keeps a table with an entry for each.
MAX_AXIS_LENGTH = 1 << 27
# A float32 sum of many more terms than this drifts visibly, and in the end stalls.
_LONGEST_FLOAT32_SUM = 1024

_Number = TypeVar("_Number", int, float)

NEAREST_FILTERS = ("nearest", "nearest-exact")
FILTERS = (*NEAREST_FILTERS, "area", "linear", "cubic")
# Each mode's filter, and the number of spatial axes that it is for.
_MODES = {
    "nearest": ("nearest", None),
    "nearest-exact": ("nearest-exact", None),
    "area": ("area", None),
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
}
_UINT8_MODES = (*NEAREST_FILTERS, "bilinear", "bicubic")


class Axis(NamedTuple):
    """The resizing of one axis. Lengths are those of the forward pass, also when `backward`."""

    filter: str
    """"nearest", "nearest-exact", "area", "linear" or "cubic"."""
    input_length: int
    output_length: int
    scale: float | None = None
    """Given only if coordinates follow it rather than the two lengths."""
    align_corners: bool = False
    antialias: bool = False
    backward: bool = False

    @property
    def source_length(self) -> int:
        """Of the array that is read."""
        return self.output_length if self.backward else self.input_length

    @property
    def target_length(self) -> int:
        """Of the array that is written."""
        return self.input_length if self.backward else self.output_length

    @property
    def is_copied(self) -> bool:
        return self.input_length == self.output_length

    @property
    def only_selects(self) -> bool:
        """Whether each target is one source element, unchanged."""
        return self.is_copied or (self.filter in NEAREST_FILTERS and not self.backward)

    @property
    def has_long_sums(self) -> bool:
        """Whether a target has so many sources that they must be added in float64."""
        adds_all = self.backward or self.antialias or self.filter == "area"
        return adds_all and self.source_length > _LONGEST_FLOAT32_SUM * self.target_length


class Options(NamedTuple):
    size: int | Shape | None
    scale_factor: float | tuple[float, ...] | None
    mode: str
    align_corners: bool | None
    recompute_scale_factor: bool | None
    antialias: bool
    input_shape: Shape | None = None
    """Given for the backward pass alone."""

    def resolve(self, shape: Shape) -> tuple[Axis, ...]:
        """The spatial axes, given the shape of the array that is read."""
        inputs, outputs = shape[2:], self.target_lengths(shape)
        backward = self.input_shape is not None
        if backward:
            inputs, outputs = outputs, inputs
        kind, scales = self.sampling(len(inputs))
        flags = (bool(self.align_corners), bool(self.antialias), backward)
        return tuple(
            Axis(kind, input_length, output_length, scale or None, *flags)
            for input_length, output_length, scale in zip(inputs, outputs, scales, strict=True)
        )

    def sampling(self, rank: int) -> tuple[str, tuple[float, ...]]:
        """The filter, and each axis's scale factor if its coordinates follow that, or else 0."""
        kind = filter_of(self.mode, rank, self.align_corners, self.antialias)
        if self.scale_factor is None or self.recompute_scale_factor or kind == "area":
            return kind, (0.0,) * rank
        return kind, _per_axis("scale_factor", self.scale_factor, rank)

    def target_lengths(self, shape: Shape) -> Shape:
        """The result's spatial size, given the shape of the array that is read."""
        size, scale_factor, mode, align_corners, recompute, antialias, input_shape = self
        backward = input_shape is not None
        if input_shape is None:
            input_shape = shape
        rank, lengths = len(input_shape) - 2, input_shape[2:]
        if not 1 <= rank <= 3:
            raise ValueError(
                f"the input must be N, C and 1 to 3 spatial axes, but has shape {input_shape}"
            )
        if input_shape[0] < 0 or input_shape[1] < 1:
            raise ValueError(f"the input has shape {input_shape}; only the batch may be empty")
        check_lengths("input", lengths)
        filter_of(mode, rank, align_corners, antialias)
        _check_flag("recompute_scale_factor", recompute)
        if backward and scale_factor is None:
            if len(shape) != len(input_shape):
                raise ValueError(f"grad has shape {shape}, but the input has {input_shape}")
            size = shape[2:]
        if size is None and scale_factor is not None:
            scales = _per_axis("scale_factor", scale_factor, rank)
            outputs = tuple(map(scaled_length, lengths, scales))
        elif size is None or scale_factor is not None:
            raise ValueError("give either size or scale_factor, and not both")
        elif recompute:
            raise ValueError("recompute_scale_factor=True needs scale_factor, not size")
        else:
            outputs = _per_axis("size", size, rank)
        check_lengths("output", outputs)
        if not backward:
            return outputs
        if shape != (expected := input_shape[:2] + outputs):
            raise ValueError(f"grad has shape {shape}, but the forward pass gives {expected}")
        return lengths


def result(inputs: Sequence[Layout], options: Options, out: Layout | None) -> Layout:
    (source,) = inputs
    shape, _, dtype, _ = source
    shape = shape[:2] + options.target_lengths(shape)
    if dtype not in FLOATS:
        if options.input_shape is not None:
            raise TypeError(f"a gradient must be floating-point, not {dtype}")
        if dtype != np.uint8:
            raise TypeError(f"interpolate takes floating-point types and uint8, not {dtype}")
        if _canonical(options.mode) not in _UINT8_MODES:
            raise TypeError(f"uint8 works in {', '.join(_UINT8_MODES)}, but not in {options.mode}")
    order = channels_last_order(len(shape)) if is_channels_last(source) else None
    return dense(shape, dtype, order)


def filter_of(mode: str, rank: int | None, align_corners: bool | None, antialias: bool) -> str:
    """The filter that `mode` applies along each of `rank` axes; None accepts any rank."""
    try:
        return _filter_of(mode, rank, align_corners, antialias)
    except TypeError:  # The cache refuses a list with no word on which argument it was.
        return _filter_of.__wrapped__(mode, rank, align_corners, antialias)


@lru_cache(maxsize=256)
def _filter_of(mode: str, rank: int | None, align_corners: bool | None, antialias: bool) -> str:
    name = _canonical(mode)
    if name not in _MODES:
        raise ValueError(f"unknown mode {mode!r}; choose from {', '.join(_MODES)}")
    _check_flag("align_corners", align_corners)
    _check_flag("antialias", antialias)
    kind, needed_rank = _MODES[name]
    if rank is not None and needed_rank is not None and rank != needed_rank:
        raise ValueError(f"{name} needs a {needed_rank + 2}-D input, but got a {rank + 2}-D one")
    if align_corners is not None and needed_rank is None:
        raise ValueError(f"align_corners is for the linear modes and bicubic, not for {name}")
    if antialias and needed_rank != 2:
        raise ValueError(f"antialias is for bilinear and bicubic, not for {name}")
    return kind


def scaled_length(length: int, scale: float) -> int:
    if not 0 < scale < math.inf:
        raise ValueError(f"scale_factor must be positive and finite, not {scale}")
    if length * scale > MAX_AXIS_LENGTH + 1:
        raise ValueError(f"scale_factor {scale} makes an axis longer than {MAX_AXIS_LENGTH:,}")
    return math.floor(length * scale)


def check_lengths(role: str, lengths: Shape) -> None:
    if min(lengths) < 1 or max(lengths) > MAX_AXIS_LENGTH:
        raise ValueError(
            f"the {role}'s spatial size is {lengths}; each must be from 1 to {MAX_AXIS_LENGTH:,}"
        )


def _canonical(mode: object) -> str:
    if not isinstance(mode, str):
        raise TypeError(f"mode must be a string, not {mode!r}; choose from {', '.join(_MODES)}")
    return mode.strip().lower().replace("_", "-")


def _check_flag(what: str, value: object) -> None:
    """The text "False" would otherwise count as true."""
    if value not in (None, False, True):
        raise TypeError(f"{what} must be True or False, not {value!r}")


def _per_axis(what: str, value: _Number | tuple[_Number, ...], rank: int) -> tuple[_Number, ...]:
    if not isinstance(value, tuple):
        return (value,) * rank
    if len(value) != rank:
        raise ValueError(f"{what} has {len(value)} entries, but the input has {rank} spatial axes")
    return value
