"""Tunes, compares and times the labs in own_kernels/ as a user would, from a temporary folder.

python benchmarks/own_kernels.py [FILE.json [PART ...]]

It needs a GPU, PyTorch and the extras `tune` and `cluster`. Every part starts with an empty
compile cache and an empty store.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from functools import partial
from itertools import permutations
from pathlib import Path

import torch
from recording import record

import kernellab as kl
from kernellab.harness.commands.compare import compare
from kernellab.harness.lab.loading import load
from kernellab.harness.records import settings_text, storage

LABS = Path(__file__).resolve().with_suffix("")
UNCHANGED_RUNS = 7
PROFILED_CALLS = 15
LEAST_PROFILED_US = 300


def command(*words):
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "kernellab", *words], stdout=sys.stderr)
    return {"exit_status": done.returncode, "seconds": round(time.monotonic() - began, 1)}


def winners(tuning):
    return {
        each.workload: {
            "config": each.winner().config,
            "us": each.winner().time_us,
            "ties": len(each.ties()),
            "limit_us": round(each.limit_us, 1),
        }
        for each in tuning.contests
    }


def failures(tuning):
    rows = (row for each in tuning.contests for row in each.rows if not row.timing)
    return [{"config": row.config, "status": row.outcome.status} for row in rows]


def rmsnorm():
    exports = ["--json", "run.json", "--header", "best.h", "--csv", "all.csv", "--t4", "t4.json"]
    return {
        "lines": len(Path("rmsnorm.py").read_text().splitlines()),
        "verify": command("verify", "rmsnorm.py", "--backend", "cuda"),
        "tune": command("tune", "rmsnorm.py", *exports),
        "winners": winners(*storage.read("run.json").tunings),
        "looked_up": kl.tuned_config("rmsnorm.py", parameters={"cols": 256}),
        "header": Path("best.h").read_text().splitlines(),
        "csv_trials": len(Path("all.csv").read_text().splitlines()) - 1,
        "t4_trials": len(json.loads(Path("t4.json").read_text())["results"]),
    }


def matmul():
    words = ("tune", "matmul.py", "--timeout", "1", "--json", "run.json")
    first, (tuning,) = command(*words), storage.read("run.json").tunings
    search = kl.tune("matmul.py", trials=40, timeout=1, store="other", check=False, show=False)
    return {
        "configs": len(tuning.contests[0].rows),
        "cores": len(os.sched_getaffinity(0)),
        "tune": first,
        "tune_again": command(*words),
        "failures": failures(tuning),
        "winners": winners(tuning),
        "winners_of_40_trials": winners(*search.tunings),
    }


def replace_in(name, old, new):
    before, found, after = Path(name).read_text().partition(old)
    assert found, f"{name} no longer holds {old}"
    Path(name).write_text(before + new + after)


def gate():
    """Every run has a worker process, and so a GPU context and allocations, of its own."""
    runs = [kl.bench("sizes.py", show=False) for _ in range(UNCHANGED_RUNS)]
    pairs = list(permutations(runs, 2))
    changes = [each for old, new in pairs for each in compare([old], [new]).changes]
    # A twentieth of the rows are now computed twice.
    replace_in("rmsnorm.py", "grid=rows,", "grid=rows + rows // 20,")
    replace_in("rmsnorm.cu", "blockIdx.x", "(blockIdx.x % (gridDim.x / 21 * 20))")
    storage.save(runs[-1], "old.json")
    storage.save(slowed := kl.bench("sizes.py", show=False), "new.json")
    return {
        "unchanged": {
            "runs": len(runs),
            "comparisons": len(pairs),
            "alarms": sum(each.verdict.is_alarm for each in changes),
            "verdicts": Counter(each.verdict for each in changes),
            "largest_change": {
                workload: max(abs(change(each)) for each in changes if each.workload == workload)
                for workload in dict.fromkeys(each.workload for each in changes)
            },
        },
        "planted": {
            "compare": command("compare", "old.json", "new.json"),
            "caught_against": sum(bool(compare([run], [slowed]).alarms) for run in runs),
            "rows": {
                f"{each.workload} {settings_text(each.row.config)}": [change(each), each.verdict]
                for each in compare(runs[-1:], [slowed]).changes
            },
        },
    }


def change(row):
    return round(row.new_us / row.old_us - 1, 4)


def profiled_us(call, kernel):
    """The kernel's median by CUPTI, with other data in L2 before each call."""
    other = torch.zeros(64 << 20, device="cuda")
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_CALLS):
            other.sum()
            call()
        torch.cuda.synchronize()
    return statistics.median(each.device_time for each in profile.events() if kernel in each.name)


def timer():
    rows = {}
    tiles = dict(BM=64, BN=64, BK=16, TM=4, TN=4)
    for file, config, kernel, shapes in (
        ("sizes.py", {"BLOCK": 512}, "rmsnorm", lambda rows, cols: [(rows, cols)] * 2 + [(cols,)]),
        ("matmul.py", tiles, "matmul", lambda n: [(n, n)] * 3),
    ):
        (rung,) = load(file)[0].lab.variants.values()
        for each in kl.bench(file, config=config, show=False).measurements:
            if (ours_us := each.rows[0].time_us) >= LEAST_PROFILED_US:
                arrays = [torch.randn(shape, device="cuda") for shape in shapes(**each.parameters)]
                theirs_us = profiled_us(partial(rung.function, *arrays, **config), kernel)
                rows[f"{kernel} {each.workload}"] = {
                    "ours_us": ours_us,
                    "profiler_us": round(theirs_us, 2),
                    "difference": round(ours_us / theirs_us - 1, 4),
                }
    return rows


def cluster():
    from distributed import LocalCluster

    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, host="127.0.0.1", scheduler_kwargs=private) as dask:
        done = command(
            "tune",
            "matmul.py",
            "--config",
            "BK=8,TM=4",
            "--timeout",
            "1",
            "--json",
            "run.json",
            "--scheduler",
            dask.scheduler_address,
        )
    (tuning,) = storage.read("run.json").tunings
    return {
        "device": tuning.machine.device,
        "configs": len(tuning.contests[0].rows),
        "tune": done,
        "failures": failures(tuning),
        "winners": winners(tuning),
    }


def in_new_folder(part):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(LABS, folder, dirs_exist_ok=True)
        os.environ.update(XDG_CACHE_HOME=folder, XDG_DATA_HOME=folder)
        began, result = time.monotonic(), part()
    print(f"{part.__name__}, in {time.monotonic() - began:.0f} s: {result}", file=sys.stderr)
    return result


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rmsnorm, matmul, gate, timer, cluster)}
    record({name: in_new_folder(parts[name]) for name in sys.argv[2:] or parts}, *sys.argv[1:2])
