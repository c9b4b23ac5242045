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
_STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #222; max-width: 72em; margin: 2em auto; }
section { border-top: 1px solid #ccc; margin: 1.5em 1em 0; overflow-x: auto; }
h1 { font-size: 1.4em; margin-left: 0.7em; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th { border-bottom: 1px solid #999; }
th, td { padding: 0.15em 0.6em; white-space: nowrap; }
img { margin: 1em 0; }
"""


def bench_page(run: BenchRun, max_configs: int | None = None) -> str:
    """Every workload gets its tables. Of a long run, only the headline ones get charts too."""
    charted = sorted(run.measurements, key=lambda each: not each.is_headline)
    if len(charted) > _MAX_CHARTED_WORKLOADS:
        charted = [each for each in charted[:_MAX_CHARTED_WORKLOADS] if each.is_headline]
    sections = [as_html(summary_report(run)) + "".join(map(Chart.html, _lab_charts(run)))]
    for each in run.measurements:
        heading, *tables = workload_report(each, max_configs)
        charts = _workload_charts(run, each) if any(each is one for one in charted) else ()
        sections.append(as_html([heading]) + "".join(map(Chart.html, charts)) + as_html(tables))
    title = escaped(f"kernellab bench. {origin(run)}")
    body = "\n".join(f"<section>{each}</section>" for each in sections)
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    )


def _lab_charts(run: BenchRun) -> Iterator[Chart]:
    for lab in dict.fromkeys(each.lab for each in run.measurements):
        timed = tuple(each for each in run.measurements if each.lab == lab and each.shipped_row())
        part = replace(run, measurements=timed)
        if len({each.bytes for each in timed}) >= _MIN_SIZES_FOR_A_CURVE:
            peers = (row.name for each in timed for row in each.peers())
            yield speed.bandwidth(part, [timed[0].shipped, *peers], joined=False)
        if timed and all(each.compute_us and each.copy for each in timed):
            yield speed.roofline(part)


def _workload_charts(run: BenchRun, each: Measurement) -> Iterator[Chart]:
    part = replace(run, measurements=(each,))
    yield speed.ladder(part)
    for row in each.ladder():
        configs = each.configs(row.name)
        if len(configs) > 1 and max(len(one.config) for one in configs) > 1:
            # A space that is too large to draw, or that failed throughout, still has its table.
            with contextlib.suppress(ValueError):
                yield speed.configs(part, row.name)
