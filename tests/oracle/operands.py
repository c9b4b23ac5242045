"""Seeded operands, from integer arithmetic alone, so that no library's version can change them.

A kind is a PTX type, such as "f32" or "e4m3x2", or "small" for shift counts and bit positions.
After a colon, "matrix" or "whole" asks for the values that suit a tensor core's sums.
"""

import re
import zlib
from functools import cache

import numpy as np

U64 = np.uint64
# Exponent and fraction bits. tf32 gets all 23, since the hardware must ignore the last 13.
FLOATS = dict(
    f64=(11, 52), f32=(8, 23), tf32=(8, 23), f16=(5, 10), bf16=(8, 7), e4m3=(4, 3), e5m2=(5, 2)
)
BLOCK = 128


def split(kind):
    """The element type of a kind, how many of them a register packs, and the distribution."""
    element, count, distribution = re.fullmatch(r"(\w+?)(?:x(\d+))?(?::(\w+))?", kind).groups()
    return element, int(count or 1), distribution


def element_bits(element):
    if element in FLOATS:
        return 1 + sum(FLOATS[element])
    return 32 if element in ("pred", "small") else int(element[1:])


def register_bits(kind):
    element, count, _ = split(kind)
    return max(16, element_bits(element) * count)


def random_bits(label, count):
    """SplitMix64, seeded by a label."""
    x = (np.arange(1, count + 1, dtype=U64) + U64(zlib.crc32(label.encode()) << 32)) * U64(
        0x9E3779B97F4A7C15
    )
    x = (x ^ x >> U64(30)) * U64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> U64(27)) * U64(0x94D049BB133111EB)
    return x ^ x >> U64(31)


def below(label, count, limit):
    return (random_bits(label, count) % U64(limit)).astype(np.int64)


@cache
def operand(kind, position, count):
    """The bits that each of `count` threads gets as its input number `position`."""
    element, packed, distribution = split(kind)
    bits = element_bits(element)
    result = np.zeros(count, U64)
    for part in range(packed):
        label = f"{kind} {position} {part}"
        if distribution:
            values = matrix_values(element, distribution, label, count)
        else:
            values = scalar_values(element, label, position, count)
            values = np.roll(values, 37 * part)
        result |= (values & U64(2**bits - 1)) << U64(bits * part)
    return result.astype(f"u{register_bits(kind) // 8}")


def scalar_values(element, label, position, count):
    """Random values, but for every other thread, where the first two operands pair all edges."""
    if element == "pred":
        return random_bits(label, count) >> U64(63)
    if element in FLOATS:
        values, edges = random_floats(element, label, count), float_edges(*FLOATS[element])
    elif element == "small":
        values = below(label, count, 72).astype(U64)
        edges = [0, 1, 2, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2**31, 2**32 - 1]
    else:
        bits = element_bits(element)
        values = near_ties(label, random_bits(label, count), bits) & U64(2**bits - 1)
        values >>= (below(label + "shift", count, bits) * below(label + "?", count, 2)).astype(U64)
        values = np.where(below(label + "sign", count, 4) == 0, -values, values)
        top = 2 ** (bits - 1)
        edges = [0, 1, 2, 3, -1, -2, top, top - 1, top + 1, 127, 128, -128, -129, 255, 256]
        edges = [edge % 2**64 for edge in (*edges, 32767, 32768, 65535, 65520, 2**24 + 1, 2**31)]
    index = np.arange(count // 2)
    choice = {0: index, 1: index // len(edges)}.get(position, below(label, count // 2, 1 << 20))
    values[::2] = np.array(edges, U64)[choice % len(edges)]
    return values


def near_ties(label, values, bits):
    """Clears the low bits of half of the values, and moves some of those by one."""
    count = len(values)
    cleared = (below(label + "cut", count, bits) * below(label + "tie", count, 2)).astype(U64)
    nudge = np.array([0, 0, 1, -1])[below(label + "nudge", count, 4)].astype(U64)
    return (values >> cleared << cleared) + nudge


def float_edges(exponent_bits, fraction_bits):
    unit, sign = 1 << fraction_bits, 1 << (exponent_bits + fraction_bits)
    one, infinity = (sign >> 1) - unit, sign - unit
    both_signs = [0, 1, unit - 1, unit, one, one - unit, infinity - 1, infinity]
    positive = [one - 1, one + 1, one + unit + unit // 4, infinity + 1]
    nans = [infinity + unit // 2 + 1, 2 * sign - 1]
    return [*both_signs, *(sign + edge for edge in both_signs), *positive, *nans]


def assemble(element, label, exponent, fraction):
    """Floats of a random sign. An exponent past the finite range stops at its end."""
    exponent_bits, fraction_bits = FLOATS[element]
    field = np.clip(exponent + 2 ** (exponent_bits - 1) - 1, 0, 2**exponent_bits - 2).astype(U64)
    sign = random_bits(label + "sign", len(field)) >> U64(63) << U64(exponent_bits)
    return (sign | field) << U64(fraction_bits) | fraction & U64(2**fraction_bits - 1)


def random_floats(element, label, count):
    """Most are near 1, or near where some narrower type overflows or underflows."""
    exponent_bits, fraction_bits = FLOATS[element]
    bias = 2 ** (exponent_bits - 1) - 1
    centres = [0, 0, 0, 0, 1, 4, 8, 15, 23, 31, 63, 127, -7, -15, -24, -64, -127, -149, bias, -bias]
    centres = np.array([centre for centre in centres if abs(centre) <= bias])
    exponent = centres[below(label + "centre", count, len(centres))]
    exponent += below(label + "exponent", count, 5) - 2
    anywhere = below(label + "anywhere", count, 2 * bias + 1) - bias
    exponent = np.where(below(label + "?", count, 8) == 0, anywhere, exponent)
    fraction = near_ties(label, random_bits(label, count), fraction_bits)
    return assemble(element, label, exponent, fraction)


def matrix_values(element, distribution, label, count):
    """Each block has its own range: ordinary, wide, tiny, huge, or with infinities and NaNs."""
    bits = random_bits(label, count)
    if element not in FLOATS:
        return bits
    exponent_bits, fraction_bits = FLOATS[element]
    bias = 2 ** (exponent_bits - 1) - 1
    if distribution == "whole":
        fraction = bits >> U64(62) << U64(fraction_bits - 2)
        return assemble(element, label, below(label + "exponent", count, 2) + 2, fraction)
    # An f32 is an accumulator, so its range is that of a product.
    half = bias if element in ("f32", "f16", "e4m3", "e5m2") else bias // 2 + 3
    block = np.arange(count) // BLOCK % 8
    centre = np.array([0, 0, 0, 0, -half, -half // 2, half - 5, 0])[block]
    spread = np.array([0, 2, 7, 12, 3, 4, 3, 3])[block]
    exponent = centre + below(label + "exponent", count, 1 << 20) % (2 * spread + 1) - spread
    values = assemble(element, label, exponent, bits)
    sign = U64(1 << (exponent_bits + fraction_bits))
    is_zero = (block >= 3) & (block <= 5) & (below(label + "zero", count, 3) == 0)
    values = np.where(is_zero, values & sign, values)
    edges = np.array(float_edges(exponent_bits, fraction_bits), U64)
    is_edge = (block == 7) & (below(label + "?", count, 16) == 0)
    return np.where(is_edge, edges[below(label + "edge", count, len(edges))], values)
