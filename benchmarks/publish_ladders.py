"""The labs' recorded runs as Markdown."""

from dataclasses import replace
from functools import cache
from statistics import geometric_mean

import publish_scripts

from kernellab.harness.lab.recorded import runs_of
from kernellab.harness.records import LARGE_BYTES
from kernellab.report import units
from kernellab.report.bench_tables import ladder_table, lost_matches, matches
from kernellab.report.blocks import Heading
from kernellab.report.exports import as_markdown

LABS = ("nearest", "interpolate", "sum", "randperm", "cat")
GPU = "h100"
CPUS = {"cpu-1-thread": "--threads 1", "cpu-6-threads": "--threads 6 --shipped"}
PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "cupy": "CuPy",
    "opencv": "OpenCV",
    "numpy": "NumPy",
}


@cache
def run_on(device):
    """Every lab's run on one device, as one."""
    runs = [runs_of(lab)[device] for lab in LABS]
    libraries = {name: version for run in runs for name, version in run.libraries.items()}
    measurements = tuple(each for run in runs for each in run.measurements)
    return replace(runs[0], measurements=measurements, libraries=libraries)


def by_lab(device):
    measurements = run_on(device).measurements
    labs = dict.fromkeys(each.lab for each in measurements)
    return {lab: [each for each in measurements if each.lab == lab] for lab in labs}


def peer_us(each, name):
    return next((row.time_us for row in each.peers() if row.name == name and row.timing), None)


def table(first, names, rows):
    return as_markdown([publish_scripts.table(first, names, rows)]).rstrip()


def mean(ratios):
    return units.times(geometric_mean(ratios) if ratios else None)


def summary(device):
    rows = []
    for lab, group in by_lab(device).items():
        large = [each for each in group if each.bytes >= LARGE_BYTES]
        over_copy = [each.shipped_row().time_us / each.limit_us for each in large]
        eager = [us / e.shipped_row().time_us for e in group if (us := peer_us(e, "torch"))]
        best = [match.lead for match in matches(group)]
        losses = len(lost_matches(group))
        against_copy = [mean(over_copy), units.times(max(over_copy, default=None))]
        against_peers = [mean(eager), mean(best), units.times(min(best))]
        rows.append([lab, *against_copy, *against_peers, f"{losses} of {len(best)}"])
    names = ["Time / copy", "Worst", "Over PyTorch", "Over best peer", "Worst", "Losses"]
    return table("Operator", names, rows)


def machine(device):
    run = run_on(device)
    versions = (
        f"{PEERS[name]} {each}" for name, each in run.libraries.items() if name[-8:] != ".compile"
    )
    return f"{run.machine.summary()}; {', '.join(versions)}"


LEGEND = (
    "Ratios are geometric means for the shipped operator at its default config. *Time / copy* is "
    "over the workloads of 32 MB and more; the speed-ups are over all that have a peer. A loss is "
    "more than 5% behind the best peer."
)


def headline():
    return f"{summary(GPU)}\n\n{machine(GPU)}. {LEGEND} {about_losses(GPU)}"


def readme_ladder():
    each = next(each for each in by_lab(GPU)["nearest-backward"] if each.is_headline)
    ladder = ladder_table(each)
    kept = [n for n, column in enumerate(ladder.columns) if column.name in SHORT_COLUMNS]
    title = f"{each.lab}: {each.workload}, on an {run_on(GPU).machine.device}"
    return as_markdown([replace(ladder.only(kept), title=title)]).rstrip()


SHORT_COLUMNS = ("variant", "µs", "GB/s", "limit", "gain")


def about_losses(device):
    lost = lost_matches(run_on(device).measurements)
    winners = " and ".join(sorted({PEERS[each.peer.name] for each in lost}))
    times = [(each.bytes, ours.time_us, peer.time_us) for each, ours, peer in lost]
    small_us = [ours - theirs for nbytes, ours, theirs in times if nbytes < LARGE_BYTES]
    large = [ours / theirs - 1 for nbytes, ours, theirs in times if nbytes >= LARGE_BYTES]
    return (
        f"The losses are to {winners}: {len(small_us)} under 32 MB, by up to "
        f"{max(small_us, default=0):.1f} µs, and {len(large)} larger, by up to "
        f"{max(large, default=0):.0%}."
    )


def losses(device):
    if not (lost := lost_matches(run_on(device).measurements)):
        return "No workload is more than 5% behind its best peer."
    rows = [
        [
            f"{each.lab}: {each.workload}",
            *(units.figure(row.time_us) for row in (ours, peer)),
            PEERS[peer.name],
        ]
        for each, ours, peer in lost
    ]
    return table("Workload", ["Ours µs", "Peer µs", "Peer"], rows)


def folded(title, text):
    return f"<details><summary>{title}</summary>\n\n{text}\n\n</details>"


def every_workload(lab, group):
    rows = []
    for each in group:
        ours_us = each.shipped_row().time_us
        times = map(units.figure, (ours_us, *(peer_us(each, name) for name in PEERS)))
        rows.append(
            [each.workload, units.size(each.bytes), units.times(ours_us / each.limit_us), *times]
        )
    names = ["Bytes", "Time / copy", "Ours µs", *PEERS.values()]
    return folded(f"{lab}: {len(group)} workloads", table("Workload", names, rows))


def ladders(lab, group):
    headlines = [each for each in group if each.is_headline]
    blocks = [replace(ladder_table(each), title=each.workload) for each in headlines]
    return folded(f"{lab}: the ladder", as_markdown(blocks).rstrip())


def device_sections(device, title, command):
    yield f"## {title}\n\n{machine(device)}. `{command}`"
    yield summary(device)
    yield as_markdown([Heading("Losses")]) + "\n" + losses(device)
    yield as_markdown([Heading("Ladders and workloads")]).rstrip()
    for lab, group in by_lab(device).items():
        if any(len(each.ladder()) > 1 for each in group):
            yield ladders(lab, group)
        yield every_workload(lab, group)


def gpu_sections():
    yield LEGEND
    yield (
        "The machines are shared virtual ones, so small rows on a CPU are noisy. The Xeon is the "
        "H100's host, and the two were timed at once, with eight cores for the CPU's run."
    )
    yield "![Time over a copy's, for each large workload](results.png)"
    yield from device_sections(GPU, "On the GPU", "kernellab bench --all --compile --record")


def cpu_sections():
    for device, options in CPUS.items():
        threads = run_on(device).machine.threads
        command = f"kernellab bench --backend cpu {options} --all --peers --record"
        yield from device_sections(device, f"On the CPU, {units.count(threads, 'thread')}", command)
