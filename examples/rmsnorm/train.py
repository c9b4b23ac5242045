"""Trains one small compiled model twice: with PyTorch's RMSNorm, and with the two labs'."""

from pathlib import Path

import torch
from model import rmsnorm
from torch import nn

from kernellab.torch import from_lab

HERE = Path(__file__).parent
STEPS, BATCH, DIM = 300, 512, 256


class Block(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm, self.weight = norm, nn.Parameter(torch.ones(DIM))
        self.layers = nn.Sequential(nn.Linear(DIM, 4 * DIM), nn.GELU(), nn.Linear(4 * DIM, DIM))

    def forward(self, x):
        return x + self.layers(self.norm(x, self.weight, 1e-6))


def train(norm):
    """The loss at each step of learning a fixed random function."""
    torch.manual_seed(0)
    model = nn.Sequential(Block(norm), Block(norm)).cuda()
    teacher = torch.randn(DIM, DIM, device="cuda") / DIM**0.5
    compiled, optimizer = torch.compile(model, fullgraph=True), torch.optim.Adam(model.parameters())
    losses = []
    for _ in range(STEPS):
        x = torch.randn(BATCH, DIM, device="cuda")
        loss = nn.functional.mse_loss(compiled(x), (x @ teacher).relu())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    ours = train(from_lab(HERE / "forward.py", backward=HERE / "backward.py"))
    theirs = train(rmsnorm)
    print("step   PyTorch  kernellab")
    for step in (1, 10, 100, STEPS):
        print(f"{step:4}  {theirs[step - 1]:8.6f}  {ours[step - 1]:9.6f}")
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=0)
