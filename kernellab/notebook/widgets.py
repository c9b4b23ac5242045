"""Sliders over a variant's launch configs."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

import ipywidgets
from IPython.display import display

from kernellab.harness.records import settings_text
from kernellab.report.charts.canvas import Chart
from kernellab.report.results import ExplainResult

Output = tuple[dict[str, str], dict[str, Any]]
"""What IPython displays: data and metadata, each by media type."""

_MAX_KEPT_PICTURES = 128
_WIDGET = "application/vnd.jupyter.widget-view+json"
_PROTOCOL = {"version_major": 2, "version_minor": 0}
# In a reopened notebook, JupyterLab puts "model not found" where the sliders were.
_HINT_FOR_DEAD_SLIDERS = """<style class="kernellab-sliders">
.jp-OutputArea:has(.kernellab-sliders) .jupyter-widgets.jp-OutputArea-output:not(:has(*)) {
  font-size: 0;
  &::after { content: "Run this cell for its sliders."; font-size: var(--jp-content-font-size1); }
}
</style>"""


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

    @lru_cache(_MAX_KEPT_PICTURES)
    def rendered(*values: Any) -> list[Output]:
        config = dict(zip(controls, values, strict=True))
        drawn = draw(config)
        charts = [drawn] if isinstance(drawn, Chart) else drawn
        return [chart._repr_mimebundle_() for chart in charts]

    def redraw(_: object) -> None:
        values = {key: control.value for key, control in controls.items()}
        try:
            outputs = rendered(*values.values())
        except (LookupError, ValueError) as error:
            # Raised from a widget's callback, it would go to a log that nobody has open.
            outputs = [_text(f"There is no picture for {settings_text(values)}: {error}")]
        for place, (data, metadata) in zip(places, chain(outputs, repeat(_text(""))), strict=False):
            place.update(data, metadata=metadata, raw=True)

    pictures = rendered(*first.values())
    box = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
    hint = f"Run this cell for sliders over {', '.join(controls)}."
    display({_WIDGET: {"model_id": box.model_id, **_PROTOCOL}, "text/plain": hint}, raw=True)
    display({"text/html": _HINT_FOR_DEAD_SLIDERS}, raw=True)
    # As ordinary outputs, the pictures are saved with the notebook, which a widget's are not.
    places = [display(data, metadata=meta, raw=True, display_id=True) for data, meta in pictures]
    for control in controls.values():
        control.observe(redraw, "value")


def _text(text: str) -> Output:
    return {"text/plain": text}, {}
