"""The operators' recorded runs on a GPU, as Markdown."""

from collections.abc import Iterator

from publish_ladders import GPU, losses, machine, runs_on, summary

from kernellab.harness.records import BenchRun


def operator_runs() -> list[BenchRun]:
    return [run for run in runs_on(GPU) if run.measurements[0].lab != "matmul"]


def headline() -> str:
    runs = operator_runs()
    return (
        f"{summary(runs)}\n\nGeometric means of GPU time over the shapes that we tuned on, against "
        f"PyTorch, `torch.compile` and CuPy. {machine(runs)}. These are the kernels of release "
        "0.1.0: today's resize, sum and cat kernels have no recorded run yet."
    )


def kernel_sections() -> Iterator[str]:
    yield "## Kernels on the GPU\n\n`kernellab bench --all --compile --record`"
    yield headline()
    yield "![Time over a copy's, for each large workload](results.png)"
    yield from losses(operator_runs())
