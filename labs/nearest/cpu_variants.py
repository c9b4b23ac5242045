"""The ladder on the CPU."""

from resizing.launches import THREADS, add_cpu_shipped

from .launches import MAX_WIDTH, both_directions, is_plain, kernel_arguments

PER_PIXEL = both_directions("cpu/per_pixel.cpp")
INDEX_TABLES = both_directions("cpu/index_tables.cpp")
WHOLE_ROWS = both_directions("cpu/whole_rows.cpp")


def is_float32(source, resize):
    return is_plain(source, resize) and source.dtype.name == "float32"


def has_short_rows(source, resize):
    return is_float32(source, resize) and resize.size[-1] <= MAX_WIDTH


def add_cpu_variants(lab):
    @lab.variant(backend="cpu", configs=THREADS, default={}, applies=is_float32)
    def cpu_per_pixel(out, source, resize, *, threads=None):
        arguments = kernel_arguments(out, source, resize, tables=False)
        PER_PIXEL[resize.backward].launch(*arguments, threads=threads)

    @lab.variant(backend="cpu", configs=THREADS, default={}, applies=is_float32)
    def cpu_index_tables(out, source, resize, *, threads=None):
        arguments = kernel_arguments(out, source, resize, tables=True)
        INDEX_TABLES[resize.backward].launch(*arguments, threads=threads)

    @lab.variant(backend="cpu", configs=THREADS, default={}, applies=has_short_rows)
    def cpu_whole_rows(out, source, resize, *, threads=None):
        arguments = kernel_arguments(out, source, resize, tables=True)
        WHOLE_ROWS[resize.backward].launch(*arguments, threads=threads)

    add_cpu_shipped(lab)
