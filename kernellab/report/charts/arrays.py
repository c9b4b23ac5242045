"""Pictures of arrays: their numbers, their order in memory, images, errors and shuffles."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike

from kernellab.report.charts import canvas
from kernellab.report.charts.canvas import Chart, plain

Arrays = Mapping[str, ArrayLike]

_MAX_NUMBERS = 400
_MAX_ELEMENTS_IN_MEMORY = 96
_MAX_IMAGES_ACROSS = 4
_SHOWN_DEVIATION = 0.3


def numbers(arrays: Arrays) -> Chart:
    """Small vectors and matrices side by side. Equal values get equal colours."""
    grids = [np.atleast_2d(np.asarray(array, np.float64)) for array in arrays.values()]
    if not grids or any(grid.ndim > 2 or not 0 < grid.size <= _MAX_NUMBERS for grid in grids):
        raise ValueError(f"numbers takes vectors and matrices of 1 to {_MAX_NUMBERS} elements")
    widths, height = [grid.shape[1] + 1 for grid in grids], max(map(len, grids))
    cell_inches = min(0.45, canvas.WIDTH_INCHES / sum(widths))
    chart = Chart(f"The numbers of {', '.join(arrays)}", 0.45 + cell_inches * height)
    chart.set_figwidth(max(cell_inches * sum(widths), 3))
    values = np.concatenate([grid[np.isfinite(grid)] for grid in grids])
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    panels = chart.panels(1, len(grids), width_ratios=widths)
    for axes, name, grid in zip(panels, arrays, grids, strict=True):
        shades = colormaps["YlGnBu"](0.05 + 0.75 * (grid - low) / (high - low or 1))
        axes.pcolormesh(shades, edgecolor="white", linewidth=1)
        for (y, x), value in np.ndenumerate(grid):
            colour = canvas.ink_on(shades[y, x]) if np.isfinite(value) else canvas.INK
            text = f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}".replace("0.", ".")
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", fontsize=8, color=colour)
        axes.set(ylim=(height, 0), aspect="equal", anchor="NW")
        axes.set_axis_off()
        canvas.title(axes, name)
    return chart


def layouts(arrays: Arrays, axis: int = 1) -> Chart:
    """Each array's elements in the order of their addresses, coloured by index along `axis`."""
    views = [np.asarray(array) for array in arrays.values()]
    places = [np.tensordot(x.strides, np.indices(x.shape), 1) // x.itemsize for x in views]
    spans = [int(np.ptp(place)) + 1 if place.size else 0 for place in places]
    if not views or not 0 < min(spans) <= max(spans) <= _MAX_ELEMENTS_IN_MEMORY:
        raise ValueError(f"layouts takes arrays that span 1 to {_MAX_ELEMENTS_IN_MEMORY} elements")
    chart = Chart(f"{', '.join(arrays)} in memory", 0.3 + 0.68 * len(views))
    for axes, name, x, place in zip(chart.panels(len(views)), arrays, views, places, strict=True):
        axes.broken_barh([(0, np.ptp(place) + 1)], (0, 1), color=canvas.PALE)
        for index, value in np.ndenumerate(x):
            left = place[index] - place.min()
            shade = canvas.SERIES[index[axis] % len(canvas.SERIES)]
            axes.broken_barh([(left, 1)], (0, 1), facecolor=shade, edgecolor="white")
            axes.text(
                left + 0.5,
                0.47,
                f"{value:g}",
                ha="center",
                va="center",
                fontsize=8,
                color=canvas.ink_on(shade),
            )
        axes.set(xlim=(0, max(spans)), ylim=(0, 1))
        axes.set_axis_off()
        strides = tuple(stride // x.itemsize for stride in x.strides)
        canvas.title(axes, f"{name}: shape {x.shape}, strides {strides}")
    chart.caption(f"Addresses rise to the right. A colour for each index along axis {axis}")
    return chart


def images(arrays: Arrays, credit: str = "") -> Chart:
    """Images of shape (1, C, H, W) or (H, W), as uint8 or from 0 to 1, with no smoothing added."""
    pictures = [np.asarray(array) for array in arrays.values()]
    pictures = [x[0].transpose(1, 2, 0) if x.ndim == 4 else x for x in pictures]
    if not pictures or any(x.ndim < 2 or x.shape[2:] not in ((), (1,), (3,)) for x in pictures):
        raise ValueError("images takes arrays of shape (1, 3, H, W), (1, 1, H, W) or (H, W)")
    rows = -(-len(pictures) // _MAX_IMAGES_ACROSS)
    columns = -(-len(pictures) // rows)
    aspect = min(max(x.shape[0] / x.shape[1] for x in pictures), 2)
    inches = 0.25 + rows * (0.25 + aspect * canvas.WIDTH_INCHES / max(columns, 3))
    chart = Chart(f"Images: {', '.join(arrays)}", inches)
    panels = chart.panels(rows, columns)
    for axes in panels:
        axes.set_axis_off()
    for axes, name, x in zip(panels, arrays, pictures, strict=False):
        shown = x / 255 if x.dtype == np.uint8 else np.clip(x.astype(np.float32), 0, 1)
        # Shrinking with "nearest" would add aliasing of our own.
        is_enlarged = x.shape[1] <= chart.bbox.width / columns
        axes.imshow(shown, "gray", vmin=0, vmax=1, interpolation="nearest" if is_enlarged else None)
        canvas.title(axes, name)
    chart.caption(credit)
    return chart


def errors(sizes: ArrayLike, results: Arrays, exact: ArrayLike) -> Chart:
    """The relative error of each method's results at these sizes. Exact results leave a gap."""
    chart = Chart(f"Error against size of {', '.join(results)}", 3.5)
    (axes,) = chart.panels()
    truth = np.asarray(exact, np.float64)
    for number, (name, picture) in enumerate(results.items()):
        error = abs(np.asarray(picture, np.float64) / truth - 1)
        axes.plot(
            sizes,
            np.where(error > 0, error, np.nan),
            marker="osD^v"[number % 5],
            markersize=4,
            color=canvas.SERIES[number % len(canvas.SERIES)],
            label=plain(name),
        )
    canvas.log_log(axes, "elements", "relative error; lower is better")
    canvas.side_legend(axes)
    canvas.title(axes, "Error against float64")
    return chart


def shuffles(samples: Arrays) -> Chart:
    """How often each value lands in each position, from a matrix with a permutation in each row."""
    chart = Chart(f"Where values land under {', '.join(samples)}", 3.3)
    panels = chart.panels(1, len(samples))
    for axes, (name, sample) in zip(panels, samples.items(), strict=True):
        orders = np.asarray(sample).astype(np.int64)
        if orders.ndim != 2 or not orders.size or (np.sort(orders) != range(orders.shape[1])).any():
            raise ValueError(f"each row of {name} must be a permutation of 0 to n - 1")
        draws, n = orders.shape
        counts = np.stack([np.bincount(column, minlength=n) for column in orders.T], 1)
        excess = counts * n / draws - 1
        image = axes.imshow(100 * excess, "RdBu_r", interpolation="nearest")
        image.set_clim(-100 * _SHOWN_DEVIATION, 100 * _SHOWN_DEVIATION)
        # Pearson's statistic over its mean, for a table whose rows and columns have fixed sums.
        unevenness = (excess**2).sum() * draws / n / max(n * (n - 1), 1)
        canvas.open_frame(axes, "position", "value")
        axes.locator_params(integer=True)
        canvas.title(axes, f"{name}\nχ² is {unevenness:,.1f} times a fair one's")
    bar = chart.colorbar(image, ax=panels, extend="both", shrink=0.8)
    bar.set_label("% more often than is fair", fontsize=9)
    bar.ax.tick_params(labelsize=9)
    return chart
