"""The ladder on the CPU."""

import kernellab as kl

from .launches import (
    as_rows,
    by_way_of_channels_first,
    has_one_layout,
    is_channels_last,
    per_join,
    strided_arguments,
)

STRIDED_COPY = kl.Kernel("cpu/strided_copy.cpp", "strided_copy")
BLOCK_COPY = kl.Kernel("cpu/block_copy.cpp", "block_copy")
THREADS = sorted({1, kl.get_num_threads()})


def add_cpu_variants(lab):
    @lab.variant(backend="cpu")
    @per_join
    def cpu_strided_copy(out, arrays, dim, layout):
        for x, start, axes in strided_arguments(out, arrays, dim):
            STRIDED_COPY.launch(out, x, start, axes, defines={"ELEMENT": x.dtype})

    @lab.variant(backend="cpu", applies=is_channels_last)
    @per_join
    def cpu_convert_and_join(out, arrays, dim, layout):
        by_way_of_channels_first(cpu_strided_copy, cpu_block_copy, out, arrays, dim)

    @lab.variant(backend="cpu", applies=has_one_layout)
    @per_join
    def cpu_block_copy(out, arrays, dim, layout):
        cpu_threaded(out, [arrays], dim, layout, tile=0, threads=1)

    @lab.variant(
        backend="cpu",
        configs={"tile": [1 << 16, 1 << 19], "threads": THREADS},
        applies=has_one_layout,
    )
    @per_join
    def cpu_threaded(out, arrays, dim, layout, *, tile, threads):
        rows, out_width, parts = as_rows(out, arrays, dim, layout)
        for x, start, width in parts:
            in_bytes = [count * x.itemsize for count in (out_width, start, width)]
            BLOCK_COPY.launch(out, x, rows, *in_bytes, tile, threads=threads)

    @lab.variant(
        backend="cpu", configs={"tile": [1024, 4096, 16384], "threads": THREADS}, default={}
    )
    @per_join
    def cpu_shipped(out, arrays, dim, layout, **config):
        kl.cat(arrays, dim, config=config, out=out)
