"""The permutations look uniformly random, and the same tests reject a network cut short.

They run on the reference, many seeds at once; test_randperm.py ties every back end to it. Seeds are
consecutive, which is the hardest case. Each statistic is a z-score: standard normal if all is well.
"""

import math

import numpy as np
import pytest

from kernellab.ops.randperm.reference import ranked, walked
from kernellab.ops.randperm.rules import MAX_RANKED, network

MOST_Z = 4.5
BINS = 16
# The first network, exact squares, powers of two and their neighbours, a prime, and a large one.
SIZES = (257, 289, 511, 512, 1024, 1025, 10_000, 65_536, 100_003)


def permutations(n, count, round_pairs=None, indices=None):
    seeds = np.arange(count, dtype=np.uint64)
    if n <= MAX_RANKED:
        return ranked(n, seeds)
    shape = network(n)
    return walked(n, seeds, shape._replace(round_pairs=round_pairs or shape.round_pairs), indices)


def chi_squared(counts, expected, freedom):
    """As a z-score, by Wilson and Hilferty's cube root."""
    ratio, variance = ((counts - expected) ** 2 / expected).sum() / freedom, 2 / (9 * freedom)
    return (ratio ** (1 / 3) - 1 + variance) / math.sqrt(variance)


def uniformity(values, cells):
    return chi_squared(np.bincount(values.ravel(), minlength=cells), values.size / cells, cells - 1)


def independence(first, second):
    """Of two arrays of bin numbers."""
    counts = np.bincount((first * BINS + second).ravel(), minlength=BINS**2).reshape(BINS, BINS)
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return chi_squared(counts, expected, (BINS - 1) ** 2)


def cycle_counts(rows):
    """Each element finds the least of its cycle by pointer doubling."""
    own = np.arange(rows.shape[1])
    least = np.broadcast_to(own, rows.shape)
    for _ in range(rows.shape[1].bit_length()):
        least = np.minimum(least, np.take_along_axis(least, rows, 1))
        rows = np.take_along_axis(rows, rows, 1)
    return (least == own).sum(1)


def steps_between(rows, lag):
    """(p[i + lag] - p[i]) mod n takes each non-zero value equally often."""
    n = rows.shape[1]
    return uniformity((rows[:, lag:] - rows[:, :-lag]) % n - 1, n - 1)


def patterns(rows):
    count, n = rows.shape
    positions = np.broadcast_to(np.arange(n), rows.shape)
    coarse, fine, side = rows * BINS // n, rows % BINS, 1 << (n - 1).bit_length() // 2
    rises = (rows[:, 1:] > rows[:, :-1]).sum(1)
    return {
        "positions, high bits": independence(positions * BINS // n, coarse),
        "positions, low bits": independence(positions % BINS, fine),
        "fixed points": ((rows == positions).sum() - count) / math.sqrt(count),
        "neighbours": steps_between(rows, 1),
        "neighbours a row apart": steps_between(rows, side),
        "rises": (rises - (n - 1) / 2).sum() / math.sqrt(count * (n + 1) / 12),
        "adjacent seeds, high bits": independence(coarse[:-1], coarse[1:]),
        "adjacent seeds, low bits": independence(fine[:-1], fine[1:]),
    }


def failures(n, round_pairs=None):
    scores = patterns(permutations(n, 1_000_000 // n, round_pairs))
    return {name: z for name, z in scores.items() if not abs(z) < MOST_Z}


@pytest.mark.parametrize("n", [2, 3, 4, 5, 6])
def test_every_order_of_a_tiny_n_is_equally_likely(n):
    codes = permutations(n, 60_000) @ n ** np.arange(n)
    orders, numbers = np.unique(codes, return_inverse=True)
    assert len(orders) == math.factorial(n)
    assert abs(uniformity(numbers, len(orders))) < MOST_Z


@pytest.mark.parametrize("n", [16, 255, 256, 257, 272, 289, 512, 1024])
def test_parity_and_cycles(n):
    count = 600
    cycles = cycle_counts(permutations(n, count))
    assert abs((cycles % 2).sum() - count / 2) < MOST_Z * math.sqrt(count / 4)
    chances = 1 / np.arange(1, n + 1)
    spread = math.sqrt((chances * (1 - chances)).sum() / count)
    assert abs(cycles.mean() - chances.sum()) < MOST_Z * spread


@pytest.mark.parametrize("n", [64, 256, *SIZES])
def test_positions_neighbours_and_adjacent_seeds_show_no_pattern(n):
    assert not failures(n)


@pytest.mark.parametrize("n", [257, 1024])
def test_each_end_takes_every_value_equally_often(n):
    for values in permutations(n, 50_000, indices=np.array([0, n - 1])).T:
        assert abs(uniformity(values, n)) < MOST_Z


@pytest.mark.parametrize("n", [10**8, 2**32, 2**40 + 1])
def test_the_start_of_a_huge_permutation_shows_no_pattern(n):
    rows = permutations(n, 400, indices=np.arange(1000))
    for bins in (rows * BINS // n, rows % BINS):
        assert abs(independence(bins[:, :-1], bins[:, 1:])) < MOST_Z
        assert abs(independence(bins[:-1], bins[1:])) < MOST_Z


def test_one_seed_gives_unrelated_permutations_of_nearby_sizes():
    first, second = permutations(1000, 200), permutations(1001, 200)[:, :1000]
    assert abs(independence(first % BINS, second % BINS)) < MOST_Z


@pytest.mark.parametrize(("n", "round_pairs"), [(257, 2), (1024, 2), (65_536, 2)])
def test_the_same_tests_reject_too_few_rounds(n, round_pairs):
    assert failures(n, round_pairs)
