"""The labs' recorded runs as Markdown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from publish_tables import folded, markdown_table, typical_and_worst

from kernellab.harness.lab.loading import built_in_files
from kernellab.harness.lab.recorded import runs_of
from kernellab.harness.records import LARGE_BYTES, BenchRun, Measurement
from kernellab.report import units
from kernellab.report.bench_tables import ladder_table, lost_matches, matches
from kernellab.report.exports import as_markdown

GPU = "h100"
CPUS = {"cpu-1-thread": "--threads 1", "cpu-2-threads": "--threads 2 --shipped"}
PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "cupy": "CuPy",
    "opencv": "OpenCV",
    "numpy": "NumPy",
}
SHORT_COLUMNS = ("µs", "GB/s", "limit", "gain")


@cache
def runs_on(device: str) -> list[BenchRun]:
    return [run for folder in built_in_files() if (run := runs_of(folder).get(device))]


def by_lab(runs: Sequence[BenchRun]) -> dict[str, list[Measurement]]:
    groups: dict[str, list[Measurement]] = {}
    for measured in (measured for run in runs for measured in run.measurements):
        groups.setdefault(measured.lab, []).append(measured)
    return groups


def peer_us(measured: Measurement, name: str) -> float | None:
    return next((row.time_us for row in measured.peers() if row.name == name and row.timing), None)


def machine(runs: Sequence[BenchRun]) -> str:
    libraries = {name: version for run in runs for name, version in run.libraries.items()}
    versions = (
        f"{PEERS.get(name, name)} {version}"
        for name, version in libraries.items()
        if not name.endswith(".compile")
    )
    return f"{runs[0].machine.summary()}; {', '.join(versions)}"


def readme_ladder() -> str:
    runs = runs_on(GPU)
    measured = next(
        measured for measured in by_lab(runs)["nearest-backward"] if measured.is_headline
    )
    ladder = ladder_table(measured)
    kept = [n for n, column in enumerate(ladder.columns) if not n or column.name in SHORT_COLUMNS]
    title = f"{measured.lab}: {measured.workload}, on an {runs[0].machine.device}"
    return as_markdown([replace(ladder.only(kept), title=title)]).rstrip()


def ladder_cells(measured: Measurement) -> list[str]:
    shipped = measured.shipped_row()
    steps = [row for row in measured.ladder() if row.timing and row is not shipped]
    rows = (steps[0], min(steps, key=lambda row: row.time_us), shipped, measured.best_peer())
    times_us = [*(row and row.time_us for row in rows), measured.limit_us]
    return [f"{measured.lab}: {measured.workload}", *map(units.figure, times_us)]


def ladder_sections() -> Iterator[str]:
    runs = runs_on(GPU)
    yield f"## The labs' ladders\n\n{machine(runs)}. `kernellab bench --compile --record`"
    yield "The [notebooks](notebooks.md) show each step; the runs are in `labs/*/results/`."
    headlines = [measured for run in runs for measured in run.measurements if measured.is_headline]
    names = ["First step", "Best step", "Operator", "Best peer", "Limit"]
    yield markdown_table("Workload, in µs", names, map(ladder_cells, headlines))


def summary_cells(lab: str, group: Sequence[Measurement]) -> list[str]:
    ours = [(measured, measured.shipped_row().time_us) for measured in group]
    over_copy = [us / measured.limit_us for measured, us in ours if measured.bytes >= LARGE_BYTES]
    over_pytorch = [theirs / us for measured, us in ours if (theirs := peer_us(measured, "torch"))]
    leads = [match.lead for match in matches(group)]
    speed_ups = [typical_and_worst(ratios, False) for ratios in (over_pytorch, leads)]
    return [lab, typical_and_worst(over_copy), *speed_ups]


def summary(runs: Sequence[BenchRun]) -> str:
    names = ["Time / a plain copy's, from 32 MB", "Speed-up over PyTorch", "Over the fastest peer"]
    lines = [summary_cells(*pair) for pair in by_lab(runs).items()]
    return markdown_table("Operator", names, lines)


def losses(runs: Sequence[BenchRun]) -> Iterator[str]:
    measurements = [measured for run in runs for measured in run.measurements]
    lines = [
        [
            f"{measured.lab}: {measured.workload}",
            *(units.figure(row.time_us) for row in (ours, peer)),
            PEERS[peer.name],
        ]
        for measured, ours, peer in lost_matches(measurements)
    ]
    if lines:
        title = f"{len(lines)} of {len(measurements)} workloads are more than 5% behind a peer"
        yield folded(title, markdown_table("Workload", ["Ours µs", "Peer µs", "Peer"], lines))


def cpu_sections() -> Iterator[str]:
    yield "## On the CPU"
    yield (
        "Geometric means over the labs' workloads, of whole calls. The peers are "
        "PyTorch, NumPy and OpenCV. The machine is a shared virtual one, so small rows are noisy. "
        "It has AVX2, and not AVX-512."
    )
    for device, options in CPUS.items():
        runs = runs_on(device)
        yield f"### {units.count(runs[0].machine.threads, 'thread')}"
        yield f"`kernellab bench --backend cpu {options} --all --peers --record`"
        yield machine(runs)
        yield summary(runs)
        yield from losses(runs)
