"""`kernellab verify`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kernellab.cli import options
from kernellab.cli.options import Texts, names, output_option, settings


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
    seed: options.Seed = 0,
    timeout: options.Timeout = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", min=1, max=64, help="Workers.")] = None,
    json: options.Json = None,
    junit: Annotated[Path | None, output_option("--junit", "Write JUnit XML.")] = None,
    markdown: options.Markdown = None,
) -> None:
    """Check every rung against its lab's reference."""
    from kernellab.harness.commands.verify import VerifyOptions, run_verify
    from kernellab.harness.lab.loading import load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import storage
    from kernellab.report import exports, terminal
    from kernellab.report.verify_tables import verify_report

    selection = Selection(
        names(lab),
        names(variant),
        shipped,
        settings(config),
        default_configs,
        names(dtype),
        case or (),
        settings(parameters),
    )
    tool = tool or ("memcheck" if sanitize else None)
    chosen = VerifyOptions(names(backend), seed, all_configs, names(arch), tool, timeout, jobs)
    console = terminal.open_console()
    with terminal.progress_bar(console) as progress:
        run = run_verify(load(targets or ()), selection, chosen, progress)
    report = verify_report(run)
    terminal.show(report, console)
    if json:
        storage.save(run, json)
    if junit:
        storage.write_text(junit, exports.as_junit(run))
    if markdown:
        storage.write_text(markdown, exports.as_markdown(report))
    options.finish(bool(run.failures), run.executed)
