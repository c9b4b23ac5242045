"""What every chart shares: its colours, its frame, and how it becomes a small PNG."""

import base64
import io
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from PIL import Image

from kernellab.report.blocks import printable
from kernellab.report.markup import escaped

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW = "#56b4e9", "#d55e00", "#f0e442"
INK, GREY, PALE = "#222222", "#767676", "#e4e4e4"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)
WIDTH_INCHES = 8.6
MAX_PANELS = 12

_PIXELS_PER_INCH = 144
_SHOWN_PIXELS_PER_INCH = 96


class Chart(Figure):
    """A matplotlib figure that displays itself in a notebook, and leaves pyplot's state alone."""

    def __init__(self, description: str, height_inches: float) -> None:
        size = (WIDTH_INCHES, height_inches)
        super().__init__(size, _PIXELS_PER_INCH, facecolor="white", layout="constrained")
        self.description = printable(description)

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def panels(self, rows: int = 1, columns: int = 1, **options: Any) -> list[Axes]:
        if not 0 < rows * columns <= MAX_PANELS:
            raise ValueError(f"a chart has 1 to {MAX_PANELS} panels, not {rows * columns}")
        return list(self.subplots(rows, columns, squeeze=False, **options).flat)

    def caption(self, text: str) -> None:
        self.supxlabel(plain(text), fontsize=8, color=GREY, x=0.995, ha="right")

    def png(self) -> bytes:
        """The chart as a PNG with a palette, which takes a third of the bytes."""
        canvas, file = FigureCanvasAgg(self), io.BytesIO()
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        image = Image.frombytes("RGBA", size, pixels).convert("RGB")
        colours = 256 if any(axes.images for axes in self.axes) else 48
        image.quantize(colours, Image.Quantize.MAXCOVERAGE).save(file, "png")
        return file.getvalue()

    @property
    def shown_width(self) -> int:
        return round(self.get_figwidth() * _SHOWN_PIXELS_PER_INCH)

    def narrow(self, width_inches: float) -> None:
        """Make the chart this wide, with its titles wrapped and its legends below."""
        self.set_size_inches(width_inches, self.get_figheight() + 0.3)
        for axes in self.axes:
            self.suptitle(fill(axes.get_title("left"), round(12 * width_inches)), fontsize=10)
            axes.set_title("", loc="left")
            if legend := axes.get_legend():
                legend.set_bbox_to_anchor((0, -0.18))
                self.set_figheight(self.get_figheight() + 0.2 * len(legend.texts))
        # Each layout gives a bar's label only a part of the room that it lacks.
        for _ in range(2):
            self.draw_without_rendering()

    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png()).decode()}"

    def html(self) -> str:
        size = f'width="{self.shown_width}" style="display:block;max-width:100%"'
        return f'<img alt="{escaped(self.description)}" {size} src="{self.data_url()}">'

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, Any]]:
        data = {"image/png": base64.b64encode(self.png()).decode(), "text/plain": repr(self)}
        return data, {"image/png": {"width": self.shown_width, "alt": self.description}}


def plain(text: object) -> str:
    """A user's text, which matplotlib must not take for a formula."""
    return printable(str(text)).replace("$", r"\$")


def title(axes: Axes, text: str) -> None:
    axes.set_title(plain(text), loc="left", fontsize=10, color=INK)


def open_frame(axes: Axes, x_label: str = "", y_label: str = "") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", labelsize=9, color=GREY)
    axes.set_xlabel(plain(x_label), fontsize=9)
    axes.set_ylabel(plain(y_label), fontsize=9)
    axes.set_axisbelow(True)


def log_log(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xscale="log", yscale="log")
    open_frame(axes, x_label, y_label)
    axes.grid(color=PALE, linewidth=0.6)
    plain_ticks(axes.xaxis)
    plain_ticks(axes.yaxis)


def plain_ticks(axis: Axis) -> None:
    def text(value: float, _: object) -> str:
        is_short = 1e-3 <= value <= 1e6
        return (
            f"{value:,.7g}" if is_short else f"{value:.0e}".replace("e+0", "e").replace("-0", "-")
        )

    def minor_text(value: float, _: object) -> str:
        """A short axis may hold one power of ten, or none."""
        low, high = sorted(axis.get_view_interval())
        digits = "23456789" if high < 5 * low else "25" if high < 30 * low else ""
        return text(value, None) if f"{value:.0e}"[0] in digits else ""

    axis.set_major_formatter(FuncFormatter(text))
    axis.set_minor_formatter(FuncFormatter(minor_text))


def side_legend(axes: Axes) -> None:
    labels = [str(line.get_label()) for line in axes.lines]
    axes.legend(
        axes.lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )


def ink_on(background: Any) -> str:
    red, green, blue = to_rgb(background)
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
