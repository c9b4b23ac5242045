"""`kernellab verify`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kernellab.cli import options
from kernellab.cli.options import Texts, names, settings
from kernellab.cli.outputs import finish, output_option, require_distinct


def verify(
    targets: options.Targets = None,
    backend: Annotated[
        Texts, Option("--backend", metavar="NAME", help="cuda, emulator or cpu. Default: all.")
    ] = None,
    lab: options.Labs = None,
    variant: options.Variants = None,
    shipped: options.Shipped = False,
    config: options.Configs = None,
    default_configs: options.DefaultConfigs = False,
    all_configs: Annotated[
        bool, Option("--all-configs", help="Run every config of a built-in lab on every case.")
    ] = False,
    dtype: options.Dtypes = None,
    case: Annotated[
        Texts, Option("--case", metavar="N|TEXT", help="Only this case, by number or label.")
    ] = None,
    workload: Annotated[
        Texts,
        Option(
            "--workload", metavar="N|TEXT", help="Only try this workload's launches, with no GPU."
        ),
    ] = None,
    parameters: options.Settings = None,
    arch: Annotated[
        Texts, Option("--arch", metavar="sm_XX", help="Also compile with NVRTC for this GPU.")
    ] = None,
    sanitize: Annotated[
        bool, Option("--sanitize", help="Run on the GPU under compute-sanitizer.")
    ] = False,
    tool: Annotated[
        str | None,
        Option("--tool", metavar="NAME", help="The sanitizer's: memcheck, racecheck or synccheck."),
    ] = None,
    strict: options.Strict = False,
    seed: options.Seed = 0,
    timeout: options.Timeout = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", min=1, max=64, help="Workers.")] = None,
    json: options.Json = None,
    junit: Annotated[Path | None, output_option("--junit", "Write JUnit XML.")] = None,
    markdown: options.Markdown = None,
) -> None:
    """Check every variant against its lab's reference."""
    from kernellab.harness.commands.verify import VerifyOptions, run_verify
    from kernellab.harness.lab.loading import load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import storage
    from kernellab.report import exports, terminal
    from kernellab.report.verify_tables import verify_report

    require_distinct(json, junit, markdown)
    selection = Selection(
        labs=names(lab),
        variants=names(variant),
        shipped_only=shipped,
        config=settings(config),
        default_configs_only=default_configs,
        dtypes=names(dtype),
        points=case or (),
        parameters=settings(parameters),
    )
    chosen = VerifyOptions(
        backends=names(backend),
        all_configs=all_configs,
        architectures=names(arch),
        sanitizer_tool=tool or ("memcheck" if sanitize else None),
        jobs=jobs,
        workloads=workload or (),
        strict=strict,
        seed=seed,
        timeout_s=timeout,
    )
    console = terminal.open_console()
    with terminal.progress_bar(console) as progress:
        run = run_verify(load(targets or ()), selection, chosen, progress)
    report = verify_report(run)
    terminal.show(report, console)
    finish(
        run.failed,
        run.executed,
        (json, lambda: storage.as_json(run)),
        (junit, lambda: exports.as_junit(run)),
        (markdown, lambda: exports.as_markdown(report)),
    )
