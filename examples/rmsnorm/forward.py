"""RMSNorm over the last axis."""

import torch
from model import rmsnorm
from problem import CHECKS, WORKLOADS, inputs, row_macros

import kernellab as kl

kernel = kl.Kernel("forward.cu", "rmsnorm")


def in_triton(x, weight, eps):
    from with_triton import forward

    return lambda: forward(x, weight, eps)


lab = kl.Lab(
    "rmsnorm",
    inputs=inputs,
    reference=rmsnorm,
    checks=CHECKS,
    workloads=WORKLOADS,
    peers={
        "torch": rmsnorm,
        "torch fused": lambda x, weight, eps: torch.rms_norm(x, weight.shape, weight, eps),
        "triton": in_triton,
    },
)


@lab.variant(configs={"block": [128, 256, 512]})
def block_per_row(out, x, weight, eps, *, block):
    dim, macros = x.shape[-1], row_macros(x, block)
    kernel.launch(out, x, weight, eps, dim, grid=x.size // dim, block=block, defines=macros)
