"""Which products each kernel can do, and the launches that several variants share."""

import math

import kernellab as kl

TILE_K = PANEL = 64
WARPGROUP = 128
# Room for a ring's barriers, which its alignment rounds up.
BARRIER_BYTES = 1024


def sizes(a, b):
    (m, k), n = a.shape, b.shape[1]
    return m, n, k


def is_modest(a, b):
    """Without tensor cores, a larger product takes seconds and shows nothing new."""
    return math.prod(sizes(a, b)) <= 4096**3


def has_whole_tiles(a, b):
    m, n, k = sizes(a, b)
    return m % 128 == 0 and n % 128 == 0 and k % TILE_K == 0


def has_aligned_rows(*matrices):
    return all(matrix.size and matrix.strides[0] % 16 == 0 for matrix in matrices)


def tiles_of(c, height, width):
    """How many tiles cover `c`, across and down."""
    return math.ceil(c.shape[1] / width), math.ceil(c.shape[0] / height)


def stage_bytes(tile):
    return 2 * TILE_K * sum(tile)


def by_warps(kernel, c, a, b, *, tile=(128, 128), stages=1, swizzle=True):
    """Launch a kernel in which each warp multiplies 64 x 64 of a block's tile."""
    kernel.launch(
        *(c, a, b, *sizes(a, b)),
        grid=tiles_of(c, *tile),
        block=32 * math.prod(tile) // 64**2,
        shared=stages * stage_bytes(tile),
        defines=dict(TILE_M=tile[0], TILE_N=tile[1], STAGES=stages, SWIZZLE=swizzle),
    )


def swizzled(matrix, rows):
    """A tensor map whose boxes are `rows` rows of 128 bytes."""
    return kl.TensorMap(matrix, (rows, PANEL), swizzle=128)


def by_warpgroups(kernel, c, a, b, *, stages, producers, tile=(128, 256)):
    """Launch a block for each tile, in which each warpgroup multiplies 64 rows."""
    kernel.launch(
        *(c, swizzled(a, tile[0]), swizzled(b, TILE_K), *sizes(a, b)),
        grid=tiles_of(c, *tile),
        block=WARPGROUP * (tile[0] // 64 + producers),
        shared=stages * stage_bytes(tile) + BARRIER_BYTES,
        defines=dict(TILE_M=tile[0], TILE_N=tile[1], STAGES=stages),
    )


def resident(kernel, c, a, b, *, tile=(128, 256), stages=4, band=16, outbox=True, cluster=1):
    """Launch a block for each multiprocessor. With `outbox`, the copy engine stores `c`."""
    height, width = tile
    tiles = math.prod(tiles_of(c, cluster * height, width))
    outbox_bytes = 2 * height * min(width, 2 * PANEL) if outbox else 0
    kernel.launch(
        swizzled(c, 16) if outbox else c,
        *(swizzled(a, height), swizzled(b, TILE_K), *sizes(a, b)),
        grid=cluster * min(tiles, kl.multiprocessors() // cluster),
        block=WARPGROUP * (height // 64 + 1),
        cluster=cluster if cluster > 1 else None,
        shared=stages * stage_bytes(tile) + BARRIER_BYTES + outbox_bytes,
        defines=dict(TILE_M=height, TILE_N=width, STAGES=stages, BAND=band // cluster),
    )
