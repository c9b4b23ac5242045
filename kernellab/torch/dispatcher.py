"""Registers an operator with PyTorch's dispatcher, and tells when a call may go around it.

`torch.library.custom_op` would drop forward-mode derivatives without a word, and fails under
`torch.func`. So the autograd kernel is registered here, and works as a built-in operator's does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _dispatch_isTensorSubclassLike,
    _has_torch_function,
    _has_torch_function_unary,
    _is_tracing,
)
from torch._compile import _disable_dynamo
from torch._functorch.utils import enable_single_level_autograd_function

Derivatives = torch.autograd.function._SingleLevelFunction
"""An autograd function for one level of `torch.func`'s transforms, as a kernel sees them."""

LIBRARY = torch.library.Library("kernellab", "FRAGMENT")  # type: ignore[no-untyped-call]


def is_watched(x: Tensor) -> bool:
    """Whether a mode, transform, tracer or subclass must see a call that a launch would hide."""
    return bool(
        _dispatch_isTensorSubclassLike(x)
        or _has_torch_function_unary(x)
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def are_watched(tensors: Sequence[Tensor]) -> bool:
    """Whether `is_watched` holds for any of them."""
    return bool(
        True in map(_dispatch_isTensorSubclassLike, tensors)
        or _has_torch_function(tensors)
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def tag_compile_cache(tag: str) -> None:
    """PyTorch's cache on disk knows an operator by its name, and would outlive an edit of it."""
    config: Any = getattr(torch.compiler, "config", None)
    if tag not in getattr(config, "cache_key_tag", tag):  # PyTorch 2.6 has none.
        config.cache_key_tag += tag


def define(
    name: str,
    schema: str,
    run: Callable[..., Any],
    describe: Callable[..., Any],
    attach: Callable[..., Any],
    shortcut: Callable[[Sequence[Any]], Any] | None = None,
) -> Any:
    """The new operator `kernellab::name`, for CPU and CUDA tensors.

    `run` computes its result, and `describe` makes an empty one from fake tensors.
    `attach(result, *arguments)` gives the result its derivatives, by applying a `Derivatives`.
    `shortcut(arguments)` does all of that at once where it can, and else gives NotImplemented.
    """
    LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))  # type: ignore[no-untyped-call]
    operator = getattr(torch.ops.kernellab, name).default

    def differentiate(*arguments: Any) -> Any:
        if shortcut and (result := shortcut(arguments)) is not NotImplemented:
            return result
        # Outside the autograd function, which would turn off the derivatives of outer transforms.
        with torch._C._AutoDispatchBelowAutograd():
            result = operator(*arguments)
        if not (torch.is_grad_enabled() or torch._C._is_fwd_grad_enabled()):
            return result
        with enable_single_level_autograd_function():
            return attach(result, *arguments)

    kernel = _disable_dynamo(lambda *arguments: run(*arguments))  # It cannot take a method.
    for device in ("CPU", "CUDA"):
        LIBRARY.impl(name, kernel, device)  # type: ignore[no-untyped-call]
    LIBRARY.impl(name, _disable_dynamo(differentiate), "Autograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(operator, describe, lib=LIBRARY)
    return operator
