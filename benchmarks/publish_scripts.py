"""What this folder's scripts recorded, as Markdown."""

from publish_tables import folded, recorded, table

from kernellab.report import units
from kernellab.report.blocks import Heading, Note
from kernellab.report.exports import as_markdown

MAX_OPEN_LINES = 40
LAYOUTS = {"cf": "contiguous", "sliced": "sliced", "cl": "channels-last"}


def cpu_resize_tables(run):
    yield Heading(run["machine"])
    names = [name for layout in LAYOUTS.values() for name in (layout, "PyTorch")]
    rows = (
        [shapes, *(units.figure(us) for layout in LAYOUTS for us in times[layout].values())]
        for shapes, times in run["layouts_us"].items()
    )
    yield table("input → output", names, rows, "The linear modes in float32, µs")
    rows = (
        [images, *map(units.figure, us.values()), units.times(us["pytorch"] / us["ours"])]
        for images, us in run["stream_us"].items()
    )
    title = "uint8 images of new sizes, antialiased to 224×224, mean µs"
    yield table("images", ["ours", "PyTorch", "gain"], rows, title)


def cpu_resize(found):
    for run in found["runs"]:
        yield from cpu_resize_tables(run)


def unet_step(found):
    flags = ("autocast", "channels_last", "deterministic")
    rows = (
        [
            ", ".join(flag.replace("_", "-") for flag in flags if step[flag]) or "float32",
            *(
                f"{step[f'{who}_ms']:.1f} ± {step[f'{who}_spread_ms']:.1f}"
                for who in ("pytorch", "kernellab")
            ),
            units.times(step["speedup"]),
        ]
        for step in found["steps"]
    )
    title = f"A batch of {found['batch']} images of {found['side']}×{found['side']}, ms"
    yield table("setting", ["PyTorch", "with the drop-in", "gain"], rows, title)


def new_shapes(found):
    growth = ", and ".join(
        f"{name.removesuffix('_mib')} memory by {mib} MiB"
        for name, mib in found["second_half_growth"].items()
    )
    calls = found["samples"][-1]["calls"]
    yield Note(f"Over the second half of {calls:,} calls, the process grew its {growth}.")


def own_kernels(found):
    matmul, unchanged = found["matmul"], found["gate"]["unchanged"]
    verdicts = " and ".join(f"{count} read {name}" for name, count in unchanged["verdicts"].items())
    broken = ", ".join(failure["status"] for failure in matmul["failures"])
    yield Note(
        f"A sweep of {matmul['configs']} matmul configs took {matmul['tune']['seconds']} s on "
        f"{matmul['cores']} cores from a cold cache, with these rows labelled: {broken}."
    )
    yield Note(
        f"{unchanged['comparisons']} comparisons among {unchanged['runs']} runs of unchanged code "
        f"raised {unchanged['alarms']} alarms. Of their rows, {verdicts}."
    )
    rows = (
        [row, f"{change:+.1%}", verdict]
        for row, (change, verdict) in found["gate"]["planted"]["rows"].items()
    )
    yield table("row", ["change", "verdict"], rows, "After 5% more work was planted")
    rows = (
        [row, *map(units.figure, (us["ours_us"], us["profiler_us"])), f"{us['difference']:+.1%}"]
        for row, us in found["timer"].items()
    )
    yield table(
        "kernel", ["ours", "profiler", "difference"], rows, "Against PyTorch's profiler, µs"
    )


SCRIPTS = {
    cpu_resize: "Resizing on the CPU, by layout and in a stream",
    unet_step: "A training step of a small U-Net",
    new_shapes: "Calls on ever-new shapes",
    own_kernels: "Tuning, the regression gate and the timer",
}


def script_sections():
    for blocks_of, title in SCRIPTS.items():
        name = blocks_of.__name__
        found = recorded(name)
        machine = f"{found['device']}; PyTorch {found['pytorch']}. " if "device" in found else ""
        yield f"## {title}\n\n{machine}`python benchmarks/{name}.py`"
        text = as_markdown(list(blocks_of(found))).rstrip()
        yield folded("The tables", text) if text.count("\n") > MAX_OPEN_LINES else text
