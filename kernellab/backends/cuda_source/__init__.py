"""Turns a file that was written for nvcc into one that NVRTC compiles, with every line in place."""
