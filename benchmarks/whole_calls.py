"""What a caller waits for on a GPU, beside PyTorch: repeated calls, new shapes and first calls.

python benchmarks/whole_calls.py [RESULT.json]
"""

import argparse
import multiprocessing
import os
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch
from recording import record
from torch import Tensor
from torch.nn.functional import interpolate

import kernellab as kl

# So few calls in a round that the launch queue never fills.
CALLS, ROUNDS, WARM_UP_ROUNDS = 150, 7, 2
MANY = 1000


class Row(NamedTuple):
    label: str
    draw: Callable[[], Any]
    """Gives the argument of one call."""
    ours: Callable[[Any], object]
    pytorch: Callable[[Any], object]
    calls: int = CALLS


def measure(row: Row) -> dict[str, Any]:
    """Host time per call, and time until the GPU has finished too: medians of the rounds' means."""
    rounds: dict[str, list[float]] = {}
    builds_before = build_count()
    for _ in range(WARM_UP_ROUNDS + ROUNDS):
        arguments = [row.draw() for _ in range(row.calls)]
        for name, call in (("ours", row.ours), ("pytorch", row.pytorch)):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for argument in arguments:
                call(argument)
            queued = time.perf_counter()
            torch.cuda.synchronize()
            for key, end in ((f"{name}_us", queued), (f"{name}_done_us", time.perf_counter())):
                rounds.setdefault(key, []).append((end - start) / row.calls * 1e6)
    medians = {key: statistics.median(us[WARM_UP_ROUNDS:]) for key, us in rounds.items()}
    found = {"label": row.label, "builds": build_count() - builds_before}
    return found | {key: round(us, 1) for key, us in medians.items()}


def build_count() -> int:
    """The kernels loaded so far. They are counted, since medians hide the time to build them."""
    from kernellab.backends.registry import get_backend  # Late, so that a first call is one.

    return len(get_backend("cuda")._programs)


def trained(resize: Callable[..., Tensor], grad: Tensor) -> Callable[[Tensor], object]:
    return lambda x: torch.autograd.grad(resize(x, None, 2.0, "bilinear"), x, grad)


def repeated_rows(drop_in: Callable[..., Tensor]) -> Iterator[Row]:
    x = torch.randn(1, 3, 16, 16, device="cuda")
    doubled = {"scale_factor": 2.0, "mode": "bilinear"}
    theirs = partial(interpolate, **doubled)
    yield Row("interpolate", lambda: x, partial(kl.interpolate, **doubled), theirs)
    yield Row("the drop-in", lambda: x, partial(drop_in, **doubled), theirs)
    tracked, grad = x.clone().requires_grad_(), torch.randn(1, 3, 32, 32, device="cuda")
    both = trained(drop_in, grad), trained(interpolate, grad)
    yield Row("the drop-in, forward and backward", lambda: tracked, *both)
    yield Row("sum", lambda: x, partial(kl.sum, dim=1), partial(torch.sum, dim=1))
    yield Row("cat", lambda: [x, x], partial(kl.cat, dim=1), partial(torch.cat, dim=1))
    many = [torch.randn(4, 64, device="cuda") for _ in range(MANY)]
    yield Row("cat of 1,000 tensors", lambda: many, kl.cat, torch.cat, calls=10)
    on_gpu = partial(kl.randperm, backend="cuda"), partial(torch.randperm, device="cuda")
    yield Row("randperm", lambda: 100, *on_gpu)


def new_shape_rows(drop_in: Callable[..., Tensor]) -> Iterator[Row]:
    rng, pixels = random.Random(0), torch.randn(3 << 21, device="cuda")

    def never_repeating(*ranges: tuple[int, int]) -> Callable[[], Tensor]:
        seen: set[tuple[int, ...]] = set()

        def draw() -> Tensor:
            while (shape := (1, 3, *[rng.randint(*ends) for ends in ranges])) in seen:
                pass
            seen.add(shape)
            return pixels[: torch.Size(shape).numel()].view(shape)

        return draw

    sides = {1: [(300, 40_000)], 2: [(300, 1400)] * 2, 3: [(20, 100)] * 3}
    sizes = {1: (224,), 2: (224, 224), 3: (32, 32, 32)}

    def resizing(label: str, ours: Callable[..., object], rank: int, **options: Any) -> Row:
        calls = [partial(call, size=sizes[rank], **options) for call in (ours, interpolate)]
        return Row(label, never_repeating(*sides[rank]), *calls)

    antialiased = {"mode": "bilinear", "antialias": True}
    yield resizing("interpolate, antialiased", kl.interpolate, 2, **antialiased)
    yield resizing("the drop-in, antialiased", drop_in, 2, **antialiased)
    ranks = {"nearest": 2, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3, "area": 2}
    for mode, rank in ranks.items():
        yield resizing(f"interpolate, {mode}", kl.interpolate, rank, mode=mode)

    grad, aten = torch.randn(1, 3, *sizes[2], device="cuda"), torch.ops.aten
    for label, options, operator, *rest in (
        ("nearest", {}, aten.upsample_nearest2d_backward),
        ("bilinear", {"mode": "bilinear"}, aten.upsample_bilinear2d_backward, False),
        ("antialiased", antialiased, aten._upsample_bilinear2d_aa_backward, False),
    ):
        yield Row(
            f"interpolate_backward, {label}",
            partial(lambda draw: tuple(draw().shape), never_repeating(*sides[2])),
            partial(kl.interpolate_backward, grad, **options),
            partial(lambda call, rest, shape: call(grad, sizes[2], shape, *rest), operator, rest),
        )

    for dim in (2, 3):
        sums = partial(kl.sum, dim=dim), partial(torch.sum, dim=dim)
        yield Row(f"sum, dim={dim}", never_repeating(*sides[2]), *sums)
    joins, image = (partial(kl.cat, dim=3), partial(torch.cat, dim=3)), never_repeating(*sides[2])
    yield Row("cat", lambda: [image()] * 2, *joins)
    rows = pixels.view(-1, 64)

    def ragged() -> Sequence[Tensor]:
        lengths = rng.choices(range(1, 9), k=MANY)
        return rows[: sum(lengths)].split(lengths)

    yield Row("cat of 1,000 tensors", ragged, kl.cat, torch.cat, calls=5)


def first_calls_ms(cache: str) -> dict[str, dict[str, float]]:
    """Each operator's first call, in turn, in a process that has used neither library's yet."""
    os.environ["XDG_CACHE_HOME"] = cache
    x = torch.randn(1, 3, 375, 500, device="cuda")
    options = {"size": 224, "mode": "bilinear", "antialias": True}
    calls = {
        "interpolate": (lambda: kl.interpolate(x, **options), lambda: interpolate(x, **options)),
        "sum": (lambda: kl.sum(x, 3), lambda: torch.sum(x, 3)),
        "cat": (lambda: kl.cat([x, x], 3), lambda: torch.cat([x, x], 3)),
    }
    times: dict[str, dict[str, float]] = {}
    for label, pair in calls.items():
        for name, call in zip(("ours_ms", "pytorch_ms"), pair, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            times.setdefault(label, {})[name] = round((time.perf_counter() - start) * 1e3, 1)
    return times


def first_calls() -> dict[str, Any]:
    """It must precede any use of CUDA or of kernellab in this process, which it forks."""
    found = {}
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty cache", "filled cache"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                found[state] = child.submit(first_calls_ms, cache).result()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("result", nargs="?", help="a JSON file to write")
    parser.add_argument("--match", help="time only the calls whose label has this pattern")
    arguments = parser.parse_args()
    found = {} if arguments.match else {"first": first_calls()}
    from kernellab.torch import interpolate as drop_in

    for group, rows in {"repeated": repeated_rows, "new shape": new_shape_rows}.items():
        for row in rows(drop_in):
            if re.search(arguments.match or "", f"{group} {row.label}"):
                times = measure(row)
                found.setdefault(group, []).append(times)
                ours_us, pytorch_us = times["ours_us"], times["pytorch_us"]
                figures = f"{ours_us / pytorch_us:5.2f}× {ours_us:7} µs, PyTorch {pytorch_us:6}"
                print(f"{group:9} {figures}  {row.label}, {times['builds']} builds", flush=True)
    record(found, arguments.result)


if __name__ == "__main__":
    main()
