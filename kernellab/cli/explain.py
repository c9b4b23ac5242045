"""`kernellab explain`."""

from typing import Annotated

from typer import Option

from kernellab.cli import options
from kernellab.cli.options import Texts, names, settings
from kernellab.cli.outputs import finish, require_distinct


def explain(
    targets: options.Targets = None,
    lab: options.Labs = None,
    variant: options.Variants = None,
    shipped: options.Shipped = False,
    config: options.Configs = None,
    all_configs: Annotated[
        bool, Option("--all-configs", help="Compare every config, not only each variant's first.")
    ] = False,
    dtype: options.Dtypes = None,
    workload: Annotated[
        Texts, Option("--workload", metavar="N|TEXT", help="Default: the first that bench times.")
    ] = None,
    case: Annotated[
        Texts, Option("--case", metavar="N|TEXT", help="A check, in place of a workload.")
    ] = None,
    parameters: options.Settings = None,
    arch: Annotated[
        str, Option("--arch", metavar="sm_XX", help="The GPU that NVRTC compiles for.")
    ] = "sm_90",
    ptx: Annotated[bool, Option("--ptx", help="Show each kernel's PTX.")] = False,
    sass: Annotated[bool, Option("--sass", help="Show its machine code, with nvdisasm.")] = False,
    backend: Annotated[
        str,
        Option("--backend", metavar="NAME", help="cuda or emulator: both mean the CUDA variants."),
    ] = "emulator",
    seed: options.Seed = 0,
    timeout: options.Timeout = None,
    json: options.Json = None,
    markdown: options.Markdown = None,
) -> None:
    """Model why one CUDA variant beats another, with no GPU."""
    from kernellab.backends.registry import canonical_name
    from kernellab.harness.commands.explain import ExplainOptions, run_explain
    from kernellab.harness.commands.explain.kernels import CodeWanted
    from kernellab.harness.lab.loading import load
    from kernellab.harness.lab.selection import Selection
    from kernellab.harness.records import storage
    from kernellab.report import exports, terminal
    from kernellab.report.explain_tables import explain_report

    if canonical_name(backend) not in ("cuda", "emulator"):
        raise ValueError(f"explain models CUDA kernels, so it has nothing to say about {backend}")
    require_distinct(json, markdown)
    selection = Selection(
        labs=names(lab),
        variants=names(variant),
        shipped_only=shipped,
        config=settings(config),
        default_configs_only=not all_configs,
        dtypes=names(dtype),
        points=workload or (),
        parameters=settings(parameters),
    )
    code = CodeWanted(arch, ptx, sass)
    chosen = ExplainOptions(code=code, cases=case or (), seed=seed, timeout_s=timeout)
    console = terminal.open_console()
    with terminal.progress_bar(console) as progress:
        run, _ = run_explain(load(targets or ()), selection, chosen, progress)
    report = explain_report(run)
    terminal.show(report, console)
    finish(
        run.failed,
        run.executed,
        (json, lambda: storage.as_json(run)),
        (markdown, lambda: exports.as_markdown(report)),
    )
