"""The host's time for a repeated small call of the operator, beside a built-in operator's."""

import statistics
import time
from pathlib import Path

import torch

from kernellab.torch import from_lab

HERE = Path(__file__).parent
# So few calls in a round that the launch queue never fills.
CALLS, ROUNDS = 300, 15


def round_us(function, *inputs):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        function(*inputs)
    return (time.perf_counter() - start) / CALLS * 1e6


def report(label, operator, x, weight):
    rounds = [
        (round_us(operator, x, weight, 1e-6), round_us(torch.mul, x, weight)) for _ in range(ROUNDS)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"{label:24}{ours:8.1f}{theirs:11.1f}{ours / theirs:7.2f}×")


if __name__ == "__main__":
    rmsnorm = from_lab(HERE / "forward.py", backward=HERE / "backward.py")
    x, weight = torch.randn(8, 256, device="cuda"), torch.randn(256, device="cuda")
    print(f"{'median µs':24} rmsnorm  torch.mul   ratio")
    report("eager", rmsnorm, x, weight)
    with torch.cuda.stream(torch.cuda.Stream()):
        report("on a side stream", rmsnorm, x, weight)
    report("recorded by autograd", rmsnorm, x.clone().requires_grad_(), weight)
    report("through the dispatcher", torch.ops.kernellab.rmsnorm.default, x, weight)
