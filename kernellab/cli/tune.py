"""`kernellab tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kernellab.cli import options
from kernellab.cli.options import names, output_option, settings


def tune(
    targets: Annotated[
        list[str], Argument(metavar="LAB or PATH...", help="Built-in labs or lab files.")
    ],
    backend: options.TimedBackend = None,
    trials: Annotated[
        int | None, Option("--trials", metavar="N", help="Search, trying N configs of each rung.")
    ] = None,
    seconds: Annotated[
        float | None, Option("--seconds", metavar="S", help="Search for about this long in all.")
    ] = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    store: Annotated[
        Path | None, output_option("--store", "The SQLite file that keeps the trials.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Run stored trials again.")] = False,
    lab: options.Labs = None,
    variant: options.Variants = None,
    shipped: options.Shipped = False,
    config: options.Configs = None,
    dtype: options.Dtypes = None,
    workload: options.Workloads = None,
    parameters: options.Settings = None,
    threads: options.Threads = None,
    detail: Annotated[bool, Option("--detail", help="Print every config's row.")] = False,
    seed: options.Seed = 0,
    timeout: options.Timeout = None,
    json: options.Json = None,
    header: Annotated[Path | None, output_option("--header", "Write the winners for C.")] = None,
    csv: Annotated[Path | None, output_option("--csv", "Write every trial as CSV.")] = None,
    t4: Annotated[Path | None, output_option("--t4", "Write every trial as T4 JSON.")] = None,
    markdown: options.Markdown = None,
) -> None:
    """Find each rung's fastest right config. A run that is stopped resumes."""
    from kernellab.harness.commands.bench import BenchOptions
    from kernellab.harness.commands.tune import TuneOptions, run_tune
    from kernellab.harness.commands.tune.store import store_path
    from kernellab.harness.lab.loading import load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import storage
    from kernellab.report import exports, terminal, tune_exports
    from kernellab.report.tune_tables import tune_report

    files = [
        path.resolve() for path in (store_path(store), json, header, csv, t4, markdown) if path
    ]
    if len(set(files)) < len(files):
        raise ValueError("the store and each output need a file of their own")
    selection = Selection(
        labs=names(lab),
        variants=names(variant),
        shipped_only=shipped,
        config=settings(config),
        dtypes=names(dtype),
        points=workload or (),
        parameters=settings(parameters),
    )
    bench = BenchOptions(backend, seed, threads=threads, timeout_s=timeout)
    chosen = TuneOptions(bench, trials, seconds, store, fresh, scheduler)
    console = terminal.open_console()
    with terminal.progress_bar(console) as progress:
        run = run_tune(load(targets), selection, chosen, progress)
    report = tune_report(run, detail=detail)
    terminal.show(report, console)
    if json:
        storage.save(run, json)
    if markdown:
        storage.write_text(markdown, exports.as_markdown(report))
    formats = (tune_exports.as_csv, tune_exports.as_t4, tune_exports.as_header)
    for path, render in zip((csv, t4, header), formats, strict=True):
        if path:
            storage.write_text(path, render(run))
    options.finish(bool(run.failures), run.executed)
