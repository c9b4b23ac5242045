"""What a matrix product takes and gives, how it is checked, and who else computes it."""

import numpy as np

import kernellab as kl

# A prime below the smallest tile's side, so that every tile, warp and lane has elements checked.
SAMPLE_STEP = 61


def inputs(rng, m, n, k):
    return kl.random_array(rng, (m, k), "bfloat16"), kl.random_array(rng, (k, n), "bfloat16")


def reference(a, b):
    return a @ b


def outputs(a, b):
    return np.empty((a.shape[0], b.shape[1]), a.dtype)


def flops(c, a, b):
    return 2 * c.size * a.shape[1]


def slices(rng, a, b):
    """Two lattices of a large product: one through its last element, and one placed at random."""
    sides = a.shape[0], b.shape[1]
    for through in (np.subtract(sides, 1), rng.integers(sides)):
        rows, columns = (slice(int(at) % SAMPLE_STEP, None, SAMPLE_STEP) for at in through)
        yield (a[rows], b[:, columns]), (rows, columns)


def torch_matmul(a, b):
    return lambda: a @ b


PEERS = {"torch": torch_matmul}
