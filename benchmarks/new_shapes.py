"""100,000 calls, each on a shape not seen before, must hold host and device memory flat.

python benchmarks/new_shapes.py [RESULT.json]

It uses the GPU if PyTorch has one, and else the CPU.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from recording import record

import kernellab as kl
from kernellab.backends.registry import get_backend

CALLS, SAMPLES = 100_000, 10
MOST_GROWTH_MIB = 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def memory_in_use():
    """The device's figure includes other processes, so run this alone."""
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    host = {"host_mib": resident_pages * os.sysconf("SC_PAGE_SIZE") >> 20}
    if DEVICE == "cpu":
        return host
    free, total = torch.cuda.mem_get_info()
    return host | {
        "device_mib": (total - free) >> 20,
        "pool_mib": get_backend("cuda").pool.held_bytes >> 20,
    }


def measure():
    # In random order, so that every kernel and size of block turns up early.
    sides = np.random.default_rng(0).permutation(np.argwhere(np.ones((320, 320))) + 8).tolist()
    pixels = torch.randn(3 * 328 * 328, device=DEVICE)
    calls = [
        lambda x: kl.interpolate(x, 64, mode="bilinear"),
        lambda x: kl.interpolate(x, scale_factor=2),
        lambda x: kl.sum(x, 3),
        lambda x: kl.prod(x, 1),
        lambda x: kl.mean(x),
        lambda x: kl.cat([x, x], 2),
        lambda x: kl.randperm(x.numel(), backend=DEVICE),
    ]
    samples, start = [], time.perf_counter()
    for done, (height, width) in enumerate(sides[:CALLS], 1):
        calls[done % len(calls)](pixels[: 3 * height * width].view(1, 3, height, width))
        if done % (CALLS // SAMPLES) == 0:
            sample = dict(calls=done, elapsed_s=round(time.perf_counter() - start, 1))
            samples.append(sample | memory_in_use())
            print(samples[-1], file=sys.stderr)
    return samples


if __name__ == "__main__":
    samples = measure()
    # From the middle, by when the caches have filled.
    middle, last = samples[SAMPLES // 2 - 1], samples[-1]
    growth = {name: last[name] - middle[name] for name in memory_in_use()}
    record({"second_half_growth": growth, "samples": samples}, *sys.argv[1:])
    raise SystemExit(max(growth.values()) > MOST_GROWTH_MIB)
