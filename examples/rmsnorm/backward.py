"""The gradients of RMSNorm's input and weight, from that of its output."""

from functools import partial

import problem
import torch
from model import rmsnorm

import kernellab as kl

input_gradient = kl.Kernel("backward.cu", "input_gradient")
weight_gradient = kl.Kernel("backward.cu", "weight_gradient")


def inputs(rng, shape, dtype):
    return torch.randn(shape, dtype=dtype), *problem.inputs(rng, shape, dtype)


def reference(grad, x, weight, eps):
    return torch.func.vjp(partial(rmsnorm, eps=eps), x, weight)[1](grad)


def backward_of(forward):
    """A peer that times the backward pass alone."""

    def peer(grad, x, weight, eps):
        out = forward(x.requires_grad_(), weight.requires_grad_(), eps)
        return lambda: torch.autograd.grad(out, (x, weight), grad, retain_graph=True)

    return peer


def in_triton(grad, x, weight, eps):
    from with_triton import backward

    return lambda: backward(grad, x, weight, eps)


lab = kl.Lab(
    "rmsnorm-backward",
    inputs=inputs,
    reference=reference,
    checks=problem.CHECKS,
    workloads=problem.WORKLOADS,
    peers={
        "torch": backward_of(rmsnorm),
        "torch fused": backward_of(lambda x, w, eps: torch.rms_norm(x, w.shape, w, eps)),
        "torch.compile": lambda *inputs: partial(torch.compile(reference), *inputs),
        "triton": in_triton,
    },
)


@lab.variant(configs={"block": [256, 512], "blocks": [132, 264, 528]})
def shares_in_registers(dx, dweight, grad, x, weight, eps, *, block, blocks):
    dim, macros = x.shape[-1], problem.row_macros(x, block)
    rows = x.size // dim
    grid = min(rows, blocks)
    shares = kl.scratch((grid, dim), "float32")
    input_gradient.launch(
        dx, shares, grad, x, weight, eps, rows, dim, grid=grid, block=block, defines=macros
    )
    weight_gradient.launch(
        dweight, shares, grid, dim, grid=-(-dim // 32), block=(32, 32), defines=macros
    )
