"""`kernellab bench`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kernellab.cli import options
from kernellab.cli.options import names, output_option, settings

_OVERVIEW_CONFIGS = 3


def bench(
    targets: options.Targets = None,
    backend: options.TimedBackend = None,
    all_workloads: Annotated[
        bool, Option("--all", help="Every workload, and not just the headline ones.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="One config a rung, and fewer samples.")] = False,
    peers: Annotated[bool, Option("--peers", help="Add PyTorch, CuPy, OpenCV and NumPy.")] = False,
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
    """Time every rung and config against the machine's limit."""
    from kernellab.harness.commands.bench import BenchOptions, run_bench, run_once
    from kernellab.harness.lab import recorded
    from kernellab.harness.lab.loading import load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import LARGE_BYTES, storage
    from kernellab.report import bench_tables, exports, terminal
    from kernellab.report.blocks import Note

    if html:  # Before the run, since it fails without matplotlib.
        from kernellab.report.page import bench_page

    selection = Selection(
        names(lab),
        names(variant),
        shipped,
        settings(config),
        default_configs,
        names(dtype),
        workload or (),
        settings(parameters),
    )
    compile_from = 0 if compile_torch else LARGE_BYTES if compile_large else None
    peers = peers or compile_from is not None
    chosen = BenchOptions(
        backend, seed, all_workloads, quick, peers, compile_from, threads, timeout
    )
    console, loaded = terminal.open_console(), load(targets or ())
    if once:
        if json or csv or markdown or html or record or peers:
            raise ValueError("--once times nothing, so it takes no peers and writes no results")
        title, row = run_once(loaded, selection, chosen)
        terminal.show(bench_tables.once_report(title, row), console)
        options.finish(row.outcome.status.failed, row.outcome.status.passed)

    max_configs = None if detail else 0 if all_workloads else None if targets else _OVERVIEW_CONFIGS
    with terminal.progress_bar(console) as progress:
        run = run_bench(
            loaded,
            selection,
            chosen,
            progress,
            lambda each: terminal.show(bench_tables.workload_report(each, max_configs), console),
        )
    terminal.show(bench_tables.summary_report(run), console)
    if json:
        storage.save(run, json)
    if csv:
        storage.write_text(csv, exports.as_csv(run))
    if markdown:
        report = bench_tables.bench_report(run, max_configs)
        storage.write_text(markdown, exports.as_markdown(report))
    if html:
        storage.write_text(html, bench_page(run, max_configs))
    for path in recorded.record(run, loaded) if record else ():
        terminal.show([Note(f"Recorded in {path}")], console)
    options.finish(bool(run.failures), run.executed)
