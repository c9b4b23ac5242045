"""The ladder on the CPU."""

import numpy as np

import kernellab as kl

from .launches import can_fold, folded

CAST = kl.Kernel("cpu/cast_then_reduce.cpp", "cast")
FUSED_CAST = kl.Kernel("cpu/fused_cast.cpp", "fused_cast<IN>")
VECTOR_LOADS = kl.Kernel("cpu/vector_loads.cpp", "vector_loads")
THREADS = sorted({1, kl.get_num_threads()})


def add_in_memory_order(out, x, shape):
    totals = kl.scratch(shape[2], np.float64)
    FUSED_CAST.launch(out, x, *shape, totals, defines={"IN": x.dtype})


def add_cpu_variants(lab):
    @lab.variant(backend="cpu", applies=can_fold)
    def cpu_cast_then_reduce(out, x, dims):
        copy = kl.scratch(x.shape, np.float32)
        CAST.launch(copy, x, x.size)
        add_in_memory_order(out, copy, folded(x, dims))

    @lab.variant(backend="cpu", applies=can_fold)
    def cpu_fused_cast(out, x, dims):
        add_in_memory_order(out, x, folded(x, dims))

    @lab.variant(
        backend="cpu", applies=can_fold, configs={"tile": [256, 1024, 4096], "threads": THREADS}
    )
    def cpu_vector_loads(out, x, dims, *, tile, threads):
        VECTOR_LOADS.launch(out, x, *folded(x, dims), tile, threads=threads)

    @lab.variant(backend="cpu", configs={"tile": [1024, 4096], "threads": THREADS}, default={})
    def cpu_shipped(out, x, dims, **config):
        kl.sum(x, dims, config=config, out=out)
