"""Random permutations, from a shuffle on the host to a keyed bijection with no sort or scratch.

After PyTorch pull request 22103.
"""

import math

import numpy as np

import kernellab as kl

from . import cases, problem
from .cpu_variants import add_cpu_variants
from .launches import ROUNDS, half_bits, launch_on_square, up_to

NARROW = kl.Kernel("cuda/host_shuffle_detour.cu", "narrow")
MERGE_WITHIN_TILES = kl.Kernel("cuda/sort_keys.cu", "merge_within_tiles")
MERGE_ACROSS_TILES = kl.Kernel("cuda/sort_keys.cu", "merge_across_tiles")
KEYED_BIJECTION = kl.Kernel("cuda/keyed_bijection.cu", "keyed_bijection")
TIGHT_DOMAIN = kl.Kernel("cuda/tight_domain.cu", "tight_domain")
ROUND_KEYS = kl.Kernel("cuda/round_keys.cu", "round_keys")
RANK_KEYS = kl.Kernel("cuda/rank_keys.cu", "rank_keys")

# Seeding takes longer than a short shuffle, so the host shuffles keep one generator, as in PyTorch.
HOST_GENERATOR = np.random.default_rng(0)

lab = kl.Lab(
    "randperm",
    inputs=problem.inputs,
    reference=problem.reference,
    outputs=problem.outputs,
    check=problem.check,
    peers=problem.PEERS,
    checks=cases.CHECKS,
    workloads={"cuda": cases.GPU_WORKLOADS, "cpu": cases.CPU_WORKLOADS},
    headline={"cuda": cases.GPU_HEADLINE, "cpu": cases.CPU_HEADLINE},
    label=cases.label,
    host_timed=True,
)


@lab.variant(applies=lambda n, seed, dtype: dtype == "float16")
def host_shuffle_detour(out, n, seed, dtype):
    wide = kl.scratch(n, np.float32)
    host_shuffle(wide, n, seed, dtype)
    NARROW.launch(out, wide, n, grid=math.ceil(n / 256), block=256)


@lab.variant(applies=up_to(10**6))
def host_shuffle(out, n, seed, dtype):
    out[...] = HOST_GENERATOR.permutation(n)


@lab.variant(configs={"block": [256, 1024]}, applies=up_to(10**7))
def sort_keys(out, n, seed, dtype, *, block):
    tile = length = 2 * block
    count = max(1 << (n - 1).bit_length(), tile)
    entries = kl.scratch((count, 2), np.uint64)
    launch = dict(grid=count // tile, block=block, defines={"ELEMENT": out.dtype})
    while length <= count:
        distance = length // 2
        while distance >= tile:
            MERGE_ACROSS_TILES.launch(entries, length, distance, **launch)
            distance //= 2
        MERGE_WITHIN_TILES.launch(out, entries, n, seed, length, shared=16 * tile, **launch)
        length *= 2


@lab.variant(configs={"block": [64, 256]})
def keyed_bijection(out, n, seed, dtype, *, block):
    launch = dict(grid=math.ceil(n / block), block=block, defines={"ELEMENT": out.dtype})
    KEYED_BIJECTION.launch(out, n, seed, half_bits(n), ROUNDS, **launch)


@lab.variant(configs={"block": [64, 256]}, applies=up_to(2**31))
def tight_domain(out, n, seed, dtype, *, block):
    launch_on_square(TIGHT_DOMAIN, out, n, seed, block)


@lab.variant(configs={"block": [64, 256]}, applies=up_to(2**31))
def round_keys(out, n, seed, dtype, *, block):
    launch_on_square(ROUND_KEYS, out, n, seed, block)


@lab.variant(applies=up_to(256))
def rank_keys(out, n, seed, dtype):
    RANK_KEYS.launch(out, seed, grid=1, block=n, shared=8 * n, defines={"ELEMENT": out.dtype})


@lab.variant(configs={"block": [64, 256], "items": [1, 8]}, default={})
def shipped(out, n, seed, dtype, **config):
    kl.randperm(n, seed=seed, config=config, out=out)


add_cpu_variants(lab)
