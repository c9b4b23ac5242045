"""Runs bulk copies, and other traffic within a cluster, each in a kernel of its own."""

import math
from dataclasses import dataclass

import numpy as np
from operands import operand

import kernellab as kl

BLOCKS, THREADS = 4, 128
TILE_BYTES, MEMORY_BYTES = 8192, 32768


@dataclass(frozen=True)
class Tensor:
    """The start of global memory as an array, whose rows are padded to a multiple of 16 bytes."""

    dtype: str
    shape: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int = 0

    @property
    def box_bytes(self):
        return math.prod(self.box) * np.dtype(self.dtype).itemsize

    def map(self, memory):
        values = memory.view(self.dtype)
        *outer, row = self.shape
        padded = (*outer, row + -row % (16 // values.itemsize))
        array = values[: math.prod(padded)].reshape(padded)[..., :row]
        return kl.TensorMap(array, self.box, swizzle=self.swizzle)


@dataclass(frozen=True)
class Copy:
    """One thread of each block runs `code`, where %first is true in the cluster's first block.

    %tile is the block's shared memory, %memory is global memory and %map a map of `tensor`; %next
    and %next_barrier belong to the next block. Each block then waits at %barrier for as many bytes
    as `arriving` lists for it. The result is all of both memories, which start full of `kind`.
    """

    name: str
    code: str
    arriving: tuple[int, ...] = (0,) * BLOCKS
    kind: str = "b32:whole"
    tensor: Tensor = Tensor("u4", (4,), (4,))

    def run(self, launch):
        tiles, memory = (
            operand(self.kind, position, size).view(np.uint8)[:size].copy()
            for position, size in enumerate((BLOCKS * TILE_BYTES, MEMORY_BYTES))
        )
        arguments = (self.tensor.map(memory), tiles, memory, np.array(self.arriving, np.uint32))
        launch(_kernel(self.code), *arguments, grid=BLOCKS, cluster=BLOCKS)
        return np.stack([tiles, memory])


def _kernel(code):
    offsets = range(0, TILE_BYTES, 16 * THREADS)
    words = "{%w0, %w1, %w2, %w3}"
    fill, drain = (
        "\n".join(step.format(offset, words) for offset in offsets)
        for step in (
            "ld.global.v4.b32 {1}, [%saved+{0}]; st.shared.v4.b32 [%own+{0}], {1};",
            "ld.shared.v4.b32 {1}, [%own+{0}]; st.global.v4.b32 [%saved+{0}], {1};",
        )
    )
    return f""".version 8.4
.target sm_90a
.address_size 64
.visible .entry forms(
  .param .align 64 .b8 map[128], .param .u64 tiles, .param .u64 memory, .param .u64 arriving)
{{
.shared .align 1024 .b8 tile[{TILE_BYTES}];
.shared .align 8 .b64 barrier;
.reg .b64 %map, %saved, %memory, %arriving;
.reg .b32 %thread, %rank, %tile, %own, %barrier, %next, %next_barrier, %w<4>;
.reg .pred %idle, %first, %done;
mov.u32 %thread, %tid.x;
mov.u32 %rank, %cluster_ctarank;
mov.u32 %tile, tile;
mov.u32 %barrier, barrier;
mov.b64 %map, map;
cvta.param.u64 %map, %map;
ld.param.u64 %saved, [tiles];
ld.param.u64 %memory, [memory];
ld.param.u64 %arriving, [arriving];
mad.wide.u32 %arriving, %rank, 4, %arriving;
mad.wide.u32 %saved, %rank, {TILE_BYTES}, %saved;
mad.wide.u32 %saved, %thread, 16, %saved;
mad.lo.u32 %own, %thread, 16, %tile;
add.u32 %w0, %rank, 1;
and.b32 %w0, %w0, {BLOCKS - 1};
mapa.shared::cluster.u32 %next, %tile, %w0;
mapa.shared::cluster.u32 %next_barrier, %barrier, %w0;
setp.ne.u32 %idle, %thread, 0;
setp.eq.u32 %first, %rank, 0;
{fill}
@!%idle mbarrier.init.shared.b64 [%barrier], 1;
fence.proxy.async;
barrier.cluster.arrive;
barrier.cluster.wait;
@%idle bra FINISH;
ld.global.u32 %w0, [%arriving];
mbarrier.arrive.expect_tx.shared.b64 _, [%barrier], %w0;
{{
{code}
}}
cp.async.bulk.commit_group;
cp.async.bulk.wait_group 0;
mov.u32 %w0, 0;
WAIT:
add.u32 %w0, %w0, 1;
setp.gt.u32 %done, %w0, 1000000;
@%done trap;
mbarrier.test_wait.parity.acquire.cluster.shared.b64 %done, [%barrier], 0;
@!%done bra WAIT;
FINISH:
barrier.cluster.arrive;
barrier.cluster.wait;
{drain}
ret;
}}
"""
