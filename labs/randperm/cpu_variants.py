"""The ladder on the CPU."""

import kernellab as kl

from .launches import ROUNDS, half_bits, up_to

FISHER_YATES = kl.Kernel("cpu/fisher_yates.cpp", "fisher_yates")
KEYED_BIJECTION = kl.Kernel("cpu/keyed_bijection.cpp", "keyed_bijection")
THREADS = sorted({1, kl.get_num_threads()})


def add_cpu_variants(lab):
    @lab.variant(backend="cpu")
    def cpu_fisher_yates(out, n, seed, dtype):
        FISHER_YATES.launch(out, n, seed, defines={"ELEMENT": out.dtype})

    @lab.variant(backend="cpu", configs={"threads": THREADS}, applies=up_to(10**6))
    def cpu_keyed_bijection(out, n, seed, dtype, *, threads):
        KEYED_BIJECTION.launch(
            out, n, seed, half_bits(n), ROUNDS, threads=threads, defines={"ELEMENT": out.dtype}
        )

    @lab.variant(backend="cpu", configs={"threads": THREADS}, default={})
    def cpu_shipped(out, n, seed, dtype, **config):
        kl.randperm(n, seed=seed, config=config, out=out)
