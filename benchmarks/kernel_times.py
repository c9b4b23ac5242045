"""GPU time of the operators over a copy's, on the labs' listed workloads and on fresh shapes.

python benchmarks/kernel_times.py [RESULT.json] [--seed N] [--all-peers]

Each result is checked against PyTorch's. Without --seed, the fresh shapes are new every day.
Several processes compile at once; then one does the timing, with the machine to itself.
"""

import argparse
import datetime
import multiprocessing
import multiprocessing.connection
import os
import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from recording import record
from workload_sets import OPERATORS, fresh, listed
from workloads import Array, View, Workload

import kernellab as kl
from kernellab.backends.dtypes import as_dtype
from kernellab.backends.layout import dense
from kernellab.backends.nvrtc import CompileOnlyBackend
from kernellab.backends.registry import get_backend
from kernellab.backends.session import Session, activate
from kernellab.harness.measure.peers import torch_compiled
from kernellab.harness.measure.roofline import copies
from kernellab.harness.measure.timers import TimedCall, timer_of
from kernellab.harness.records import LARGE_BYTES

SAMPLES = 7
# A peer this many times slower than we are gets one sample.
FAR_BEHIND = 3
TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2, "uint8": 2e-2}
BUFFER_BYTES = 2 << 30
TIMEOUT_S = 0
# torch.compile takes minutes over a thousand inputs.
MAX_COMPILED_INPUTS = 64

Peers = dict[str, Callable[..., Array]]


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
    add("--all-peers", action="store_true", help="torch.compile and CuPy too, on listed rows")
    add("--compile-only", metavar="ARCH", help="fill the compile cache, as for sm_90, and stop")
    add(
        "--jobs",
        type=int,
        default=1,
        help="processes; each takes gigabytes of the GPU",
    )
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
    run_together([fork.Process(target=compile_share, args=(first,)) for first in range(jobs)])


def run_together(processes: Sequence[Any]) -> None:
    for process in processes:
        process.start()
    running = {process.sentinel: process for process in processes}
    while running:
        ended = running.pop(multiprocessing.connection.wait(running)[0])
        ended.join()
        if ended.exitcode:
            for process in running.values():
                process.kill()
            raise SystemExit("a process failed")


def host_view(memory: Array, view: View) -> Array:
    dtype = as_dtype(view.dtype)
    strides = [stride * dtype.itemsize for stride in view.strides]
    return np.ndarray(view.shape, dtype, memory, view.offset * dtype.itemsize, strides)


def tensors_of(workload: Workload) -> list[Array]:
    import torch

    if not workload.inputs:
        return []
    count, dtype = max(view.end for view in workload.inputs), workload.inputs[0].dtype
    if dtype == "uint8":
        buffer = torch.randint(256, (count,), dtype=torch.uint8, device="cuda")
    else:
        buffer = torch.randn(count, dtype=getattr(torch, dtype), device="cuda")
    return [buffer.as_strided(view.shape, view.strides, view.offset) for view in workload.inputs]


def peers_of(workload: Workload, names: Sequence[str]) -> Peers:
    """Those of the named peers that can do the work."""
    peers = {"pytorch": workload.pytorch, "cupy": workload.cupy}
    if workload.pytorch and "compiled" in names and 0 < len(workload.inputs) <= MAX_COMPILED_INPUTS:
        peers["compiled"] = torch_compiled(workload.pytorch, fullgraph=True)
    return {name: call for name, call in peers.items() if call and name in names}


def first_calls(peers: Peers, tensors: Sequence[Array]) -> dict[str, TimedCall]:
    calls = {}
    for name, peer in peers.items():
        try:
            arrays = (
                [*map(import_module("cupy").from_dlpack, tensors)] if name == "cupy" else tensors
            )
            peer(*arrays)
        except (ImportError, RuntimeError) as error:  # As PyTorch refuses a steep antialias.
            print(f"{name} is left out: {str(error)[:100]}", file=sys.stderr)
        else:
            calls[name] = TimedCall(partial(peer, *arrays))
    return calls


def measure(workload: Workload, peers: Peers | None = None) -> dict[str, Any]:
    backend, tensors = get_backend("cuda"), tensors_of(workload)
    timer, ours = timer_of(backend), TimedCall(partial(workload.ours, *tensors))
    error = workload.error(ours.call(), *tensors)
    ours.call()  # The first result's memory is not reused until PyTorch is surely done with it.
    limits, others = copies(backend, workload.bytes), first_calls(peers or {}, tensors)
    timer.sample(dict.fromkeys([ours, *others.values()], 1), TIMEOUT_S)
    near = [peer for peer in others.values() if median_us(peer) < FAR_BEHIND * median_us(ours)]
    timer.sample(dict.fromkeys([ours, *limits, *near], SAMPLES), TIMEOUT_S)
    return {
        "label": workload.label,
        "bytes": workload.bytes,
        "error": float(f"{error:.2g}"),
        "is_right": error <= (TOLERANCES[workload.inputs[0].dtype] if tensors else 0),
        "ours_us": median_us(ours),
        "copy_us": min(map(median_us, limits)),
    } | {f"{name}_us": median_us(peer) for name, peer in others.items()}


def release_memory() -> None:
    import torch

    torch.cuda.empty_cache()
    kl.empty_cache()
    if "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()


def fill_caches(work: Sequence[tuple[Workload, Sequence[str]]], jobs: int) -> None:
    """Run each workload and its named peers once. This must precede any use of CUDA."""
    import torch  # noqa: F401  Once, for all the processes.

    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    fork = multiprocessing.get_context("fork")
    next_position = fork.Value("i")

    def take() -> int:
        with next_position.get_lock():
            next_position.value += 1
            return next_position.value - 1

    def run_share() -> None:
        while (position := take()) < len(work):
            workload, names = work[position]
            tensors = tensors_of(workload)
            workload.ours(*tensors)
            first_calls(peers_of(workload, names), tensors)
            del tensors
            release_memory()

    run_together([fork.Process(target=run_share) for _ in range(jobs)])


def line(name: str, workload: Workload, row: dict[str, Any]) -> str:
    ratio, verdict = row["ours_us"] / row["copy_us"], "" if row["is_right"] else "  WRONG"
    times = f"{ratio:5.2f}× {row['ours_us']:8.1f} µs, PyTorch {row.get('pytorch_us', '-'):>9}"
    return f"{name:6} {workload.operator:8} {times}  {row['label']}{verdict}"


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
    listed_peers = ["pytorch", *["compiled", "cupy"] * arguments.all_peers]
    peers = {} if arguments.no_peer else {"listed": listed_peers, "fresh": ["pytorch"]}
    fill_caches([(workload, peers.get(name, ())) for name, workload in chosen], arguments.jobs)
    groups: dict[str, list[dict[str, Any]]] = {}
    for name, workload in chosen:
        row = measure(workload, peers_of(workload, peers.get(name, ())))
        release_memory()
        print(line(name, workload, row), flush=True)
        groups.setdefault(f"{name} {workload.operator}", []).append(row)
    for group, rows in groups.items():
        print(f"{group}: {summary(rows)}")
    record({"seed": arguments.seed, "groups": groups}, arguments.result)
    if wrong := [row["label"] for rows in groups.values() for row in rows if not row["is_right"]]:
        raise SystemExit(f"results differ from PyTorch's: {wrong}")


if __name__ == "__main__":
    main()
