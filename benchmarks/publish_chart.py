"""The README's chart: every large workload's time over a copy's, ours beside the peers'."""

import numpy as np
from matplotlib.figure import Figure
from publish_gpu import operator_runs
from publish_ladders import by_lab, peer_us

from kernellab.harness.records import LARGE_BYTES

SERIES = {
    "PyTorch": ("#E69F00", "s", lambda each: peer_us(each, "torch")),
    "best peer": ("#777777", "^", lambda each: each.best_peer() and each.best_peer().time_us),
    "kernellab": ("#0072B2", "o", lambda each: each.shipped_row().time_us),
}


def draw_chart(path):
    labs = by_lab(operator_runs())
    figure = Figure(figsize=(8.5, 3.9), layout="constrained")
    axes = figure.subplots()
    for place, (name, (colour, marker, time_us)) in enumerate(SERIES.items()):
        points = [
            (time_us(each) / each.limit_us, row + (1 - place) * 0.24)
            for row, group in enumerate(labs.values())
            for each in group
            if each.bytes >= LARGE_BYTES and time_us(each)
        ]
        style = {"s": 16, "color": colour, "marker": marker, "alpha": 0.65, "linewidths": 0}
        axes.scatter(*np.transpose(points), label=name, **style)
    for row in range(0, len(labs), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    axes.axvline(1, color="black", linewidth=0.8, zorder=0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}×")
    axes.set_yticks(range(len(labs)), list(labs))
    axes.set_ylim(len(labs) - 0.5, -0.5)
    axes.set_xlabel("time / time of a copy of the same bytes (1× is the memory limit)")
    axes.set_title(f"Every workload of 32 MB and more, on an {operator_runs()[0].machine.device}")
    axes.legend(loc="upper right", reverse=True, markerscale=1.5)
    figure.savefig(path, dpi=110, metadata={"Software": None})
