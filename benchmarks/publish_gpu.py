"""What kernel_times.py and whole_calls.py recorded, as Markdown."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from publish_tables import folded, markdown_table, recorded, typical_and_worst

from kernellab.harness.records import LARGE_BYTES
from kernellab.report import units
from kernellab.report.bench_tables import LOSS_RATIO

Row = dict[str, Any]

OPERATORS = {
    "forward": "interpolate",
    "backward": "interpolate, backward",
    "sum": "sum",
    "cat": "cat",
    "randperm": "randperm",
}
PEERS = {"pytorch_us": "PyTorch", "compiled_us": "torch.compile", "cupy_us": "CuPy"}
SLOWEST_SHOWN = 2
HEADLINE_CALLS = {
    ("new shape", "interpolate, antialiased"): "kl.interpolate, a new image size every call",
    ("new shape", "the drop-in, antialiased"): "The same through kernellab.torch",
    ("new shape", "sum, dim=3"): "kl.sum, a new shape every call",
    ("new shape", "cat"): "kl.cat, a new shape every call",
    ("repeated", "interpolate"): "kl.interpolate, the same small call again",
    ("repeated", "the drop-in"): "The same through kernellab.torch",
    ("repeated", "the drop-in, forward and backward"): "The same, with its backward pass",
    ("repeated", "cat of 1,000 tensors"): "kl.cat of 1,000 tensors",
}


def rows_of(kind: str, operator: str) -> list[Row]:
    return recorded("kernel_times")["groups"].get(f"{kind} {operator}", [])


def large(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["bytes"] >= LARGE_BYTES]


def over_copy(row: Row) -> float:
    return row["ours_us"] / row["copy_us"]


def best_peer(row: Row) -> str | None:
    return min(filter(row.get, PEERS), key=row.get, default=None)


def speed_ups(rows: list[Row], peer: str | None = None) -> list[float]:
    """Over one peer, or over each row's best."""
    peers = [peer or best_peer(row) for row in rows]
    return [
        row[name] / row["ours_us"] for row, name in zip(rows, peers, strict=True) if name in row
    ]


def machine(script: str) -> str:
    found = recorded(script)
    return f"{found['device']}, with PyTorch {found['pytorch']}"


def kernel_summary() -> str:
    lines = []
    for operator, name in OPERATORS.items():
        listed, fresh = (large(rows_of(kind, operator)) for kind in ("listed", "fresh"))
        against_copy = [typical_and_worst([*map(over_copy, rows)]) for rows in (listed, fresh)]
        against_pytorch = typical_and_worst(speed_ups(listed + fresh, "pytorch_us"), False)
        against_best = typical_and_worst(speed_ups(listed), False)
        lines.append([name, *against_copy, against_pytorch, against_best])
    names = [
        "Time / a plain copy's, shapes we tuned on",
        "Time / a plain copy's, unseen random shapes",
        "Speed-up over eager PyTorch, all shapes",
        "Over the best of PyTorch, torch.compile and CuPy, shapes we tuned on",
    ]
    return markdown_table("Kernels, on 32 MB and more", names, lines)


def spread_between_seeds(baseline: str, kinds: Sequence[str]) -> float:
    """Two standard errors of the ratio of two seeds' means, for the operator that varies most."""

    def variance_of_mean(operator: str) -> float:
        logs = {
            kind: [*map(math.log, speed_ups(large(rows_of(kind, operator)), baseline))]
            for kind in kinds
        }
        drawn, count = logs["fresh"], sum(map(len, logs.values()))
        return statistics.variance(drawn) * len(drawn) / count**2 if drawn else 0

    return math.expm1(2 * math.sqrt(2 * max(map(variance_of_mean, OPERATORS))))


def call_cells(row: Row) -> list[str]:
    ours_us, pytorch_us = row["ours_us"], row["pytorch_us"]
    return [f"{units.figure(us)} µs" for us in (ours_us, pytorch_us)] + [
        units.times(ours_us / pytorch_us)
    ]


def first_call_cells(state: str, operator: str) -> list[str]:
    times = recorded("whole_calls")["first"][state][operator]
    return [f"{units.figure(times[name])} ms" for name in ("ours_ms", "pytorch_ms")]


def call_summary() -> str:
    found = recorded("whole_calls")
    lines = [
        [text, *call_cells(next(row for row in found[group] if row["label"] == label))]
        for (group, label), text in HEADLINE_CALLS.items()
    ]
    firsts = {
        "filled cache": "The first kl.interpolate in a process",
        "empty cache": "The first on a machine, which compiles",
    }
    lines += [[text, *first_call_cells(state, "interpolate"), ""] for state, text in firsts.items()]
    return markdown_table(
        "A whole call, as Python waits for it", ["kernellab", "PyTorch", "Ratio"], lines
    )


def losses() -> list[tuple[str, Row]]:
    return [
        (name, row)
        for operator, name in OPERATORS.items()
        for row in rows_of("listed", operator) + rows_of("fresh", operator)
        if (peer := best_peer(row)) and row["ours_us"] > LOSS_RATIO * row[peer]
    ]


def about_losses() -> str:
    lost = [row for _, row in losses()]
    count = sum(map(len, recorded("kernel_times")["groups"].values()))
    small_us = [row["ours_us"] - row[best_peer(row)] for row in lost if row["bytes"] < LARGE_BYTES]
    slower = [1 / ratio - 1 for ratio in speed_ups(large(lost))]
    large_text = f"{len(slower)} larger, by up to {max(slower):.0%}" if slower else "none larger"
    return (
        f"Of {count} workloads, {len(lost)} are more than 5% behind PyTorch, `torch.compile` or "
        f"CuPy: {len(small_us)} under 32 MB, by up to {max(small_us, default=0):.1f} µs, and "
        f"{large_text}."
    )


def headline() -> str:
    closing = f"On an {machine('kernel_times')}. {about_losses()}"
    return "\n\n".join([kernel_summary(), call_summary(), closing])


def loss_table(lost: list[tuple[str, Row]]) -> str:
    lines = [
        [
            f"{name}: {row['label']}",
            *(units.figure(row[key]) for key in ("ours_us", best_peer(row))),
            PEERS[best_peer(row)],
        ]
        for name, row in lost
    ]
    return markdown_table("Workload", ["Ours µs", "Peer µs", "Peer"], lines)


def kernel_sections() -> Iterator[str]:
    found = recorded("kernel_times")
    yield "## Kernels on the GPU"
    yield (
        f"{machine('kernel_times')}. `python benchmarks/kernel_times.py --all-peers --seed "
        f"{found['seed']}`; every row is in [kernel_times.json](../benchmarks/kernel_times.json)."
    )
    yield kernel_summary()
    yield (
        "Each figure is a geometric mean, at the default config. The copy moves as many bytes as "
        "the call must: its result and its input, less any whole rows that a shrinking resize "
        "never reads. The shapes that we tuned on are those that the labs list. The random ones, "
        f"{len(rows_of('fresh', 'sum'))} for each operator, come from a seed that was not used in "
        "tuning: resizes of any rank and mode, by 0.2 to 4, with 1 to 255 channels in either "
        "layout; sums over any axes of transposed and sliced views; and joins of 2 to 300 ragged "
        "inputs. At two standard errors, another seed can move their time over a copy's by "
        f"{spread_between_seeds('copy_us', ['fresh']):.0%}, and the speed-up over eager PyTorch "
        f"by {spread_between_seeds('pytorch_us', ['listed', 'fresh']):.0%}; the worst rows move "
        "further. `torch.compile` and CuPy are timed on the listed shapes alone."
    )
    yield "![Time over a copy's, for each large workload](results.png)"
    yield "### The slowest shapes"
    yield markdown_table(
        "Workload",
        ["Time / copy", "Ours µs", "PyTorch µs"],
        [
            [
                f"{name}, {kind}: {row['label']}",
                units.times(over_copy(row)),
                *(units.figure(row.get(key)) for key in ("ours_us", "pytorch_us")),
            ]
            for operator, name in OPERATORS.items()
            for kind in ("listed", "fresh")
            for row in sorted(large(rows_of(kind, operator)), key=over_copy)[::-1][:SLOWEST_SHOWN]
        ],
    )
    yield "### Where a peer is faster"
    yield about_losses()
    if lost := [(name, row) for name, row in losses() if large([row])]:
        yield loss_table(lost)
    if lost := [(name, row) for name, row in losses() if not large([row])]:
        yield folded("Those under 32 MB", loss_table(lost))


def call_sections() -> Iterator[str]:
    found = recorded("whole_calls")
    yield f"## Whole calls\n\n{machine('whole_calls')}. `python benchmarks/whole_calls.py`"
    yield (
        "The time until a call on CUDA tensors returns, with its result allocated, as the median "
        "over rounds of the mean in a round. *Finished* also waits for the GPU. A new shape is one "
        "that the process has not met: three channels with sides of 300 to 1,400, resized to "
        "224×224. The medians leave out compiling, so *Builds* counts the kernels that a row "
        "needed beyond those of the rows before it."
    )
    names = ["kernellab", "PyTorch", "Ratio", "kernellab, finished", "PyTorch, finished", "Builds"]
    for group, title in {
        "new shape": "A new shape every call",
        "repeated": "A small call again",
    }.items():
        lines = [
            [
                row["label"],
                *call_cells(row),
                *(f"{units.figure(row[key])} µs" for key in ("ours_done_us", "pytorch_done_us")),
                str(row["builds"] or ""),
            ]
            for row in found[group]
        ]
        yield markdown_table(title, names, lines)
    yield (
        "A first call imports the operator, builds its C++ with g++ and its kernel with NVRTC, and "
        "loads them. Later processes find the builds on disk. A new dtype or kind of layout builds "
        "one more kernel."
    )
    lines = [
        [
            operator,
            first_call_cells("empty cache", operator)[0],
            *first_call_cells("filled cache", operator),
        ]
        for operator in found["first"]["empty cache"]
    ]
    names = ["With an empty cache", "With the builds on disk", "PyTorch"]
    yield markdown_table("First calls, in this order", names, lines)
