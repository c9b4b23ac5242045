"""What a join takes and gives, how it is checked, and who else computes it.

A workload is a list of joins, so that it can stand for a whole network. Each join is a list of
arrays, and has an output of its own.
"""

import importlib
import itertools
import math

import numpy as np

import kernellab as kl

MAX_CHECKED_ELEMENTS = 1 << 18


def axis_order(layout, ndim):
    """The axes from slowest to fastest in memory: "cl" is channels last, "cf" channels first."""
    return (0, *range(2, ndim), 1) if layout == "cl" else tuple(range(ndim))


def arranged(flat, shape, layout):
    order = axis_order(layout, len(shape))
    return flat.reshape([shape[axis] for axis in order]).transpose(*np.argsort(order).tolist())


def inputs(rng, joins, dim, dtype, layout, skip=0):
    """Random arrays that start `skip` elements into a buffer. With "cl+cf", layouts alternate."""

    def draw(shape, layout):
        return arranged(kl.random_array(rng, skip + math.prod(shape), dtype)[skip:], shape, layout)

    layouts = layout.split("+")
    return [list(map(draw, shapes, itertools.cycle(layouts))) for shapes in joins], dim, layout


def reference(joins, dim, layout):
    return tuple(np.concatenate(arrays, dim) for arrays in joins)


def outputs(joins, dim, layout):
    def empty(arrays):
        shape = list(arrays[0].shape)
        shape[dim] = sum(x.shape[dim] for x in arrays)
        return arranged(np.empty(math.prod(shape), arrays[0].dtype), shape, layout)

    return tuple(map(empty, joins))


def slices(rng, joins, dim, layout):
    """The first, the last and a random stretch of each join's longest other axis."""
    for position in (0, rng.random(), 1):
        cuts = []
        for arrays in joins:
            length, axis = max((n, axis) for axis, n in enumerate(arrays[0].shape) if axis != dim)
            count = min(
                max(MAX_CHECKED_ELEMENTS * length // sum(x.size for x in arrays), 1), length
            )
            start = int(position * (length - count))
            cuts.append((slice(None),) * axis + (slice(start, start + count),))
        parts = [[x[cut] for x in arrays] for arrays, cut in zip(joins, cuts, strict=True)]
        yield (parts, dim, layout), cuts


def peer(module, function):
    def prepare(joins, dim, layout):
        join = getattr(importlib.import_module(module), function)
        return lambda: tuple([join(arrays, dim) for arrays in joins])

    return prepare


PEERS = {
    "torch": peer("torch", "cat"),
    "cupy": peer("cupy", "concatenate"),
    "numpy": peer("numpy", "concatenate"),
}
