"""One call of an operator, described with no arrays: to compile it, time it and check it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import kernellab as kl
from kernellab.backends.dtypes import as_dtype
from kernellab.backends.layout import channels_last_order, dense
from kernellab.backends.session import current

Shape = tuple[int, ...]
Array = Any

# The L2 cache fetches this much at a time, so a gap below it saves no traffic.
FETCH_BYTES = 64


class View(NamedTuple):
    """Where an input lies in a buffer, in elements."""

    shape: Shape
    strides: Shape
    dtype: str
    offset: int = 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * as_dtype(self.dtype).itemsize

    @property
    def end(self) -> int:
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((length - 1) * stride for length, stride in steps)

    def sliced(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return View(tuple(shape), tuple(strides), self.dtype, offset)


def dense_view(shape: Sequence[int], dtype: str, order: Sequence[int] | str | None = None) -> View:
    """`order` lists the axes from slowest to fastest, or is "cl" for channels-last."""
    if isinstance(order, str):
        order = channels_last_order(len(shape)) if order == "cl" else None
    return View(tuple(shape), dense(shape, as_dtype(dtype), order).strides, dtype)


def cropped(shape: Sequence[int], dtype: str) -> View:
    view = dense_view((*shape[:2], *[length + 3 for length in shape[2:]]), dtype)
    for axis in range(2, len(shape)):
        view = view.sliced(axis, 1, shape[axis])
    return view


@dataclass(frozen=True)
class Workload:
    operator: str
    label: str
    inputs: Sequence[View]
    bytes: int
    """What the call cannot avoid reading and writing."""
    ours: Callable[..., Array]
    """Takes the inputs, and keywords such as `config`."""
    pytorch: Callable[..., Array] | None
    error: Callable[..., float]
    """Takes our result, then the inputs as tensors."""
    cupy: Callable[..., Array] | None = None


def as_tensor(array: Array) -> Array:
    import torch

    return torch.from_dlpack(array)


def relative_error(got: Array, expected: Array) -> float:
    return float((got.double() - expected.double()).norm() / expected.double().norm())


def dims_text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def resize(
    shape: Shape,
    size: Shape,
    dtype: str = "float32",
    mode: str = "nearest",
    layout: str = "cf",
    antialias: bool = False,
    backward: bool = False,
) -> Workload:
    """`shape` and `size` are those of the forward pass, also when `backward`."""
    shape, size = tuple(shape), tuple(size)
    source, target = shape, (*shape[:2], *size)
    if backward:
        source, target = target, source
    view = cropped(source, dtype) if layout == "sliced" else dense_view(source, dtype, layout)
    options = {"mode": mode, "antialias": antialias}

    def ours(x: Array, **extra: Any) -> Array:
        if backward:
            return kl.interpolate_backward(x, shape, **options, **extra)
        return kl.interpolate(x, size, **options, **extra)

    def pytorch(x: Array) -> Array:
        import torch

        if not backward:
            return torch.nn.functional.interpolate(x, size, **options)
        return _pytorch_backward(x, (*x.shape[:2], *shape[2:]), mode, antialias)

    def error(got: Array, x: Array) -> float:
        got, x = as_tensor(got)[-1:, -2:], x[-1:, -2:].contiguous()
        if not mode.startswith("nearest"):
            expected = pytorch(x.double())
            return relative_error(got, expected.clamp(0, 255) if dtype == "uint8" else expected)
        expected = _nearest_backward(x, shape, mode) if backward else pytorch(x.float())
        return relative_error(got, expected)

    # A shrinking filter may skip whole rows. Those are not counted, so that it gains no credit.
    read_bytes = view.nbytes
    for axis, lengths in enumerate(zip(shape[2:], size, strict=True), 2):
        if not backward and view.strides[axis] * as_dtype(dtype).itemsize >= FETCH_BYTES:
            start, weights = kl.interpolation_table(*lengths, **options)
            targets, taps = np.nonzero(weights)
            read_bytes = read_bytes * len(np.unique(start[targets] + taps)) // shape[axis]
    label = f"{mode}{'+aa' * antialias} {dims_text(shape)} → {dims_text(size)} {dtype} {layout}"
    has_peer = dtype != "uint8" or mode.startswith("nearest")
    return Workload(
        operator="backward" if backward else "forward",
        label=label,
        inputs=[view],
        bytes=read_bytes + dense_view(target, dtype).nbytes,
        ours=ours,
        pytorch=pytorch if has_peer else None,
        error=error,
    )


def _pytorch_backward(grad: Array, shape: Shape, mode: str, antialias: bool) -> Array:
    """The operator that autograd calls, without autograd's own cost."""
    import torch

    aten, rank = torch.ops.aten, len(shape) - 2
    if mode == "area" and rank == 1:
        return _pytorch_backward(grad.unsqueeze(2), (*shape[:2], 1, shape[2]), mode, False)[:, :, 0]
    if mode == "area":
        return getattr(aten, f"_adaptive_avg_pool{rank}d_backward")(grad, grad.new_empty(shape))
    name = f"upsample_{mode.replace('-', '_')}{rank}d{'_aa' * antialias}_backward"
    operator = getattr(aten, "_" * (antialias or mode == "nearest-exact") + name).default
    aligned = () if mode.startswith("nearest") else (False,)
    return operator(grad, grad.shape[2:], shape, *aligned)


def _nearest_backward(grad: Array, shape: Shape, mode: str) -> Array:
    """The transpose of PyTorch's forward pass, which its own backward pass on a GPU is not."""
    import torch

    total = grad.double()
    for axis in range(2, grad.dim()):
        positions = torch.arange(shape[axis], dtype=torch.float32, device=grad.device)
        read = torch.nn.functional.interpolate(positions[None, None], grad.shape[axis], mode=mode)
        zeros = total.new_zeros((*total.shape[:axis], shape[axis], *total.shape[axis + 1 :]))
        total = zeros.index_add_(axis, read.flatten().long(), total)
    return total


def total(view: View, dims: Shape, result_dtype: str) -> Workload:
    kept = [length for axis, length in enumerate(view.shape) if axis not in dims]

    def pytorch(x: Array) -> Array:
        import torch

        return torch.sum(x, dims, dtype=getattr(torch, result_dtype))

    return Workload(
        operator="sum",
        label=f"{dims_text(view.shape)} strides={view.strides}+{view.offset} {dims=} {view.dtype}",
        inputs=[view],
        bytes=view.nbytes + dense_view(kept, result_dtype).nbytes,
        ours=lambda x, **extra: kl.sum(x, dims, dtype=result_dtype, **extra),
        pytorch=pytorch,
        error=lambda got, x: relative_error(as_tensor(got), x.double().sum(dims)),
        cupy=lambda x: x.sum(dims, result_dtype),
    )


def join(
    joins: Sequence[Sequence[Shape]], dim: int, dtype: str, layout: str, skip: int = 0
) -> Workload:
    """One call for each list of shapes in `joins`, so that it can stand for a whole network.

    Inputs start `skip` elements past an aligned address. With "cl+cf", layouts alternate.
    """
    layouts, views, parts, start = layout.split("+"), [], [], 0
    for shapes in joins:
        parts.append(slice(len(views), len(views) + len(shapes)))
        for position, shape in enumerate(shapes):
            view = dense_view(shape, dtype, layouts[position % len(layouts)])
            views.append(view._replace(offset=start + skip))
            start = -(-views[-1].end // 512) * 512

    def pytorch(*arrays: Array) -> list[Array]:
        import torch

        return [torch.cat(arrays[part], dim) for part in parts]

    def cupy(*arrays: Array) -> list[Array]:
        import cupy

        return [cupy.concatenate(arrays[part], dim) for part in parts]

    def error(results: list[Array], *arrays: Array) -> float:
        pairs = zip(results, pytorch(*arrays), strict=True)
        return float(not all(as_tensor(got).equal(expected) for got, expected in pairs))

    lengths, first = [shape[dim] for shape in joins[0]], joins[0][0]
    along = "+".join(map(str, lengths))
    if len(lengths) > 5:
        along = f"{len(lengths)} of {min(lengths)}..{max(lengths)}"
    text = dims_text((*first[:dim], f"({along})", *first[dim + 1 :]))
    if len(joins) > 1:
        text += f" and {len(joins) - 1} more joins"
    return Workload(
        operator="cat",
        label=f"{text} {dtype} {layout}" + f" {skip=}" * bool(skip),
        inputs=views,
        bytes=2 * sum(view.nbytes for view in views),
        ours=lambda *arrays, **extra: [kl.cat(arrays[part], dim, **extra) for part in parts],
        pytorch=pytorch,
        error=error,
        cupy=cupy,
    )


def permutation(n: int, dtype: str = "int64") -> Workload:
    def ours(**extra: Any) -> Array:
        # When it is only being compiled, a session has the back end.
        return kl.randperm(n, dtype=dtype, backend=None if current.session else "cuda", **extra)

    def pytorch() -> Array:
        import torch

        return torch.randperm(n, dtype=getattr(torch, dtype), device="cuda")

    def cupy() -> Array:
        import cupy

        return cupy.random.permutation(n).astype(dtype, copy=False)

    return Workload(
        operator="randperm",
        label=f"{n=} {dtype}",
        inputs=[],
        bytes=n * as_dtype(dtype).itemsize,
        ours=ours,
        pytorch=pytorch,
        error=lambda got: float(not as_tensor(got).sort().values.equal(pytorch().sort().values)),
        cupy=cupy,
    )
