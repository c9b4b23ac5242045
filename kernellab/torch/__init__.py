"""Operators for PyTorch models."""

from kernellab.torch.lab_operator import from_lab
from kernellab.torch.resize import interpolate

__all__ = ["from_lab", "interpolate"]
