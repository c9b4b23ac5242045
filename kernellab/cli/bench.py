"""`kernellab bench`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from kernellab.cli import options
from kernellab.cli.options import names, settings
from kernellab.cli.outputs import finish, output_option, require_distinct

_OVERVIEW_CONFIGS = 3


def bench(
    targets: options.Targets = None,
    backend: options.TimedBackend = None,
    all_workloads: Annotated[
        bool, Option("--all", help="Every workload, and not just the headline ones.")
    ] = False,
    quick: Annotated[
        bool, Option("--quick", help="One config a variant, and fewer samples.")
    ] = False,
    peers: Annotated[bool, Option("--peers", help="Add the lab's peers, such as PyTorch.")] = False,
    compile_torch: Annotated[
        bool, Option("--compile", help="Add the peers and torch.compile.")
    ] = False,
    compile_large: Annotated[
        bool, Option("--compile-large", help="The same, compiling only from 32 MB up.")
    ] = False,
    lab: options.Labs = None,
    variant: options.Variants = None,
    shipped: options.Shipped = False,
    config: options.Configs = None,
    default_configs: options.DefaultConfigs = False,
    dtype: options.Dtypes = None,
    workload: options.Workloads = None,
    parameters: options.Settings = None,
    threads: options.Threads = None,
    once: Annotated[
        bool, Option("--once", help="Run one config once in this process, for a profiler.")
    ] = False,
    detail: Annotated[bool, Option("--detail", help="Print every config's row.")] = False,
    strict: options.Strict = False,
    seed: options.Seed = 0,
    timeout: options.Timeout = None,
    json: options.Json = None,
    csv: Annotated[Path | None, output_option("--csv", "Write every row as CSV.")] = None,
    markdown: options.Markdown = None,
    html: Annotated[
        Path | None, output_option("--html", "Write the tables and charts as one web page.")
    ] = None,
    record: Annotated[
        bool, Option("--record", help="Save the run in results/ beside each lab.")
    ] = False,
) -> None:
    """Time every variant and config against the machine's limit."""
    from kernellab.harness.commands.bench import BenchOptions, run_bench, run_once
    from kernellab.harness.lab import recorded
    from kernellab.harness.lab.loading import built_in_files, load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import LARGE_BYTES, Measurement, storage
    from kernellab.report import bench_tables, exports, terminal
    from kernellab.report.blocks import Note
    from kernellab.report.overview import overview_report

    if html:  # Before the run, since it fails without matplotlib.
        from kernellab.report.page import bench_page

    require_distinct(json, csv, markdown, html)
    selection = Selection(
        labs=names(lab),
        variants=names(variant),
        shipped_only=shipped,
        config=settings(config),
        default_configs_only=default_configs,
        dtypes=names(dtype),
        points=workload or (),
        parameters=settings(parameters),
    )
    is_overview = not any((targets, lab, variant, config, workload, all_workloads, detail, once))
    compile_from = 0 if compile_torch else LARGE_BYTES if compile_large else None
    chosen = BenchOptions(
        backend=backend,
        all_workloads=all_workloads,
        quick=quick,
        peers=peers or is_overview or compile_from is not None,
        compile_from_bytes=compile_from,
        threads=threads,
        strict=strict,
        seed=seed,
        timeout_s=timeout,
    )
    console, loaded = terminal.open_console(), load(targets or ())
    if once:
        if json or csv or markdown or html or record or chosen.peers:
            raise ValueError("--once times nothing, so it takes no peers and writes no results")
        title, row = run_once(loaded, selection, chosen)
        terminal.show(bench_tables.once_report(title, row), console)
        finish(row.outcome.status.failed, row.outcome.status.passed)

    max_configs = None if detail else 0 if all_workloads else None if targets else _OVERVIEW_CONFIGS

    def show_workload(measured: Measurement) -> None:
        if not is_overview:
            terminal.show(bench_tables.workload_report(measured, max_configs), console)

    with terminal.progress_bar(console) as progress:
        run = run_bench(loaded, selection, chosen, progress, show_workload)
    if is_overview:
        on_h100 = (recorded.runs_of(name).get("h100") for name in built_in_files())
        terminal.show(overview_report(run, list(filter(None, on_h100))), console)
    else:
        terminal.show(bench_tables.summary_report(run), console)
    recordings = recorded.recordings(run, loaded) if record else {}
    terminal.show([Note(f"Recording in {path}") for path in recordings], console)
    finish(
        run.failed,
        run.executed,
        (json, lambda: storage.as_json(run)),
        (csv, lambda: exports.as_csv(run)),
        (markdown, lambda: exports.as_markdown(bench_tables.bench_report(run, max_configs))),
        (html, lambda: bench_page(run, max_configs)),
        *((path, partial(storage.as_json, part)) for path, part in recordings.items()),
    )
