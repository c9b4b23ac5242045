"""Which thread touches which address and bank, drawn from the emulator's trace."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from kernellab.backends.emulator.records import SECTOR_BYTES, WARP_SIZE
from kernellab.backends.layout import HostArray
from kernellab.harness.records import settings_text
from kernellab.report import units
from kernellab.report.charts import canvas
from kernellab.report.charts.canvas import Chart, plain
from kernellab.report.results import ExplainResult

Names = str | Sequence[str]
Config = Mapping[str, Any] | None

_BANKS, _BANK_BYTES = 32, 4
_MIN_SECTORS_DRAWN = 8
_MAX_PHASES = 48
_MAX_OWNED_CELLS = 1 << 20
_COLOURS = {"read": canvas.BLUE, "write": canvas.GREEN, "atomic": canvas.RED}
CAPTION = "From the emulator's trace"


def accesses(
    result: ExplainResult,
    variant: Names,
    access: Names,
    *,
    config: Config = None,
    request: int = 0,
    lanes: int = WARP_SIZE,
    launch: int = -1,
) -> Chart:
    """One warp's request, for each variant and access: its lanes, and their sectors or banks.

    An access is an array's name in the kernel, alone or as in "read x", "write x" or "atomic x".
    `request` counts the first traced block's requests of that kind. `lanes` keeps only the first
    so many, as the banks take 16-byte accesses 8 lanes at a time.
    """
    pairs = [(name, one_access) for name in listed(variant) for one_access in listed(access)]
    chart = Chart(f"One warp of {', '.join(listed(variant))} in memory", 0.3 + 1.55 * len(pairs))
    for axes, (name, one_access) in zip(chart.panels(len(pairs)), pairs, strict=True):
        rows = first_block(result.trace(name, config, launch), one_access)
        numbers = np.unique(rows["request"])
        if not -len(numbers) <= request < len(numbers):
            raise IndexError(f"there is no request {request}: the block made {len(numbers)}")
        rows = rows[rows["request"] == numbers[request]][: max(lanes, 1)]
        first = rows[0]
        draw = _draw_banks if first["space"] == "shared" else _draw_sectors
        finding = draw(axes, rows, _COLOURS[first["operation"]])
        _draw_lanes(axes, rows["thread"] % WARP_SIZE, _COLOURS[first["operation"]])
        what = f"{first['operation']} {first['argument']}"
        canvas.title(axes, f"{titled(name, config)}: {what}. {finding}")
    chart.caption(f"{CAPTION}: one request to a panel. Tables sum or average those of every block")
    return chart


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def titled(name: str, config: Config) -> str:
    return f"{name} {settings_text(config or {})}".strip()


def _matching(trace: HostArray, access: str) -> HostArray:
    *operation, argument = access.split() or [""]
    rows: HostArray = trace[trace["argument"] == argument]
    rows = rows[rows["operation"] == operation[0].lower()] if operation else rows
    if not len(rows):
        known = sorted({" ".join(pair) for pair in trace[["operation", "argument"]].tolist()})
        raise ValueError(
            f"the trace has no {access!r}; choose from {', '.join(known) or 'nothing'}"
        )
    return rows


def first_block(trace: HostArray, access: str) -> HostArray:
    rows = _matching(trace, access)
    return np.asarray(rows[rows["block"] == rows["block"].min()])


def _draw_lanes(axes: Axes, active: HostArray, colour: str) -> None:
    """The panel is a warp wide, with the lanes at height 1 and memory below 0."""
    colours = [colour if lane in active else canvas.PALE for lane in range(WARP_SIZE)]
    axes.broken_barh([(lane + 0.06, 0.88) for lane in range(WARP_SIZE)], (1, 0.36), color=colours)
    for lane, shade in enumerate(colours):
        axes.text(
            lane + 0.5,
            1.17,
            str(lane),
            ha="center",
            va="center",
            fontsize=7,
            color=canvas.ink_on(shade),
        )
    axes.text(-0.3, 1.17, "lanes", ha="right", va="center", fontsize=8.5)
    axes.set(xlim=(-2.6, WARP_SIZE + 0.1), ylim=(-0.8, 1.4))
    axes.set_axis_off()


def _connect(axes: Axes, rows: HostArray, targets: HostArray, colour: str) -> None:
    lanes = rows["thread"] % WARP_SIZE + 0.5
    lines = [[(lane, 1), (target, 0)] for lane, target in zip(lanes, targets, strict=True)]
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.7))


def _touched(rows: HostArray) -> HostArray:
    spans = zip(rows["offset"], rows["bytes"], strict=True)
    return np.unique(np.concatenate([np.arange(start, start + size) for start, size in spans]))


def _draw_sectors(axes: Axes, rows: HostArray, colour: str) -> str:
    used = _touched(rows)
    sectors = np.unique(used // SECTOR_BYTES)
    # Sectors that are skipped shrink to a gap, so that distant ones fit in one picture.
    starts = np.cumsum([0, *np.where(np.diff(sectors) > 1, 1.35, 1)])
    scale = WARP_SIZE / max(starts[-1] + 1, _MIN_SECTORS_DRAWN)
    margin = (WARP_SIZE - (starts[-1] + 1) * scale) / 2

    def place(offsets: HostArray) -> HostArray:
        within = offsets % SECTOR_BYTES / SECTOR_BYTES
        found = starts[np.searchsorted(sectors, offsets // SECTOR_BYTES)] + within
        return np.asarray(margin + found * scale)

    boxes = [(margin + start * scale, scale) for start in starts]
    byte = scale / SECTOR_BYTES
    parts = [(x, size * byte) for x, size in zip(place(rows["offset"]), rows["bytes"], strict=True)]
    axes.broken_barh(boxes, (-0.45, 0.45), color=canvas.PALE)
    axes.broken_barh(parts, (-0.45, 0.45), facecolor=colour, linewidth=0)
    axes.broken_barh(boxes, (-0.45, 0.45), facecolor="none", edgecolor=canvas.INK, linewidth=0.7)
    for number in range(0, len(sectors), -(-len(sectors) // 6)):
        offset = f"byte {sectors[number] * SECTOR_BYTES:,}"
        axes.text(boxes[number][0], -0.52, offset, va="top", fontsize=7, color=canvas.GREY)
    axes.text(-0.3, -0.22, "sectors", ha="right", va="center", fontsize=8.5)
    _connect(axes, rows, place(rows["offset"]) + rows["bytes"] * byte / 2, colour)
    share = units.percent(len(used) / (len(sectors) * SECTOR_BYTES))
    finding = f"{len(used)} bytes in {units.count(len(sectors), 'sector')}, {share} used"
    sharing = np.unique(rows["offset"], return_counts=True)[1].max()
    return finding + f"; {sharing} lanes on one address" * int(sharing > 1)


def _draw_banks(axes: Axes, rows: HostArray, colour: str) -> str:
    words = np.unique(_touched(rows) // _BANK_BYTES)
    depths = np.bincount(words % _BANKS, minlength=_BANKS)
    height = 0.75 / max(depths.max(), 2)
    axes.broken_barh([(n + 0.06, 0.88) for n in range(_BANKS)], (-0.75, 0.75), color=canvas.PALE)
    for level in range(depths.max()):
        boxes = [(bank + 0.06, 0.88) for bank in np.flatnonzero(depths > level)]
        axes.broken_barh(boxes, (-(level + 0.85) * height, 0.85 * height), facecolor=colour)
    axes.text(-0.3, -0.37, "banks", ha="right", va="center", fontsize=8.5)
    _connect(axes, rows, rows["offset"] // _BANK_BYTES % _BANKS + 0.5, colour)
    least = -(-len(words) // _BANKS)
    verdict = "no conflict" if depths.max() == least else f"where {least} could do"
    banks, turns = units.count(int(np.count_nonzero(depths)), "bank"), int(depths.max())
    return f"{units.count(len(words), 'word')} in {banks}: {units.count(turns, 'turn')}, {verdict}"


def owners(
    result: ExplainResult,
    variant: Names,
    access: str,
    *,
    width: int,
    itemsize: int = 4,
    height: int | None = None,
    config: Config = None,
    launch: int = -1,
) -> Chart:
    """An array as rows of `width` elements, coloured by the warp of one block that touches each."""
    if min(width, itemsize) < 1 or (height is not None and height < 1):
        raise ValueError("width, itemsize and height must be at least 1")
    names = listed(variant)
    chart = Chart(f"What one block of {', '.join(names)} touches", 0.5 + 1.75 * len(names))
    for axes, name in zip(chart.panels(len(names)), names, strict=True):
        rows = first_block(result.trace(name, config, launch), access)
        rows = rows[rows["offset"] >= 0][::-1]
        lines = height or int(rows["offset"].max()) // itemsize // width + 1
        if lines * width > _MAX_OWNED_CELLS:
            raise ValueError(f"{lines:,} rows of {width:,} are too many to draw: pass height=")
        cells = np.full(lines * width, np.nan)
        for step in range(-(-rows["bytes"].max() // itemsize)):
            places = rows["offset"] // itemsize + step
            shown = (places < cells.size) & (step * itemsize < rows["bytes"])
            cells[places[shown]] = rows["thread"][shown] // WARP_SIZE % len(canvas.SERIES)
        axes.imshow(
            cells.reshape(lines, width),
            ListedColormap(canvas.SERIES).with_extremes(bad="#f4f4f4"),
            vmin=-0.5,
            vmax=len(canvas.SERIES) - 0.5,
            aspect="auto",
            interpolation="nearest",
        )
        canvas.open_frame(axes, "column", "row")
        axes.locator_params(integer=True, min_n_ticks=1)
        threads = units.count(len(np.unique(rows["thread"])), "thread")
        warps = units.count(len(np.unique(rows["thread"] // WARP_SIZE)), "warp")
        canvas.title(axes, f"{titled(name, config)}: {access}, by one block. {threads} in {warps}")
    chart.caption(f"{CAPTION}. A colour for each warp; pale elements are left to others")
    return chart


def phases(
    result: ExplainResult, variant: Names, *, config: Config = None, launch: int = -1
) -> Chart:
    """Which of a block's threads touch memory between one barrier and the next."""
    names = listed(variant)
    chart = Chart(f"Busy threads between the barriers of {', '.join(names)}", 3.1)
    colours = {"idle": "#f4f4f4", "shared memory": canvas.ORANGE, "global memory": canvas.BLUE}
    for axes, name in zip(chart.panels(1, len(names)), names, strict=True):
        trace = result.trace(name, config, launch)
        if not len(trace):
            raise ValueError(f"{name} left no trace: explain it on a smaller workload")
        rows = trace[trace["block"] == trace["block"].min()]
        barriers = int(rows["barriers"].max())
        cells = np.zeros((barriers + 1, rows["thread"].max() + 1))
        np.maximum.at(cells, (rows["barriers"], rows["thread"]), 1 + (rows["space"] == "global"))
        cells = cells[:_MAX_PHASES]
        shades = ListedColormap(list(colours.values()))
        axes.imshow(cells, shades, vmin=0, vmax=2, aspect="auto", interpolation="nearest")
        axes.hlines(np.arange(1, len(cells)) - 0.5, -0.5, cells.shape[1] - 0.5, "white", lw=1)
        canvas.open_frame(axes, "thread", "barriers passed")
        axes.locator_params(integer=True, min_n_ticks=1)
        canvas.title(axes, f"{titled(name, config)}: {units.count(barriers, 'barrier')}")
    keys = [Patch(facecolor=colour, label=plain(name)) for name, colour in colours.items()]
    chart.legend(handles=keys, loc="outside right upper", frameon=False, fontsize=9)
    chart.caption(CAPTION)
    return chart
