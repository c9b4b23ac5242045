"""Which permutations each variant takes on, and the shape of the Feistel network."""

import math

ROUNDS = 12


def up_to(max_n):
    """An `applies` test that lets a slow variant sit out the workloads above `max_n`."""
    return lambda n, seed, dtype: n <= max_n


def half_bits(n):
    """Half the bits of the Feistel network's domain. Fewer than four mix too slowly."""
    return max(math.ceil((n - 1).bit_length() / 2), 4)
