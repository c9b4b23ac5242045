"""The ladder on the CPU. Its first two steps are before and after PyTorch's change."""

from resizing.launches import THREADS, add_cpu_shipped

import kernellab as kl

from .launches import TAPS, axis_tables, has_formula, has_tables, volume

PER_PIXEL = kl.Kernel("cpu/per_pixel.cpp", "gather")
PER_PIXEL_SCATTER = kl.Kernel("cpu/per_pixel.cpp", "scatter")
TABLES = kl.Kernel("cpu/tables.cpp", "resize")
CACHED_ROWS = kl.Kernel("cpu/cached_rows.cpp", "resize")
VECTORS = kl.Kernel("cpu/vectors.cpp", "resize")
CHANNELS_LAST = kl.Kernel("cpu/channels_last.cpp", "resize")

BANDS = {"band": [8, 64], **THREADS}


def is_float32(source, resize):
    return source.dtype.name == "float32" and has_tables(source, resize)


def is_simple(source, resize):
    return is_float32(source, resize) and has_formula(source, resize)


def is_planar(source, resize):
    return is_float32(source, resize) and resize.layout != "cl"


def is_interleaved(source, resize):
    return is_float32(source, resize) and resize.layout == "cl"


def launch_in_bands(kernel, out, source, resize, *, band=64, threads=None):
    arguments = (out, source, volume(out), volume(source), *axis_tables(resize), band)
    kernel.launch(*arguments, threads=threads)


def add_cpu_variants(lab):
    @lab.variant(backend="cpu", configs=THREADS, default={}, applies=is_simple)
    def cpu_per_pixel(out, source, resize, *, threads=None):
        kernel = PER_PIXEL_SCATTER if resize.backward else PER_PIXEL
        kernel.launch(out, source, volume(out), volume(source), TAPS[resize.mode], threads=threads)

    @lab.variant(backend="cpu", configs=BANDS, default={}, applies=is_float32)
    def cpu_tables(out, source, resize, **config):
        launch_in_bands(TABLES, out, source, resize, **config)

    @lab.variant(backend="cpu", configs=BANDS, default={}, applies=is_planar)
    def cpu_cached_rows(out, source, resize, **config):
        launch_in_bands(CACHED_ROWS, out, source, resize, **config)

    @lab.variant(backend="cpu", configs=BANDS, default={}, applies=is_planar)
    def cpu_vectors(out, source, resize, **config):
        launch_in_bands(VECTORS, out, source, resize, **config)

    @lab.variant(backend="cpu", configs=BANDS, default={}, applies=is_interleaved)
    def cpu_channels_last(out, source, resize, **config):
        launch_in_bands(CHANNELS_LAST, out, source, resize, **config)

    @lab.variant(backend="cpu", configs=THREADS, default={}, applies=is_float32)
    def cpu_baseline_build(out, source, resize, **config):
        """The shipped source built for its family's oldest CPU: what a dispatch slip costs."""
        resize(source, out=out, config={**config, "target": "baseline"})

    add_cpu_shipped(lab)
