"""GPU time of the operators over a copy's, on the labs' listed workloads and on fresh shapes.

python benchmarks/kernel_times.py [RESULT.json] [--seed N]

Each result is checked against PyTorch's. Without --seed, the fresh shapes are new every day.
"""

import argparse
import datetime
import multiprocessing
import os
import re
import statistics
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from recording import record
from workload_sets import OPERATORS, fresh, listed
from workloads import Array, View, Workload

from kernellab.backends.dtypes import as_dtype
from kernellab.backends.layout import dense
from kernellab.backends.nvrtc import CompileOnlyBackend
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.harness.measure.roofline import copies
from kernellab.harness.measure.timers import TimedCall, timer_of
from kernellab.harness.records import LARGE_BYTES

SAMPLES = 7
# A peer this many times slower than we are gets one sample.
FAR_BEHIND = 3
TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2, "uint8": 2e-2}
BUFFER_BYTES = 2 << 30
TIMEOUT_S = 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("result", nargs="?", help="a JSON file to write")
    add("--sets", nargs="+", choices=("listed", "fresh"), default=("listed", "fresh"))
    add("--operators", nargs="+", choices=OPERATORS, default=OPERATORS)
    add("--seed", type=int, default=datetime.date.today().toordinal())
    add("--count", type=int, default=100, help="fresh shapes for each operator")
    add("--match", default="", help="a regular expression that labels must contain")
    add("--no-peer", action="store_true", help="do not time PyTorch")
    add("--compile-only", metavar="ARCH", help="fill the compile cache, as for sm_90, and stop")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="compiling processes")
    return parser.parse_args()


def chosen_workloads(arguments: argparse.Namespace) -> Iterator[tuple[str, Workload]]:
    for name in arguments.sets:
        for operator in arguments.operators:
            drawn = fresh(operator, arguments.seed, arguments.count)
            for workload in listed_workloads() if name == "listed" else drawn:
                if workload.operator == operator and re.search(arguments.match, workload.label):
                    yield name, workload


@cache
def listed_workloads() -> list[Workload]:
    return list(listed())


def compile_all(workloads: Sequence[Workload], architecture: str, jobs: int, **extra: Any) -> None:
    """Plan every workload on memory that is never touched. It must precede any use of CUDA."""

    def compile_share(first: int) -> None:
        backend = CompileOnlyBackend(architecture)
        memory = backend.empty(dense((BUFFER_BYTES,), np.dtype(np.uint8)))
        with activate(Session(backend)):
            # Neighbours tend to share a build, so each process takes an unbroken stretch.
            count = len(workloads)
            for workload in workloads[first * count // jobs : (first + 1) * count // jobs]:
                workload.ours(*[host_view(memory, view) for view in workload.inputs], **extra)

    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=compile_share, args=(first,)) for first in range(jobs)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def host_view(memory: Array, view: View) -> Array:
    dtype = as_dtype(view.dtype)
    strides = [stride * dtype.itemsize for stride in view.strides]
    return np.ndarray(view.shape, dtype, memory, view.offset * dtype.itemsize, strides)


@cache
def random_buffer(dtype: str) -> Array:
    import torch

    count = BUFFER_BYTES // as_dtype(dtype).itemsize
    if dtype == "uint8":
        return torch.randint(256, (count,), dtype=torch.uint8, device="cuda")
    return torch.randn(count, dtype=getattr(torch, dtype), device="cuda")


def tensors_of(workload: Workload) -> list[Array]:
    return [
        random_buffer(view.dtype).as_strided(view.shape, view.strides, view.offset)
        for view in workload.inputs
    ]


def measure(workload: Workload, with_peer: bool) -> dict[str, Any]:
    import torch

    backend, tensors = get_backend("cuda"), tensors_of(workload)
    timer, ours = timer_of(backend), TimedCall(partial(workload.ours, *tensors))
    error = workload.error(torch.from_dlpack(ours.call()), *tensors)
    ours.call()  # The first result's memory is not reused until PyTorch is surely done with it.
    limits = copies(backend, workload.bytes)
    timer.sample(dict.fromkeys([ours, *limits], SAMPLES), TIMEOUT_S)
    row = {
        "label": workload.label,
        "bytes": workload.bytes,
        "ours_us": median_us(ours),
        "copy_us": min(map(median_us, limits)),
        "error": float(f"{error:.2g}"),
        "is_right": error <= TOLERANCES[workload.inputs[0].dtype],
    }
    if with_peer and workload.pytorch:
        peer = TimedCall(partial(workload.pytorch, *tensors))
        try:
            peer.call()
        except RuntimeError:  # It refuses some sizes, such as a steep antialias on a GPU.
            return row
        timer.sample({peer: 1}, TIMEOUT_S)
        if peer.samples_us[0] < FAR_BEHIND * row["ours_us"]:
            timer.sample({peer: SAMPLES - 1}, TIMEOUT_S)
        row["pytorch_us"] = median_us(peer)
    return row


def median_us(timed: TimedCall) -> float:
    return round(statistics.median(timed.samples_us), 2)


def summary(rows: Sequence[dict[str, Any]]) -> str:
    ratios = [row["ours_us"] / row["copy_us"] for row in rows if row["bytes"] >= LARGE_BYTES]
    if not ratios:
        return "no large rows"
    mean = statistics.geometric_mean(ratios)
    return f"{mean:.2f}× the copy over {len(ratios)} large rows, at worst {max(ratios):.2f}×"


def main() -> None:
    arguments = parse_arguments()
    chosen = list(chosen_workloads(arguments))
    if arguments.compile_only:
        compile_all([workload for _, workload in chosen], arguments.compile_only, arguments.jobs)
        return
    groups: dict[str, list[dict[str, Any]]] = {}
    for name, workload in chosen:
        group, row = f"{name} {workload.operator}", measure(workload, not arguments.no_peer)
        groups.setdefault(group, []).append(row)
        print(
            f"{group:15} {row['ours_us'] / row['copy_us']:5.2f}× {row['ours_us']:8.1f} µs, PyTorch "
            f"{row.get('pytorch_us', '-'):>9}  {row['label']}{'  WRONG' * (not row['is_right'])}",
            flush=True,
        )
    for group, rows in groups.items():
        print(f"{group}: {summary(rows)}")
    record({"seed": arguments.seed, "groups": groups}, arguments.result)
    if wrong := [row["label"] for rows in groups.values() for row in rows if not row["is_right"]]:
        raise SystemExit(f"results differ from PyTorch's: {wrong}")


if __name__ == "__main__":
    main()
