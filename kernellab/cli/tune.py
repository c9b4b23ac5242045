"""`kernellab tune`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kernellab.cli import options
from kernellab.cli.options import names, settings
from kernellab.cli.outputs import finish, output_option, require_distinct


def tune(
    targets: Annotated[
        list[str], Argument(metavar="LAB or PATH...", help="Built-in labs or lab files.")
    ],
    backend: options.TimedBackend = None,
    trials: Annotated[
        int | None,
        Option("--trials", metavar="N", help="Search, trying N configs of each variant."),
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
    strict: options.Strict = False,
    seed: options.Seed = 0,
    timeout: options.Timeout = None,
    json: options.Json = None,
    header: Annotated[Path | None, output_option("--header", "Write the winners for C.")] = None,
    csv: Annotated[Path | None, output_option("--csv", "Write every trial as CSV.")] = None,
    t4: Annotated[Path | None, output_option("--t4", "Write every trial as T4 JSON.")] = None,
    markdown: options.Markdown = None,
) -> None:
    """Find each variant's fastest right config. A run that is stopped resumes."""
    from kernellab.harness.commands.tune import TuneOptions, run_tune
    from kernellab.harness.commands.tune.store import store_path
    from kernellab.harness.lab.loading import load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import storage
    from kernellab.report import exports, terminal, tune_exports
    from kernellab.report.tune_tables import tune_report

    require_distinct(store_path(store), json, header, csv, t4, markdown)
    selection = Selection(
        labs=names(lab),
        variants=names(variant),
        shipped_only=shipped,
        config=settings(config),
        dtypes=names(dtype),
        points=workload or (),
        parameters=settings(parameters),
    )
    chosen = TuneOptions(
        backend=backend,
        trials=trials,
        seconds=seconds,
        scheduler=scheduler,
        store=store,
        fresh=fresh,
        threads=threads,
        strict=strict,
        seed=seed,
        timeout_s=timeout,
    )
    console = terminal.open_console()
    with terminal.progress_bar(console) as progress:
        run = run_tune(load(targets), selection, chosen, progress)
    report = tune_report(run, detail=detail)
    terminal.show(report, console)
    finish(
        run.failed,
        run.executed,
        (json, lambda: storage.as_json(run)),
        (markdown, lambda: exports.as_markdown(report)),
        (csv, lambda: tune_exports.as_csv(run)),
        (t4, lambda: tune_exports.as_t4(run)),
        (header, lambda: tune_exports.as_header(run)),
    )
