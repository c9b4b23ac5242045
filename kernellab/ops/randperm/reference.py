"""`randperm` in NumPy. It defines each seed's permutation; permutation.h follows it bit for bit."""

import numpy as np

from kernellab.backends.layout import HostArray
from kernellab.ops.randperm.rules import MAX_RANKED, Network, Options, network

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def reference(options: Options, out: HostArray, seed: int) -> None:
    n, seeds = options[0], np.array([seed], np.uint64)
    out[...] = (ranked(n, seeds) if n <= MAX_RANKED else walked(n, seeds, network(n)))[0]


def ranked(n: int, seeds: HostArray) -> HostArray:
    """For each seed, the rank of each of n keys. No two of a seed's keys are equal."""
    return _keys(n, seeds, n).argsort().argsort()


def walked(n: int, seeds: HostArray, shape: Network, indices: HostArray | None = None) -> HostArray:
    """For each seed, where the network sends `indices`, or every number below n.

    A number that lands at n or above goes through again, until it is back in range.
    """
    indices = np.arange(n) if indices is None else indices
    keys = _keys(n, seeds, 2 * shape.round_pairs).T
    values = _encrypt(indices.astype(np.uint64)[None], keys[..., None], shape)
    while (outside := np.nonzero(values >= n))[0].size:
        values[outside] = _encrypt(values[outside], keys[:, outside[0]], shape)
    return values.astype(np.int64)


def _keys(n: int, seeds: HostArray, count: int) -> HostArray:
    """SplitMix64's stream, from a state that depends on both the seed and n."""
    states = _mix(_mix(seeds + _GOLDEN) + np.uint64(n))
    return _mix(states[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN)


def _mix(bits: HostArray) -> HostArray:
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    mixed: HostArray = bits ^ bits >> 31
    return mixed


def _encrypt(values: HostArray, keys: HostArray, shape: Network) -> HostArray:
    low_count = 1 << shape.low_bits
    high, low = values >> shape.low_bits, values & (low_count - 1)
    for first, second in zip(keys[::2], keys[1::2], strict=True):
        high = (high + (_hash(low, first) * shape.high_count >> 32)) % shape.high_count
        low = (low + (_hash(high, second) * low_count >> 32)) & (low_count - 1)
    return high << shape.low_bits | low


def _hash(digit: HostArray, key: HostArray) -> HostArray:
    bits = digit.astype(np.uint32) * (key >> 32).astype(np.uint32) + key.astype(np.uint32)
    return ((bits ^ bits >> 16) * np.uint32(0x9E3779B1)).astype(np.uint64)
