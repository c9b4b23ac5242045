"""`sum`, `prod` and `mean`: one engine, with separate input, accumulator and output types."""

from collections.abc import Sequence
from typing import Any

from kernellab.ops.dispatch import Config, Operator, apply
from kernellab.ops.reduce import rules
from kernellab.ops.reduce.planning import plan
from kernellab.ops.reduce.reference import reference

_PLANNERS = {"cuda": plan, "cpp": plan}
_SUM, _PROD, _MEAN = (
    Operator(name, rules.result, reference, _PLANNERS) for name in ("sum", "prod", "mean")
)

Dims = int | Sequence[int] | None


def sum(
    x: Any,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
    config: Config | None = None,
    stream: Any = None,
) -> Any:
    """Add up `x` along `dim`, which is one dim, several, or None for all.

    Each element is cast to `dtype` as it is read, with no temporary array. The default is `out`'s
    dtype, else `x`'s for floats and int64 for the rest. Half types accumulate in float32.
    """
    return apply(_SUM, (x,), rules.parse("sum", dim, keepdim, dtype), out, backend, config, stream)


def prod(
    x: Any,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
    config: Config | None = None,
    stream: Any = None,
) -> Any:
    """Multiply the elements of `x` along `dim`. Dims and dtypes are as in `sum`."""
    options = rules.parse("prod", dim, keepdim, dtype)
    return apply(_PROD, (x,), options, out, backend, config, stream)


def mean(
    x: Any,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
    out: Any = None,
    backend: str | None = None,
    config: Config | None = None,
    stream: Any = None,
) -> Any:
    """Average `x` along `dim`. As in `sum`, but integers and bool need a floating `dtype`."""
    options = rules.parse("mean", dim, keepdim, dtype)
    return apply(_MEAN, (x,), options, out, backend, config, stream)
