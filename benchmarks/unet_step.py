"""A small U-Net's training step, upsampling with PyTorch's interpolate and with kernellab's.

python benchmarks/unet_step.py [RESULT.json]
"""

import itertools
import os
import statistics
import sys
import time

import torch
from recording import record
from torch import nn

import kernellab.torch

BATCH, SIDE, WIDTHS = 16, 256, (32, 64, 128, 256)
STEPS, ROUNDS = 3, 5
RESIZERS = {"pytorch": nn.functional.interpolate, "kernellab": kernellab.torch.interpolate}
SETTINGS = [
    dict(autocast=False, channels_last=False, deterministic=False),
    dict(autocast=True, channels_last=True, deterministic=False),
    dict(autocast=True, channels_last=True, deterministic=True),
]


def convolutions(inputs, outputs):
    layers = [
        (nn.Conv2d(width, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
        for width in (inputs, outputs)
    ]
    return nn.Sequential(*itertools.chain(*layers))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(itertools.starmap(convolutions, itertools.pairwise((3, *WIDTHS))))
        self.up = nn.ModuleList(
            convolutions(wide + narrow, narrow) for wide, narrow in itertools.pairwise(WIDTHS[::-1])
        )
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x, resize):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for block in self.up:
            x = block(torch.cat([resize(x, scale_factor=2, mode="bilinear"), skips.pop()], 1))
        return self.head(x)


def check():
    """In float64, where rounding cannot hide a difference. The first layer sees every resize."""
    model = UNet().to("cuda", torch.float64)
    images, first = torch.randn(2, 3, 32, 32).to("cuda", torch.float64), next(model.parameters())
    losses = [model(images, resize).square().mean() for resize in RESIZERS.values()]
    torch.testing.assert_close(*(torch.autograd.grad(loss, first)[0] for loss in losses))


def measure(autocast, channels_last, deterministic):
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(deterministic)
    order = torch.channels_last if channels_last else torch.contiguous_format
    model = UNet().to("cuda", memory_format=order)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    images = torch.randn(BATCH, 3, SIDE, SIDE, device="cuda").contiguous(memory_format=order)
    masks = torch.rand(BATCH, 1, SIDE, SIDE, device="cuda")

    def step_ms(resize):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
                loss = nn.functional.binary_cross_entropy_with_logits(model(images, resize), masks)
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / STEPS * 1e3

    # In alternation, after one round of warming up.
    rounds = [[step_ms(resize) for resize in RESIZERS.values()] for _ in range(ROUNDS + 1)][1:]
    result = {}
    for name, times in zip(RESIZERS, zip(*rounds, strict=True), strict=True):
        result[f"{name}_ms"] = round(statistics.median(times), 3)
        result[f"{name}_spread_ms"] = round(max(times) - min(times), 3)
    return result | {"speedup": round(result["pytorch_ms"] / result["kernellab_ms"], 3)}


if __name__ == "__main__":
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Deterministic mode needs it.
    check()
    steps = [setting | measure(**setting) for setting in SETTINGS]
    record({"batch": BATCH, "side": SIDE, "widths": WIDTHS, "steps": steps}, *sys.argv[1:])
