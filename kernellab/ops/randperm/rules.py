"""Which permutations can be asked for, and the shape of the network that computes one.

A seed's permutation depends on everything here but `result`, so none of that may change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernellab.backends.dtypes import DType
from kernellab.backends.layout import Layout, dense

Options = tuple[int, DType | None]
"""n, and the dtype if the caller stated one."""

# Feistel networks mix tiny domains slowly, so up to this n the result is the ranks of random keys.
MAX_RANKED = 256
# The network's two digits must each fit in 31 bits.
_MAX_N = 1 << 61
_MIN_ROUND_PAIRS = 6
_SIGNIFICAND_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


class Network(NamedTuple):
    """A Feistel network over the numbers `high << low_bits | low`, with `high < high_count`."""

    low_bits: int
    high_count: int
    round_pairs: int


def network(n: int) -> Network:
    """A near-square domain that exceeds n by less than one row.

    Two numbers stay in step through a pair of rounds with a chance of about 2**-low_bits, so the
    smaller the digits, the more rounds.
    """
    low_bits = (n - 1).bit_length() // 2
    return Network(low_bits, -(-n >> low_bits), max(-(-64 // low_bits), _MIN_ROUND_PAIRS))


def result(_inputs: Sequence[Layout], options: Options, out: Layout | None) -> Layout:
    n, dtype = options
    if dtype is None:
        dtype = np.dtype(np.int64) if out is None else out.dtype
    if n < 0:
        raise ValueError(f"n must not be negative, but is {n}")
    if dtype.kind == "b":
        raise TypeError("randperm needs an integer or floating dtype, not bool")
    if n > (most := _largest_n(dtype)):
        raise ValueError(f"n is {n}, but a permutation in {dtype} can have at most {most} elements")
    return dense((n,), dtype)


def _largest_n(dtype: DType) -> int:
    """One more than the end of the unbroken run of whole numbers that `dtype` holds."""
    bits = _SIGNIFICAND_BITS.get(dtype.name)
    return min((1 << bits if bits else int(np.iinfo(dtype).max)) + 1, _MAX_N)
