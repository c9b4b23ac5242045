"""A benchmark as one web page that needs no other file: its tables, with charts."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from kernellab.harness.records import BenchRun, Measurement
from kernellab.report.bench_tables import summary_report, workload_report
from kernellab.report.charts import speed
from kernellab.report.charts.canvas import Chart
from kernellab.report.markup import as_html, escaped
from kernellab.report.readings import origin

_MAX_CHARTED_WORKLOADS = 24
_MIN_SIZES_FOR_A_CURVE = 4
_NARROW = "(max-width: 640px)"
_NARROW_INCHES = 4.6
_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1240px; margin: 1em auto; padding: 0 1em; }
body { color: #222; background: white; overflow-wrap: break-word; }
section { border-top: 1px solid #ccc; margin-top: 1.5em; }
h1 { font-size: 1.4em; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th { border-bottom: 1px solid #999; }
th, td { padding: 0.15em 0.6em; vertical-align: top; }
td[style*=right] { white-space: nowrap; }
img { display: block; max-width: 100%; margin: 1em 0; }
@media (max-width: 1100px) {
  thead, td:empty { display: none; }
  table, tbody { display: block; }
  tr { display: flex; flex-wrap: wrap; padding: 0.3em 0; border-bottom: 1px solid #ddd; }
  td { padding: 0 0.9em 0 0; min-width: 0; }
  td:first-child { width: 100%; font-weight: bold; }
  td:not(:first-child)::before { content: attr(title) " "; color: #666; font-weight: normal; }
}
"""


def bench_page(run: BenchRun, max_configs: int | None = None) -> str:
    """Every workload gets its tables. Of a long run, only the headline ones get charts too."""
    charted = sorted(run.measurements, key=lambda measured: not measured.is_headline)
    if len(charted) > _MAX_CHARTED_WORKLOADS:
        charted = [
            measured for measured in charted[:_MAX_CHARTED_WORKLOADS] if measured.is_headline
        ]
    sections = [as_html(summary_report(run)) + "".join(map(_picture, _lab_charts(run)))]
    for measured in run.measurements:
        heading, *tables = workload_report(measured, max_configs)
        charts = _workload_charts(run, measured) if any(measured is one for one in charted) else ()
        sections.append(as_html([heading]) + "".join(map(_picture, charts)) + as_html(tables))
    title = escaped(f"kernellab bench. {origin(run)}")
    body = "\n".join(f"<section>{section}</section>" for section in sections)
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    )


def _picture(chart: Chart) -> str:
    """The chart, and a second drawing for a phone, where the first would be too small."""
    wide = chart.html()
    chart.narrow(_NARROW_INCHES)
    source = f'<source media="{_NARROW}" srcset="{chart.data_url()}">'
    return f"<picture>{source}{wide}</picture>"


def _lab_charts(run: BenchRun) -> Iterator[Chart]:
    for lab in dict.fromkeys(measured.lab for measured in run.measurements):
        timed = tuple(
            measured
            for measured in run.measurements
            if measured.lab == lab and measured.shipped_row()
        )
        part = replace(run, measurements=timed)
        if len({measured.bytes for measured in timed}) >= _MIN_SIZES_FOR_A_CURVE:
            peers = (row.name for measured in timed for row in measured.peers())
            yield speed.bandwidth(part, [timed[0].shipped, *peers], joined=False)
        if timed and all(measured.compute_us and measured.copy for measured in timed):
            yield speed.roofline(part)


def _workload_charts(run: BenchRun, measured: Measurement) -> Iterator[Chart]:
    part = replace(run, measurements=(measured,))
    yield speed.ladder(part)
    for row in measured.ladder():
        configs = measured.configs(row.name)
        if len(configs) > 1 and max(len(one.config) for one in configs) > 1:
            # A space that is too large to draw, or that failed throughout, still has its table.
            with contextlib.suppress(ValueError):
                yield speed.configs(part, row.name)
