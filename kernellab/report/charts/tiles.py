"""Which lane holds which element of a tile, and a ring of stages, from the emulator's trace."""

from collections.abc import Iterator

import numpy as np
from matplotlib.patches import Patch

from kernellab.backends.emulator.records import WARP_SIZE
from kernellab.backends.layout import HostArray
from kernellab.report import units
from kernellab.report.charts import canvas
from kernellab.report.charts.canvas import Chart
from kernellab.report.charts.traces import CAPTION, Config, Names, first_block, listed, titled
from kernellab.report.results import ExplainResult

_MAX_NUMBERED_SIDE = 32
_MAX_STAGES = 16
_LANES_PER_COLOUR = 4
_STATES = {"being filled": canvas.GREEN, "on its way": canvas.PALE, "being read": canvas.BLUE}


def lanes(
    result: ExplainResult,
    variant: str,
    access: str,
    *,
    width: int,
    itemsize: int = 4,
    shape: tuple[int, int] = (16, 16),
    config: Config = None,
    launch: int = -1,
) -> Chart:
    """The corner of an array with rows of `width`, numbered by the lane that touches each cell."""
    if min(width, itemsize, *shape) < 1 or max(shape) > _MAX_NUMBERED_SIDE:
        raise ValueError(f"sizes start from 1, and shape's sides end at {_MAX_NUMBERED_SIDE}")
    cells = np.full(shape, np.nan)
    for touch in first_block(result.trace(variant, config, launch), access)[::-1]:
        row, column = divmod(int(touch["offset"]) // itemsize, width)
        if 0 <= row < shape[0]:
            cells[row, column : column + -(-touch["bytes"] // itemsize)] = (
                touch["thread"] % WARP_SIZE
            )
    chart = Chart(f"The lanes of {variant} that {access}", 0.9 + 0.21 * shape[0])
    (axes,) = chart.panels()
    for (row, column), lane in np.ndenumerate(cells):
        is_touched = not np.isnan(lane)
        shade = canvas.SERIES[int(lane) // _LANES_PER_COLOUR] if is_touched else canvas.PALE
        axes.broken_barh([(column - 0.47, 0.94)], (row - 0.45, 0.9), color=shade, linewidth=0)
        if is_touched:
            style = {"ha": "center", "va": "center", "color": canvas.ink_on(shade)}
            axes.text(column, row, f"{lane:.0f}", style, fontsize=8)
    axes.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5))
    canvas.open_frame(axes, "column", "row")
    axes.locator_params(integer=True, min_n_ticks=1)
    canvas.title(axes, f"{titled(variant, config)}: {access}, numbered by lane")
    chart.caption(f"{CAPTION}. A colour for every {_LANES_PER_COLOUR} lanes")
    return chart


def stages(
    result: ExplainResult,
    variant: Names,
    array: str,
    *,
    stage_bytes: int,
    config: Config = None,
    launch: int = -1,
) -> Chart:
    """When one block fills and reads each `stage_bytes` of a shared array. Fills are numbered."""
    if stage_bytes < 1:
        raise ValueError("stage_bytes must be at least 1")
    names = listed(variant)
    traces = [first_block(result.trace(name, config, launch), array) for name in names]
    counts = [int(trace["offset"].max()) // stage_bytes + 1 for trace in traces]
    if max(counts) > _MAX_STAGES:
        raise ValueError(f"{array} holds {max(counts):,} such stages; the most is {_MAX_STAGES}")
    chart = Chart(f"The stages of {', '.join(names)}", 0.5 + sum(0.65 + 0.3 * n for n in counts))
    panels = chart.panels(len(names), height_ratios=counts)
    for axes, name, trace, count in zip(panels, names, traces, counts, strict=True):
        uses = sorted(_uses(trace, stage_bytes))
        for number, (edges, stage) in enumerate(uses):
            for start, end, colour in zip(edges, edges[1:], _STATES.values(), strict=False):
                axes.barh(stage, end - start, 0.8, start, color=colour, edgecolor="white")
            for middle in (sum(edges[:2]) / 2, sum(edges[2:]) / 2):
                axes.text(middle, stage, str(number), ha="center", va="center", color="white")
        canvas.open_frame(axes, "requests, in the emulator's order", "stage")
        axes.set(xticks=[], yticks=range(count), ylim=(count - 0.5, -0.5))
        canvas.title(axes, f"{titled(name, config)}: {units.count(len(uses), 'tile')}")
    keys = [Patch(facecolor=colour, label=state) for state, colour in _STATES.items()]
    chart.legend(handles=keys, loc="outside right upper", frameon=False, fontsize=9)
    chart.caption(f"{CAPTION}, which shows order and not time")
    return chart


def _uses(trace: HostArray, stage_bytes: int) -> Iterator[tuple[tuple[int, ...], int]]:
    """For each fill: where its writes and then its reads start and end, and its stage."""
    moments = np.unique(trace["request"], return_inverse=True)[1]
    for stage in np.unique(trace["offset"] // stage_bytes):
        is_here = trace["offset"] // stage_bytes == stage
        is_read = trace["operation"][is_here] == "read"
        runs = np.split(moments[is_here], np.flatnonzero(np.diff(is_read)) + 1)[int(is_read[0]) :]
        for writes, reads in zip(runs[::2], runs[1::2], strict=False):
            yield (writes[0], writes[-1] + 1, reads[0], reads[-1] + 1), int(stage)
