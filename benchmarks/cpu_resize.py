"""Two tables of whole `interpolate` calls on the CPU, allocation included, beside PyTorch's.

python benchmarks/cpu_resize.py [RESULT.json]

One is input -> output by layout, and the other a stream of uint8 images that never repeat a size.
Each is timed on one thread and on as many as there are cores, up to six.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path
from statistics import fmean
from time import perf_counter

import numpy as np
import torch
from publish_scripts import LAYOUTS, cpu_resize_tables

import kernellab as kl
from kernellab.backends.registry import get_backend
from kernellab.harness.engine.machines import probe
from kernellab.harness.engine.plan import STEADY_MALLOC
from kernellab.harness.lab.loading import load
from kernellab.harness.measure.timers import TimedCall, timer_of
from kernellab.report import terminal

(LAB,) = (each.lab for each in load("interpolate") if each.lab.name == "interpolate")
THREADS = sorted({1, min(kl.get_num_threads(), 6)})
NO_TIMEOUT = 0
STREAM_IMAGES = 200


def elapsed_us(call):
    start = perf_counter()
    call()
    return (perf_counter() - start) * 1e6


def medians_us(calls):
    timer, timed = timer_of(get_backend("cpu")), [*map(TimedCall, calls.values())]
    timer.sample(dict.fromkeys(timed, 1), NO_TIMEOUT)
    timer.retime(timed, NO_TIMEOUT)
    medians = (round(call.timing().median_us, 1) for call in timed)
    return dict(zip(calls, medians, strict=True))


def time_workload(parameters):
    source, resize = LAB.inputs(np.random.default_rng(0), **parameters)
    x = np.asarray(source)
    calls = {"ours": partial(resize, x), "pytorch": LAB.peers["torch"](torch.from_numpy(x), resize)}
    # PyTorch's coordinates are float32, so its results drift.
    ours, theirs = calls["ours"]()[:1, :3], calls["pytorch"]()[:1, :3].numpy()
    np.testing.assert_allclose(ours, theirs, atol=0.01, err_msg=LAB.label(**parameters))
    return medians_us(calls)


def by_layout():
    for each in LAB.workloads["cpu"]:
        is_linear = each["mode"].endswith("linear") and "antialias" not in each
        if is_linear and each["dtype"] == "float32" and each["layout"] == "cf":
            times = {layout: time_workload(each | {"layout": layout}) for layout in LAYOUTS}
            yield f"{list(each['shape'])} → {list(each['size'])}", times


def new_sizes():
    rng = np.random.default_rng(kl.get_num_threads())
    pixels = rng.integers(0, 256, 3 * 1600 * 1600, np.uint8)
    for shortest, longest in [(100, 300), (300, 800), (800, 1600)]:
        for mode, layout in [("bilinear", "cl"), ("bicubic", "cl"), ("bilinear", "cf")]:
            span, ours, theirs = longest - shortest, [], []
            options = {"size": (224, 224), "mode": mode, "antialias": True}
            for code in rng.choice(span * span, STREAM_IMAGES + 1, replace=False):
                height, width = shortest + code // span, shortest + code % span
                flat = pixels[: 3 * height * width]
                x = flat.reshape(1, 3, height, width)
                if layout == "cl":
                    x = flat.reshape(1, height, width, 3).transpose(0, 3, 1, 2)
                tensor = torch.from_numpy(x)
                ours.append(partial(kl.interpolate, x, **options))
                theirs.append(partial(torch.nn.functional.interpolate, tensor, **options))
            np.testing.assert_array_equal(ours.pop()(), theirs.pop()())
            both = {"ours": ours, "pytorch": theirs}
            times = {name: round(fmean(map(elapsed_us, each)), 1) for name, each in both.items()}
            yield f"{mode} {layout}, sides {shortest} to {longest}", times


def measure(threads):
    kl.set_num_threads(threads)
    torch.set_num_threads(threads)
    machine = f"{probe('cpu').summary()}; PyTorch {torch.__version__}"
    run = {"machine": machine, "layouts_us": dict(by_layout()), "stream_us": dict(new_sizes())}
    terminal.show(cpu_resize_tables(run), terminal.open_console())
    return run


if __name__ == "__main__":
    if not STEADY_MALLOC.items() <= os.environ.items():  # glibc reads these as a process starts.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | STEADY_MALLOC)
    runs = list(map(measure, THREADS))
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(json.dumps({"format": 1, "runs": runs}, indent=1) + "\n")
