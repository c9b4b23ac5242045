"""The matmul lab's recorded run as Markdown."""

import statistics

from publish_ladders import peer_us
from publish_tables import table

from kernellab.harness.lab.recorded import runs_of
from kernellab.report import units
from kernellab.report.exports import as_markdown
from kernellab.report.readings import origin


def teraflops(measured, time_us):
    return units.figure(measured.flops / time_us / 1e6)


def share_of_torch(measured, row):
    return measured.best_peer().time_us / row.time_us


def ladder(cubes):
    rows = {}
    for position, measured in enumerate(cubes):
        for row in (*measured.ladder(), *measured.peers()):
            cells = rows.setdefault("torch.matmul" if row.name == "torch" else row.name, [""] * 6)
            speeds = units.figure(row.time_us), teraflops(measured, row.time_us)
            cells[3 * position : 3 * position + 3] = *speeds, f"{share_of_torch(measured, row):.1%}"
    sides = (measured.parameters["m"] for measured in cubes)
    names = [name for side in sides for name in (f"{side}³ µs", "TFLOP/s", "Of PyTorch")]
    return table("Step", names, [[name, *cells] for name, cells in rows.items()])


def shapes(measurements):
    rows = []
    for measured in measurements:
        ours = measured.shipped_row()
        theirs = (peer_us(measured, peer) for peer in ("torch", "torch.compile"))
        times = map(units.figure, (ours.time_us, *theirs))
        kernels = " + ".join(launched.kernel for launched in ours.outcome.launches)
        rows.append([measured.workload, *times, f"{share_of_torch(measured, ours):.1%}", kernels])
    names = ["Ours µs", "torch.matmul µs", "torch.compile µs", "Of PyTorch", "Kernels"]
    return table("any_size", names, rows)


def readme_matmul():
    measurements = runs_of("matmul")["h100"].measurements
    shares = [share_of_torch(measured, measured.shipped_row()) for measured in measurements]
    cubes = " and ".join(
        f"{share:.1%} at {measured.parameters['m']}³"
        for measured, share in zip(measurements[:2], shares, strict=False)
    )
    return (
        "A sixth lab takes a [bfloat16 matrix product](docs/matmul.md) to Hopper's tensor cores. "
        f"Against the faster of `torch.matmul` and `torch.compile` it reaches {cubes}, and on "
        f"{len(shares) - 2} other shapes a median of {statistics.median(shares[2:]):.0%} and at "
        f"worst {min(shares[2:]):.0%}."
    )


def matmul_sections():
    run = runs_of("matmul")["h100"]
    first = run.measurements[0]
    eager = next(row for row in first.peers() if row.name == "torch")
    yield (
        f"## Matrix products\n\n{origin(run)}; PyTorch {run.libraries['torch']}. "
        "`kernellab bench matmul --all --compile --record`"
    )
    yield (
        "[The lab](matmul.md)'s steps on standard normal bfloat16, each at its best config. "
        "*Of PyTorch* is its speed over the faster of `torch.matmul` and `torch.compile` in the "
        "same run, so under 100% is a loss. The tensor cores' measured peak is "
        f"{first.peak_flops / 1e12:.0f} TFLOP/s. The times are the GPU's: the last step's Python "
        f"takes the host {first.shipped_row().timing.host_us:.0f} µs a call, where `torch.matmul` "
        f"takes {eager.timing.host_us:.0f}."
    )
    yield as_markdown([ladder(run.measurements[:2]), shapes(run.measurements)]).rstrip()
