"""Operators for PyTorch models."""

from kernellab.torch.resize import interpolate

__all__ = ["interpolate"]
