"""`kl.verify`, `kl.bench`, `kl.tune` and `kl.explain`: the commands of those names, from Python."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from kernellab.harness.commands.bench import BenchOptions, run_bench
from kernellab.harness.commands.explain import (
    TRACED_ACCESSES,
    ExplainOptions,
    run_explain,
)
from kernellab.harness.commands.explain.kernels import CodeWanted
from kernellab.harness.commands.tune import TuneOptions, run_tune
from kernellab.harness.commands.tune.store import StorePath
from kernellab.harness.commands.verify import VerifyOptions, run_verify
from kernellab.harness.lab.loading import Target, load
from kernellab.harness.lab.selection import Selection
from kernellab.report import terminal
from kernellab.report.results import (
    BenchResult,
    CheckError,
    ExplainResult,
    TuneResult,
    VerifyResult,
)

Result = TypeVar("Result", VerifyResult, BenchResult, ExplainResult, TuneResult)
Names = str | Sequence[str] | None


def verify(
    lab: Target | Sequence[Target],
    *,
    backend: Names = None,
    variant: Names = None,
    config: Mapping[str, Any] | None = None,
    dtype: Any = None,
    case: int | str | Sequence[int | str] | None = None,
    workload: int | str | Sequence[int | str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    all_configs: bool = False,
    arch: Names = None,
    sanitize: bool | str = False,
    strict: bool = False,
    seed: int = 0,
    timeout: float | None = None,
    check: bool = True,
    show: bool | None = None,
) -> VerifyResult:
    """Check a lab, a built-in lab's name or a path, on every back end that works here.

    With `check`, a failure raises `CheckError`, which is an AssertionError; with `strict`, a
    warning is a failure. The result is printed, except where it displays itself (at a prompt, in a
    notebook) or `show` says otherwise.
    """
    __tracebackhide__ = True
    selection = Selection(
        variants=listed(variant),
        config=config or {},
        dtypes=listed(dtype),
        points=listed(case),
        parameters=parameters or {},
    )
    options = VerifyOptions(
        backends=listed(backend),
        all_configs=all_configs,
        architectures=listed(arch),
        workloads=listed(workload),
        sanitizer_tool="memcheck" if sanitize is True else sanitize or None,
        strict=strict,
        seed=seed,
        timeout_s=timeout,
    )
    with terminal.progress_bar(terminal.open_console(stderr=True)) as progress:
        run = run_verify(load(lab), selection, options, progress)
    return _deliver(VerifyResult(**vars(run)), check, show)


def bench(
    lab: Target | Sequence[Target],
    *,
    backend: str | None = None,
    variant: Names = None,
    shipped: bool = False,
    config: Mapping[str, Any] | None = None,
    default_configs: bool = False,
    dtype: Any = None,
    workload: int | str | Sequence[int | str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    all_workloads: bool = False,
    quick: bool = False,
    peers: bool = False,
    compile: bool = False,
    threads: int | None = None,
    strict: bool = False,
    seed: int = 0,
    timeout: float | None = None,
    check: bool = True,
    show: bool | None = None,
) -> BenchResult:
    """Time a lab on the GPU if there is one, else on the CPU. `check` and `show` are `verify`'s."""
    __tracebackhide__ = True
    selection = Selection(
        variants=listed(variant),
        shipped_only=shipped,
        config=config or {},
        default_configs_only=default_configs,
        dtypes=listed(dtype),
        points=listed(workload),
        parameters=parameters or {},
    )
    options = BenchOptions(
        backend=backend,
        all_workloads=all_workloads,
        quick=quick,
        peers=peers or compile,
        compile_from_bytes=0 if compile else None,
        threads=threads,
        strict=strict,
        seed=seed,
        timeout_s=timeout,
    )
    with terminal.progress_bar(terminal.open_console(stderr=True)) as progress:
        run = run_bench(load(lab), selection, options, progress)
    return _deliver(BenchResult(**vars(run)), check, show)


def tune(
    lab: Target | Sequence[Target],
    *,
    backend: str | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    scheduler: str | None = None,
    store: StorePath = None,
    fresh: bool = False,
    variant: Names = None,
    shipped: bool = False,
    config: Mapping[str, Any] | None = None,
    dtype: Any = None,
    workload: int | str | Sequence[int | str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    threads: int | None = None,
    strict: bool = False,
    seed: int = 0,
    timeout: float | None = None,
    check: bool = True,
    show: bool | None = None,
) -> TuneResult:
    """Find each variant's fastest right config, and store it for `kl.tuned_config`.

    Every config is tried, unless `trials` or `seconds` sets a budget. `check` and `show` are
    `verify`'s, where a failure is a config that is wrong or crashes, or a workload with no winner.
    """
    __tracebackhide__ = True
    selection = Selection(
        variants=listed(variant),
        shipped_only=shipped,
        config=config or {},
        dtypes=listed(dtype),
        points=listed(workload),
        parameters=parameters or {},
    )
    options = TuneOptions(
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
    with terminal.progress_bar(terminal.open_console(stderr=True)) as progress:
        run = run_tune(load(lab), selection, options, progress)
    return _deliver(TuneResult(**vars(run)), check, show)


def explain(
    lab: Target | Sequence[Target],
    *,
    variant: Names = None,
    shipped: bool = False,
    config: Mapping[str, Any] | None = None,
    all_configs: bool = False,
    dtype: Any = None,
    workload: int | str | Sequence[int | str] | None = None,
    case: int | str | Sequence[int | str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    arch: str = "sm_90",
    ptx: bool = False,
    sass: bool = False,
    seed: int = 0,
    timeout: float | None = None,
    check: bool = True,
    show: bool | None = None,
) -> ExplainResult:
    """Model each CUDA variant's memory traffic and name its likely bottleneck, with no GPU.

    `result["variant"]` has the counts and `result.trace("variant")` the accesses themselves.
    `check` and `show` are `verify`'s.
    """
    __tracebackhide__ = True
    selection = Selection(
        variants=listed(variant),
        shipped_only=shipped,
        config=config or {},
        default_configs_only=not all_configs,
        dtypes=listed(dtype),
        points=listed(workload),
        parameters=parameters or {},
    )
    code = CodeWanted(arch, ptx, sass)
    options = ExplainOptions(
        code=code, cases=listed(case), traced_accesses=TRACED_ACCESSES, seed=seed, timeout_s=timeout
    )
    with terminal.progress_bar(terminal.open_console(stderr=True)) as progress:
        run, traces = run_explain(load(lab), selection, options, progress)
    return _deliver(ExplainResult(**vars(run), traces=traces), check, show)


def listed(given: Any) -> list[Any]:
    if isinstance(given, list | tuple | range):
        return list(given)
    return [] if given is None else [given]


def _deliver(result: Result, check: bool, show: bool | None) -> Result:
    __tracebackhide__ = True
    if check and not result:
        raise CheckError(f"\n{result!r}", result)
    if show or (show is None and not hasattr(sys, "ps1")):
        terminal.show(result.blocks(), terminal.open_console())
    return result
