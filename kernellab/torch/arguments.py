"""A call's arguments, taken apart into its tensors and the rest."""

import marshal
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from kernellab.backends.layout import WIDEST_ACCESS_BYTES
from kernellab.ops.native.arrays import reader

_SCALARS = frozenset([int, float, bool, str, type(None)])


def split(arguments: Sequence[Any], tensors: list[Tensor]) -> list[Any]:
    """The arguments with `...` in place of each tensor, which is added to `tensors`."""
    outline = []
    for value in arguments:
        if type(value) in _SCALARS:
            outline.append(value)
        elif isinstance(value, Tensor):
            tensors.append(value)
            outline.append(...)
        else:
            outline.append(split(value, tensors) if isinstance(value, list | tuple) else value)
    return outline


def join(outline: Sequence[Any], parts: Iterator[Any]) -> list[Any]:
    """The inverse of `split`, with `parts` in the tensors' places."""
    return [
        next(parts) if value is ... else join(value, parts) if type(value) is list else value
        for value in outline
    ]


def key_of(outline: list[Any], tensors: Sequence[Tensor]) -> Hashable:
    """A key that is equal for calls which differ only in their tensors' addresses and contents."""
    described = reader.describe(tensors, None)
    layouts = described[:2] if described else tuple(map(_layout, tensors))
    try:
        return marshal.dumps(outline, 2), layouts  # Unlike ==, it tells 0.0 from -0.0.
    except ValueError:  # It holds a torch.dtype.
        return repr(outline), layouts


def _layout(x: Tensor) -> Hashable:
    return x.shape, x.stride(), x.dtype, x.device, x.data_ptr() % WIDEST_ACCESS_BYTES, is_lazy(x)


def is_lazy(x: Tensor) -> bool:
    """Whether its values are not the ones in its memory."""
    return x.is_neg() or x._is_zerotensor()


def is_tracked(tensors: Sequence[Tensor]) -> bool:
    """Whether autograd records a call on these tensors."""
    for x in tensors:
        if x.requires_grad:
            return torch.is_grad_enabled()
    return False
