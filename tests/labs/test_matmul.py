"""The matmul lab: its last step takes any sizes, and the emulator finds bugs planted in it."""

import re
import shutil
from pathlib import Path

import pytest

import kernellab as kl

LAB = Path(__file__).parents[2] / "labs/matmul"
# One tile, and enough along k to go twice round the ring.
SIZES = dict(m=128, n=128, k=384)


def outcome_of(lab, variant, sizes=SIZES, backend="emulator"):
    options = dict(parameters=sizes, default_configs=True, check=False, show=False)
    return kl.verify(lab, variant=variant, backend=backend, **options).checks[0].outcome


@pytest.mark.parametrize("backend", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("m", "n", "k", "kernels"),
    [
        (3, 8, 16, ["tma_store"]),
        (3, 9, 5, ["copy_rows", "tma_store"]),
        (3, 8, 0, ["coalesced"]),
        (0, 8, 8, []),
    ],
)
def test_the_last_step_says_what_it_launched(m, n, k, kernels, backend):
    outcome = outcome_of("matmul", "any_size", dict(m=m, n=n, k=k), backend)
    assert outcome.status == "ok", outcome.message
    assert sorted(launched.kernel for launched in outcome.launches) == kernels


BUGS = {
    "too many bytes expected": (
        *("wgmma_tma", "wgmma.cuh"),
        *("sizeof(Stage));", "sizeof(Stage) + 16);"),
        "bytes",
    ),
    "too few bytes expected": (
        *("wgmma_tma", "wgmma.cuh"),
        *("sizeof(Stage));", "sizeof(a));"),
        "bytes",
    ),
    "the phase never flips": (
        *("wgmma_tma", "wgmma_tma.cu"),
        *("wait(turn / STAGES)", "wait(0)"),
        "phase",
    ),
    "the producer's phase is ahead": (
        *("producer_consumer", "ring.cuh"),
        *("wait(turn / STAGES - 1)", "wait(turn / STAGES)"),
        "phase",
    ),
    "a stage is refilled before the barrier": (
        *("wgmma_tma", "wgmma_tma.cu"),
        *("__syncthreads();  // Or the stage", "//"),
        "tiles",
    ),
    "a stage is released while its product runs": (
        *("producer_consumer", "ring.cuh"),
        *("sums.wait<1>();", "sums.wait<2>();"),
        "tiles",
    ),
    "the sums are read before their wait": (
        *("producer_consumer", "ring.cuh"),
        *("sums.wait<0>();\n    release(empty[(turn - 1) % STAGES]);", ""),
        "wgmma",
    ),
    "a copy is read before its wait": (
        *("cp_async", "cp_async.cu"),
        *('"n"(STAGES - 2)', '"n"(STAGES - 1)'),
        "tiles",
    ),
    "a box is sent without a fence": (
        *("tma_store", "outbox.cuh"),
        *('asm volatile("fence.proxy.async.shared::cta;" ::: "memory");', ""),
        "fence",
    ),
    "a box is reused while it is sent": (
        *("tma_store", "outbox.cuh"),
        *("wait_for_stores<kBoxes - 1>", "wait_for_stores<kBoxes>"),
        "tiles",
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found_by_line(bug, tmp_path):
    variant, file, right, wrong, words = BUGS[bug]
    path = shutil.copytree(LAB, tmp_path / "matmul") / "cuda" / file
    assert path.read_text().count(right) == 1
    path.write_text(path.read_text().replace(right, wrong))
    outcome = outcome_of(tmp_path / "matmul", variant)
    print("\nFOUND", bug, outcome.status, outcome.finding, outcome.message)
    assert outcome.status.failed
    assert re.search(words, outcome.message), outcome.message
