"""How many threads a C++ kernel gets when its launch does not say."""

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kernellab.backends.launch import MAX_CPU_THREADS, cpu_geometry

_chosen: int | None = None


def set_num_threads(threads: int | None) -> None:
    """Set the threads that the cpu back end uses, in every Python thread. None resets it."""
    global _chosen
    _chosen = cpu_geometry(threads).threads
    _default.cache_clear()


def get_num_threads() -> int:
    """What `set_num_threads` set; else OMP_NUM_THREADS; else the cores this process may use."""
    return _chosen or _default()


def child_environment() -> dict[str, str]:
    """What makes a new process use the count that `set_num_threads` set."""
    return {"OMP_NUM_THREADS": str(_chosen)} if _chosen else {}


@cache
def _default() -> int:
    # OpenMP takes a list, with a count for each level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if not asked:
        return min(_usable_cores(), MAX_CPU_THREADS)
    if not asked.isdecimal() or not 1 <= int(asked) <= MAX_CPU_THREADS:
        raise ValueError(f"OMP_NUM_THREADS must be from 1 to {MAX_CPU_THREADS}, not {asked!r}")
    return int(asked)


def _usable_cores() -> int:
    """A container may see every core, and be allowed the time of a few."""
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, cpu_quotas(Path("/")))])


def cpu_quotas(root: Path) -> Iterator[float]:
    """In cores, the quotas of this process's control group and of those above it, v1 and v2."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in memberships):
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            # A container may mount only its own group, as the root. "max" and -1 mean no quota.
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((mount / folder / file).read_text() for file in files)
                quota_us, period_us = map(int, text.split())
                if quota_us > 0:
                    yield quota_us / period_us


os.register_at_fork(after_in_child=_default.cache_clear)
