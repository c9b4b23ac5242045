"""Multiply bfloat16 matrices, from a thread for each element to Hopper's tensor cores."""

import kernellab as kl

from . import cases, problem
from .launches import (
    by_warpgroups,
    by_warps,
    has_aligned_rows,
    has_whole_tiles,
    is_modest,
    resident,
    sizes,
    tiles_of,
)
from .sizing import STAGES, best_tile, copy_rows, padded_like, waits_for_l2, with_aligned_rows

NAIVE = kl.Kernel("cuda/naive.cu", "naive")
COALESCED = kl.Kernel("cuda/coalesced.cu", "coalesced")
SHARED_TILES = kl.Kernel("cuda/shared_tiles.cu", "shared_tiles")
REGISTER_TILES = kl.Kernel("cuda/register_tiles.cu", "register_tiles")
WMMA = kl.Kernel("cuda/wmma.cu", "wmma")
LDMATRIX_MMA = kl.Kernel("cuda/ldmatrix_mma.cu", "ldmatrix_mma")
CP_ASYNC = kl.Kernel("cuda/cp_async.cu", "cp_async")
WGMMA_TMA = kl.Kernel("cuda/wgmma_tma.cu", "wgmma_tma")
PRODUCER_CONSUMER = kl.Kernel("cuda/producer_consumer.cu", "producer_consumer")
PERSISTENT = kl.Kernel("cuda/persistent.cu", "persistent")
TMA_STORE = kl.Kernel("cuda/tma_store.cu", "tma_store")
MULTICAST = kl.Kernel("cuda/multicast.cu", "multicast")

AMPERE = dict(needs="sm_80", applies=has_whole_tiles)
HOPPER = dict(needs="sm_90a", applies=has_aligned_rows)

lab = kl.Lab(
    "matmul",
    inputs=problem.inputs,
    reference=problem.reference,
    outputs=problem.outputs,
    slices=problem.slices,
    flops=problem.flops,
    peers=problem.PEERS,
    checks=cases.CHECKS,
    workloads=cases.WORKLOADS,
    headline=cases.HEADLINE,
    label=cases.label,
)


@lab.variant(applies=is_modest)
def naive(c, a, b):
    NAIVE.launch(c, a, b, *sizes(a, b), grid=tiles_of(c, 32, 8)[::-1], block=(32, 8))


@lab.variant(applies=is_modest)
def coalesced(c, a, b):
    COALESCED.launch(c, a, b, *sizes(a, b), grid=tiles_of(c, 8, 32), block=(32, 8))


@lab.variant(applies=is_modest)
def shared_tiles(c, a, b):
    SHARED_TILES.launch(c, a, b, *sizes(a, b), grid=tiles_of(c, 32, 32), block=(32, 32))


@lab.variant(applies=is_modest)
def register_tiles(c, a, b):
    REGISTER_TILES.launch(c, a, b, *sizes(a, b), grid=tiles_of(c, 128, 128), block=(16, 16))


@lab.variant(**AMPERE)
def wmma(c, a, b):
    by_warps(WMMA, c, a, b, swizzle=False)


@lab.variant(**AMPERE)
def ldmatrix_mma(c, a, b):
    by_warps(LDMATRIX_MMA, c, a, b, swizzle=False)


@lab.variant(**AMPERE)
def swizzle(c, a, b):
    by_warps(LDMATRIX_MMA, c, a, b)


@lab.variant(configs={"stages": [3, 2]}, **AMPERE)
def cp_async(c, a, b, *, stages):
    by_warps(CP_ASYNC, c, a, b, stages=stages)


@lab.variant(configs={"stages": [3, 4, 2, 1]}, **HOPPER)
def wgmma_tma(c, a, b, *, stages):
    by_warpgroups(WGMMA_TMA, c, a, b, stages=stages, producers=0)


@lab.variant(configs={"stages": [4, 3, 2]}, **HOPPER)
def producer_consumer(c, a, b, *, stages):
    by_warpgroups(PRODUCER_CONSUMER, c, a, b, stages=stages, producers=1)


@lab.variant(configs={"band": [16, 1]}, **HOPPER)
def persistent(c, a, b, *, band):
    resident(PERSISTENT, c, a, b, band=band, outbox=False)


@lab.variant(**HOPPER)
def tma_store(c, a, b):
    resident(TMA_STORE, c, a, b)


@lab.variant(**HOPPER)
def multicast(c, a, b):
    resident(MULTICAST, c, a, b, cluster=2)


@lab.variant(needs="sm_90a")
def any_size(c, a, b):
    if 0 in sizes(a, b):
        return coalesced(c, a, b)
    a, b, tile = with_aligned_rows(a), with_aligned_rows(b), best_tile(c)
    product = c if has_aligned_rows(c) else padded_like(c)
    if tile == (128, 256) and waits_for_l2(a, b):
        resident(MULTICAST, product, a, b, cluster=2)
    else:
        resident(TMA_STORE, product, a, b, tile=tile, stages=STAGES[tile])
    if product is not c:
        copy_rows(c, product)
