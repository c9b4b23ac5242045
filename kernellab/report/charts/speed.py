"""Measured times: a ladder, a heat map of launch configs, speed against size, and a roofline."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from kernellab.harness.records import BenchRun, Measurement, Row, Scalar, settings_text
from kernellab.report import units
from kernellab.report.charts import canvas
from kernellab.report.charts.canvas import Chart, plain
from kernellab.report.readings import (
    UntimedError,
    first_measurement,
    origin,
    row_named,
    shown_name,
    time_us,
)

_MAX_LINEAR_RANGE = 60
_MAX_BARS = 60
_MAX_CELLS = (24, 16)
_MARKERS = "osD^vPX"


def ladder(run: BenchRun, upto: str | None = None, *, whole: bool = False) -> Chart:
    """The first workload's variants as bars, against the peers and the limit.

    `upto` stops at that variant, and leaves the peers out. `whole` shows a `host_timed` lab's whole
    calls, as the host sees them.
    """
    measured = first_measurement(run)
    rows = [*measured.ladder(), *measured.peers()]
    last = row_named(measured, upto) if upto else None
    rows = rows[: rows.index(last) + 1] if last else rows[:_MAX_BARS]
    times = [time_us(row, whole) if row.timing else math.nan for row in rows]
    limit_us = None if whole else measured.limit_us
    known = [time for time in (*times, limit_us or math.nan) if time > 0] or [1.0]

    chart = Chart(f"Times of {measured.lab} on {measured.workload}", 1.25 + 0.29 * len(rows))
    (axes,) = chart.panels()
    what = "whole call, waiting included" if whole else "time"
    canvas.open_frame(axes, f"{what} (µs); shorter is better")
    if max(known) > _MAX_LINEAR_RANGE * min(known):
        axes.set(xscale="log", xlim=(min(known) / 2, max(known) * (max(known) / min(known)) ** 0.5))
        axes.set_xlabel(f"{what} (µs, logarithmic); shorter is better")
        canvas.plain_ticks(axes.xaxis)
    else:
        axes.set_xlim(0, 1.5 * max(known))
    for place, (row, time) in enumerate(zip(rows, times, strict=True)):
        is_featured = row is last if last else row.name == measured.shipped
        _draw_bar(axes, place, row, time, limit_us, is_featured)
    if limit_us:
        axes.axvline(limit_us, color=canvas.INK, linestyle="--", linewidth=1, zorder=2)
        axes.annotate(
            f"limit: {units.figure(limit_us)} µs",
            (limit_us, -0.8),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize=8.5,
        )
    axes.set_yticks(range(len(rows)), [plain(shown_name(row)) for row in rows])
    axes.set_ylim(len(rows) - 0.4, -1.2)
    canvas.title(axes, f"{measured.lab}: {measured.workload}")
    chart.caption(origin(run))
    return chart


def _draw_bar(
    axes: Axes, place: int, row: Row, time: float, limit_us: float | None, is_featured: bool
) -> None:
    if row.timing is None:
        text, time = str(row.outcome.status), axes.get_xlim()[0]
    else:
        colour = canvas.ORANGE if row.is_peer else canvas.BLUE if is_featured else canvas.SKY
        hatch = "////" * row.is_inaccurate
        axes.barh(place, time, 0.72, color=colour, hatch=hatch, edgecolor="white", linewidth=0)
        remarks = (
            f"{units.figure(time)} µs",
            f"{units.times(time / limit_us)} the limit" if limit_us else "",
            "inaccurate" * row.is_inaccurate,
            "host-bound" * bool(limit_us and row.timing.host_bound),
        )
        text = ", ".join(filter(None, remarks))
    label = axes.annotate(
        text,
        (time, place),
        (4, 0),
        textcoords="offset points",
        va="center",
        fontsize=8.5,
        color=canvas.INK if row.timing else canvas.RED,
    )
    label.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 0.5})


def configs(run: BenchRun, variant: str) -> Chart:
    """A variant's launch configs on the first workload, as a heat map of time over the best."""
    measured = first_measurement(run)
    rows = [row for row in measured.configs(row_named(measured, variant).name) if row.config]
    if not any(row.timing for row in rows):
        raise UntimedError(f"this run timed no launch configs of {variant}")
    keys = dict.fromkeys(key for row in rows for key in row.config)
    across = max(keys, key=lambda key: len({row.config.get(key) for row in rows}))
    others = [key for key in keys if key != across]
    columns = sorted({row.config.get(across) for row in rows}, key=_natural)
    cells = {
        (tuple(row.config.get(key) for key in others), row.config.get(across)): row for row in rows
    }
    best_us = min(row.time_us for row in rows)
    lines = sorted({line for line, _ in cells}, key=lambda line: list(map(_natural, line)))
    if len(lines) > _MAX_CELLS[0] or len(columns) > _MAX_CELLS[1]:
        raise ValueError("a heat map has at most {} by {} cells".format(*_MAX_CELLS))
    worst = max(2, *(row.time_us / best_us for row in rows if row.timing))

    chart = Chart(f"Launch configs of {variant} on {measured.workload}", 1.15 + 0.46 * len(lines))
    (axes,) = chart.panels()
    for (line, column), row in cells.items():
        x, y, ratio = columns.index(column), lines.index(line), row.time_us / best_us
        shade = colormaps["viridis_r"](math.log(ratio, worst)) if row.timing else canvas.PALE
        axes.bar(x, 0.96, 0.99, y - 0.48, color=shade)
        text = f"{units.figure(row.time_us)} µs\n{'best' if ratio == 1 else units.times(ratio)}"
        text = text if row.timing else row.outcome.status
        axes.text(x, y, text, ha="center", va="center", fontsize=8.5, color=canvas.ink_on(shade))
    canvas.open_frame(axes, across)
    axes.spines[:].set_visible(False)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(lines) - 0.5, -0.5))
    axes.set_xticks(range(len(columns)), list(map(plain, columns)))
    names = (settings_text(dict(zip(others, line, strict=True))) for line in lines)
    axes.set_yticks(range(len(lines)), list(map(plain, names)))
    axes.tick_params(length=0)
    canvas.title(axes, f"{variant}: {measured.workload}")
    chart.caption(origin(run))
    return chart


def _natural(value: Scalar) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (math.inf, str(value))


def bandwidth(run: BenchRun, names: Sequence[str] = (), *, joined: bool = True) -> Chart:
    """Bytes moved per second against the workload's size, for these variants and peers, or for all.

    Turn `joined` off where the workloads differ in more than size.
    """
    chart = Chart(f"Bandwidth of {first_measurement(run).lab} against size", 3.7)
    (axes,) = chart.panels()
    canvas.log_log(axes, "bytes that must move (MB)", "bandwidth (GB/s); higher is better")
    _draw_series(axes, run, names, lambda measured, row: _rate(measured, row.time_us), joined)
    copies = sorted(
        _rate(measured, measured.copy.median_us) for measured in run.measurements if measured.copy
    )
    _draw_limit(axes, copies, "limit: copy")
    return _finish(chart, axes, run, "bandwidth against size")


def _rate(measured: Measurement, elapsed_us: float) -> tuple[float, float]:
    return measured.bytes / 1e6, measured.bytes / elapsed_us / 1e3


def scaling(
    run: BenchRun, parameter: str, names: Sequence[str] = (), *, whole: bool = False
) -> Chart:
    """Time against a numeric parameter of the workloads. `whole` is as in `ladder`."""

    def point(measured: Measurement, row: Row) -> tuple[float, float]:
        if not isinstance(value := measured.parameters.get(parameter), int | float):
            raise ValueError(f"{measured.workload} has no number named {parameter!r}")
        return value, time_us(row, whole)

    chart = Chart(f"Time of {first_measurement(run).lab} against {parameter}", 3.7)
    (axes,) = chart.panels()
    canvas.log_log(axes, parameter, f"{'whole call' if whole else 'time'} (µs); lower is better")
    _draw_series(axes, run, names, point)
    return _finish(chart, axes, run, f"time against {parameter}")


def roofline(run: BenchRun, names: Sequence[str] = ()) -> Chart:
    """Arithmetic per second against arithmetic per byte, under the roofs that the run measured."""
    counted = [
        measured
        for measured in run.measurements
        if measured.flops and measured.peak_flops and measured.copy
    ]
    if not run.executed:
        raise UntimedError("this run timed nothing to put on a roofline")
    if not counted or len(counted) < len(run.measurements):
        raise ValueError("a roofline needs a lab that declares flops=")
    peak = max(measured.peak_flops or 0 for measured in counted) / 1e9
    slope = max(
        _rate(measured, measured.copy.median_us)[1] for measured in counted if measured.copy
    )

    def point(measured: Measurement, row: Row) -> tuple[float, float]:
        return (measured.flops or 0) / measured.bytes, (measured.flops or 0) / row.time_us / 1e3

    chart = Chart(f"Roofline of {counted[0].lab}", 3.7)
    (axes,) = chart.panels()
    canvas.log_log(axes, "arithmetic per byte (FLOP/B)", "GFLOP/s; higher is better")
    _draw_series(axes, run, names, point, joined=False)
    ridge = peak / slope
    places = [ridge, *((measured.flops or 0) / measured.bytes for measured in counted)]
    left, right = min(places) / 5, max(places) * 5
    _draw_limit(axes, [(left, left * slope), (ridge, peak)], f"memory: {slope:,.0f} GB/s")
    axes.plot([ridge, right], [peak, peak], color=canvas.INK, label=f"peak: {peak:,.0f} GFLOP/s")
    return _finish(chart, axes, run, "roofline")


def _draw_series(
    axes: Axes,
    run: BenchRun,
    names: Sequence[str],
    point: Callable[[Measurement, Row], tuple[float, float]],
    joined: bool = True,
) -> None:
    has_labs = len({measured.lab for measured in run.measurements}) > 1
    series = defaultdict(list)
    for measured in run.measurements:
        for row in (*measured.ladder(), *measured.peers()):
            if row.timing and (not names or row.name in names):
                name = f"{measured.lab} " * has_labs + shown_name(row)
                series[name, row.is_peer].append(point(measured, row))
    if not series:
        raise UntimedError(f"this run timed none of {', '.join(names) or 'its variants'}")
    styles = zip(series.items(), cycle(canvas.SERIES[:6]), cycle(_MARKERS))
    for ((name, is_peer), points), colour, marker in styles:
        axes.plot(
            *np.transpose(sorted(points)),
            color=colour,
            marker=marker,
            markersize=5,
            linestyle=(":" if is_peer else "-") if joined else "none",
            label=plain(name),
        )


def _draw_limit(axes: Axes, points: Sequence[tuple[float, float]], name: str) -> None:
    if points:
        axes.plot(*np.transpose(points), color=canvas.INK, linestyle="--", linewidth=1, label=name)


def _finish(chart: Chart, axes: Axes, run: BenchRun, what: str) -> Chart:
    canvas.side_legend(axes)
    canvas.title(axes, f"{', '.join(dict.fromkeys(e.lab for e in run.measurements))}: {what}")
    chart.caption(origin(run))
    return chart
