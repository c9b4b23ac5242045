"""Which permutations each variant takes on, and the shape of the Feistel network."""

import math

ROUNDS = 12


def up_to(max_n):
    """An `applies` test that lets a slow variant sit out the workloads above `max_n`."""
    return lambda n, seed, dtype: n <= max_n


def half_bits(n):
    """Half the bits of the Feistel network's domain. Fewer than four mix too slowly."""
    return max(math.ceil((n - 1).bit_length() / 2), 4)


def launch_on_square(kernel, out, n, seed, block):
    """Launch a network whose domain is the least square that holds n, and at least 16 by 16."""
    side = max(math.isqrt(n - 1) + 1, 16)
    defines = {"ELEMENT": out.dtype, "ROUNDS": ROUNDS}
    kernel.launch(out, n, seed, side, grid=math.ceil(n / block), block=block, defines=defines)
