"""A user's lab, as it was when 0.1.0 tuned it. An edit in this folder changes its digests."""

import numpy as np

import kernellab as kl

cuda_kernel = kl.Kernel("scale.cu", "scale")
cpu_kernel = kl.Kernel("scale.cpp", "scale")
text_kernel = kl.Kernel.from_source("__global__ void idle(float* out) {}", "idle")
LARGE = kl.random_array(np.random.default_rng(0), 1 << 21, "float32")

lab = kl.Lab(
    "scale",
    inputs=lambda rng, n: kl.random_array(rng, n, "float32"),
    reference=lambda x: 2 * x,
    checks=[dict(n=33)],
    workloads=[dict(n=4096), dict(n=65536)],
    flops=lambda out, x: x.size,
    peers={"numpy": lambda x: lambda: 2 * x},
)


@lab.variant(configs={"block": [64, 128]}, default={"block": 128})
def per_thread(out, x, *, block):
    cuda_kernel.launch(out, x, x.size, grid=-(-x.size // block), block=block)


@lab.variant(backend="cpu", configs={"factor": [2, 3]}, where=lambda factor: factor > 0)
def with_numpy(out, x, *, factor):
    out[:] = factor * x


@lab.variant(backend="cpu", configs={"grain": [256, 1024, 4096]})
def parallel(out, x, *, grain):
    cpu_kernel.launch(out, x, x.size, grain)


# These are hashed and never run: each reaches kernellab in another way.
reaching = kl.Lab("reaching", inputs=lab.inputs, reference=kl.sum, tolerance=1e-3)


@reaching.variant
def operators(out, x):
    return [
        kl.cat,
        kl.interpolate,
        kl.interpolate_backward,
        kl.interpolation_table,
        kl.mean,
        kl.prod,
        kl.randperm,
    ]


@reaching.variant
def helpers(out, x):
    return kl.scratch, kl.constant, kl.get_num_threads, kl.set_num_threads, kl.empty_cache


@reaching.variant
def commands(out, x):
    return kl.verify, kl.bench, kl.tune, kl.explain, kl.tuned_config


@reaching.variant
def classes(out, x):
    return kl.Lab, kl.DeviceArray, kl.CheckError, kl.KernelLabError


@reaching.variant
def objects(out, x):
    return text_kernel, LARGE, lab


@reaching.variant
def late_kernel(out, x):
    from kernellab import Kernel

    return Kernel("scale.cu", "scale")
