"""Sliders over a variant's launch configs."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import ipywidgets
from IPython.display import display

from kernellab.harness.records import settings_text
from kernellab.report.charts.canvas import Chart
from kernellab.report.markup import escaped
from kernellab.report.results import ExplainResult

_MAX_KEPT_PICTURES = 128


def sliders(
    result: ExplainResult, variant: str, draw: Callable[[dict[str, Any]], Chart | Sequence[Chart]]
) -> None:
    """Show a slider for each entry of a variant's configs, and redraw `draw(config)` as they move.

    `result` comes from `kl.explain(..., all_configs=True)`, so moving a slider runs no kernel.
    """
    first = result[variant].config
    configs = [row.config for row in result.explanations if row.variant == variant]
    options: dict[str, list[Any]] = {
        key: list(dict.fromkeys(config[key] for config in configs if key in config))
        for key in first
    }
    if not any(values[1:] for values in options.values()):
        raise ValueError(f"{variant} has one config here: explain it with all_configs=True")
    controls = {
        key: ipywidgets.SelectionSlider(
            options=sorted(values) if all(type(item) is int for item in values) else values,
            value=first[key],
            description=key,
            continuous_update=False,
        )
        for key, values in options.items()
    }

    def charts(config: dict[str, Any]) -> Sequence[Chart]:
        drawn = draw(config)
        return [drawn] if isinstance(drawn, Chart) else drawn

    @lru_cache(_MAX_KEPT_PICTURES)
    def rendered(*values: Any) -> str:
        config = dict(zip(controls, values, strict=True))
        try:
            return "".join(chart.html() for chart in charts(config))
        except (LookupError, ValueError) as error:
            # Raised from a widget's callback, it would go to a log that nobody has open.
            return escaped(f"There is no picture for {settings_text(config)}: {error}")

    def redraw(_: object = None) -> None:
        picture.value = rendered(*(control.value for control in controls.values()))

    picture = ipywidgets.HTML()
    redraw()
    for control in controls.values():
        control.observe(redraw, "value")
    widget = ipywidgets.VBox([ipywidgets.HBox(list(controls.values())), picture])
    # A page with no kernel behind it, as on a code host, shows the still picture.
    still, metadata = charts(first)[-1]._repr_mimebundle_()
    display({**widget._repr_mimebundle_(), **still}, metadata=metadata, raw=True)
