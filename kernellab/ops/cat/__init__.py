"""Joining arrays along an axis."""

from collections.abc import Sequence
from typing import Any

from kernellab.ops.cat import rules
from kernellab.ops.cat.planning import plan
from kernellab.ops.cat.reference import reference
from kernellab.ops.dispatch import Config, Operator, apply, whole_number

_CAT = Operator("cat", rules.result, reference, {"cuda": plan, "cpp": plan})


def cat(
    arrays: Sequence[Any],
    dim: int = 0,
    *,
    out: Any = None,
    backend: str | None = None,
    config: Config | None = None,
    stream: Any = None,
) -> Any:
    """Join `arrays` along `dim`, as PyTorch's `cat` does.

    Dtypes are promoted by PyTorch's rules. The result is channels-last if every input is.
    """
    if type(arrays) not in (list, tuple) and not isinstance(arrays, Sequence):
        raise TypeError(f"cat takes a list or tuple of arrays, not {type(arrays).__name__}")
    if not arrays:
        raise ValueError("cat needs at least one array")
    if type(dim) is not int:
        dim = whole_number("dim", dim)
    return apply(_CAT, arrays, dim, out, backend, config, stream)
