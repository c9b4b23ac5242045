"""Describes a resize to prepare.cpp, whose tables resize.cpp then follows on every call."""

import ctypes
import struct
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kernellab.backends.base import Backend, Stream
from kernellab.backends.cpu.targets import TARGET_MACRO, canonical_target
from kernellab.backends.dtypes import DType
from kernellab.backends.kernel import Kernel, prepare_launch
from kernellab.backends.launch import MAX_CPU_THREADS, OPEN, Launch
from kernellab.backends.layout import (
    HostArray,
    Layout,
    channels_last_order,
    dense,
    is_channels_last,
)
from kernellab.ops.cat.planning import plan as plan_join
from kernellab.ops.dispatch import Config, Plan, settings
from kernellab.ops.interpolate.rules import FILTERS, Axis, Options

_PREPARE = Kernel("prepare.cpp", "prepare")
_RESIZE = Kernel("resize.cpp", "resize")

_CHOICES = {"threads": range(1, MAX_CPU_THREADS + 1), "tile_bytes": range(64, (1 << 20) + 1)}
_SMALL_PLANE = 256
_LINE_BYTES = 64

# As plan.hpp declares it. Packing it by field name would double the cost of a new image size.
_PROBLEM = struct.Struct("=5q" + 3 * "3q" + 3 * "3qd5q")
_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Arithmetic(IntEnum):
    SELECT = 0
    FIXED_POINT = 1
    FLOAT = 2
    DOUBLE = 3


def plan(
    backend: Backend, out: Layout, inputs: Sequence[Layout], options: Options, config: Config
) -> Plan:
    (source,) = inputs
    channels_last = is_channels_last(source) or _pools_small_planes(out, source)
    if not _has_dense_rows(out, channels_last):
        order = channels_last_order(len(out.shape)) if channels_last else None
        whole = dense(out.shape, out.dtype, order)
        return _then_copy(backend, whole, plan(backend, whole, inputs, options, config))
    if _crosses_lines(out, source):
        packed = dense(source.shape, source.dtype)
        return _after_copy(backend, source, packed, plan(backend, out, [packed], options, config))
    numbers = {str(name).lower(): value for name, value in config.items()}
    target = canonical_target(numbers.pop("target")) if "target" in numbers else None
    chosen = settings(numbers, _CHOICES)
    axes = options.resolve(source.shape)
    arithmetic = _arithmetic(source.dtype, axes)
    prepare, resize = _launches(backend, arithmetic, source.dtype, target, chosen.get("threads"))
    problem = _PROBLEM.pack(
        arithmetic,
        source.dtype.itemsize,
        chosen.get("tile_bytes", 0),
        *source.extent,
        *_dimensions(out, source, axes, channels_last),
    )
    handle = np.zeros(3, np.uint64)
    # Straight to the program, since a lab should list only the launches that every call makes.
    prepare.program.run(prepare, prepare.program.pack(backend.address(handle), problem), (), 0)
    address, release, held_bytes = handle.tolist()

    def run(stream: Stream, out: HostArray, source: HostArray) -> None:
        resize(stream, out, source, address)

    if address:  # A back end that only compiles has built nothing.
        # Not at exit, when a daemon thread may still be inside the kernel.
        weakref.finalize(run, _Release(release), address).atexit = False
    return Plan(run, held_bytes)


def _pools_small_planes(out: Layout, source: Layout) -> bool:
    """If each plane gives one number, a row is better made of channels."""
    planes = out.shape[0] * out.shape[1]
    return len(out.shape) > 3 and out.size == planes and source.size <= _SMALL_PLANE * planes


def _crosses_lines(out: Layout, source: Layout) -> bool:
    """Whether a 1-D resize would fetch a cache line per tap, as on a transposed N, L, C array."""
    if len(source.shape) != 3 or source.shape[1] < _LINE_BYTES // source.dtype.itemsize:
        return False
    is_mostly_read = 2 * out.size >= source.size
    return is_mostly_read and source.strides[1] == 1 and source.strides[2] >= source.shape[1]


def _has_dense_rows(out: Layout, channels_last: bool) -> bool:
    channels = out.shape[1] if channels_last else 1
    return (out.shape[-1] == 1 or out.strides[-1] == channels) and (
        not channels_last or out.strides[1] == 1
    )


def _then_copy(backend: Backend, whole: Layout, inner: Plan) -> Plan:
    def run(stream: Stream, out: HostArray, source: HostArray) -> None:
        result = backend.empty(whole)
        inner.run(stream, result, source)
        out[...] = result

    return Plan(run, inner.held_bytes)


def _after_copy(backend: Backend, source: Layout, packed: Layout, inner: Plan) -> Plan:
    copy = plan_join(backend, packed, [source], 0, {})

    def run(stream: Stream, out: HostArray, array: HostArray) -> None:
        copy.run(stream, temporary := backend.empty(packed), array)
        inner.run(stream, out, temporary)

    return Plan(run, inner.held_bytes)


def _arithmetic(dtype: DType, axes: Sequence[Axis]) -> _Arithmetic:
    if all(axis.only_selects for axis in axes):
        return _Arithmetic.SELECT
    if dtype.itemsize == 1:
        return _Arithmetic.FIXED_POINT
    has_long_sums = any(axis.has_long_sums for axis in axes)
    return _Arithmetic.DOUBLE if dtype.itemsize == 8 or has_long_sums else _Arithmetic.FLOAT


@lru_cache(64)
def _launches(
    backend: Backend, arithmetic: _Arithmetic, dtype: DType, target: str | None, threads: int | None
) -> tuple[Launch, Launch]:
    common = {} if target is None else {TARGET_MACRO: target}
    selects = arithmetic == _Arithmetic.SELECT
    defines = {
        "ELEMENT": np.dtype(f"u{dtype.itemsize}") if selects else dtype,
        "SUM": np.float64 if arithmetic == _Arithmetic.DOUBLE else np.float32,
        "SELECTS": selects,
        "FIXED_POINT": arithmetic == _Arithmetic.FIXED_POINT,
    }
    prepare = partial(prepare_launch, _PREPARE, backend, (OPEN, OPEN), defines=common)
    # A first call waits for two compilations, so they run side by side.
    with ThreadPoolExecutor(1) as helper:
        with suppress(RuntimeError):  # No thread starts once the main one has ended.
            helper.submit(prepare)
        resize = prepare_launch(
            _RESIZE, backend, (OPEN, OPEN, OPEN), threads=threads, defines=common | defines
        )
    return prepare(), resize


def _dimensions(
    out: Layout, source: Layout, axes: Sequence[Axis], channels_last: bool
) -> list[Any]:
    """Problem's batch, planes, channels, depth, height and width, field by field."""
    # An axis of one element may have any stride, even one that overflows when multiplied.
    steps = [stride if n > 1 else 0 for n, stride in zip(source.shape, source.strides, strict=True)]
    batch, channels, *spatial = zip(source.shape, steps, out.strides, strict=True)
    single = (1, 0, 0)
    if len(axes) == 1:
        # Lines have no rows, so their channels, or a longer batch, stand in as an unchanged height.
        batch, rows = (channels, batch) if channels[0] < min(batch[0], 4) else (batch, channels)
        channels, spatial = single, [rows, *spatial]
        axes = (Axis("nearest", rows[0], rows[0]), *axes)
    if len(axes) == 2:
        spatial, axes = [single, *spatial], (Axis("nearest", 1, 1), *axes)
    fields: list[Any] = [*batch, *((*single, *channels) if channels_last else (*channels, *single))]
    for axis, (_, *strides) in zip(axes, spatial, strict=True):
        fields += (FILTERS.index(axis.filter), axis.input_length, axis.output_length)
        fields += (axis.scale or 0, axis.align_corners, axis.antialias, axis.backward, *strides)
    return fields
