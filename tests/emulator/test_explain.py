from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import kernellab as kl
from kernellab.cli import app
from kernellab.harness.commands.explain.bottleneck import rank_suspects
from kernellab.harness.records import storage
from kernellab.harness.records.explain import Access, Compilation, KernelModel
from kernellab.report.explain_tables import ADVICE
from kernellab.report.terminal import as_text

LAB = str(Path(__file__).parent / "classics/transposes.py")


@pytest.fixture(scope="module")
def result():
    return kl.explain(LAB, all_configs=True, show=False)


def test_each_flaw_is_named_with_its_line(result):
    naive, unpadded, padded, skipped = result.explanations
    assert (naive.bottleneck, naive.reason) == (
        "uncoalesced access",
        "naive.cu:3 writes `out` in 32.0 sectors a request, and uses 12% of them.",
    )
    assert (unpadded.bottleneck, unpadded.reason) == (
        "bank conflicts",
        "transpose.cu:13 reads `tile` with 32-way bank conflicts.",
    )
    assert (padded.bottleneck, padded.total("conflicts")) == ("memory bandwidth", 0)
    assert padded.memory_bytes == padded.needed_bytes == 2 * 256 * 256 * 4
    assert (skipped.outcome.status, result["tiled"]) == ("skipped", unpadded)
    assert "This is a model" in repr(result)


def test_the_verdict_quotes_the_line_says_what_to_try_and_fits_80_columns(result):
    lines = as_text(result.blocks(), 80).splitlines()
    assert any(line.startswith("naive") and line.endswith("uncoalesced access") for line in lines)
    advice = lines.index(f"Try {ADVICE['bank conflicts']}.")
    assert "tile[" in lines[advice - 1]


def test_the_trace_shows_what_each_thread_touched(result):
    trace = result.trace("naive")
    writes = trace[(trace["operation"] == "write") & (trace["block"] == 0)]
    np.testing.assert_array_equal(writes["offset"], np.arange(128) * 256 * 4)
    tile = result.trace("tiled", {"padding": 1})
    assert tile[tile["space"] == "shared"]["offset"].max() == (31 * 33 + 31) * 4
    with pytest.raises(KeyError, match="choose from naive"):
        result.trace("tiled", {"padding": 2})


def test_the_command_shows_code_for_an_architecture_and_saves_it(tmp_path):
    pytest.importorskip("cuda.bindings")
    options = ["--variant", "TILED", "--arch", "7.5", "--ptx", "--set", "side=64"]
    done = CliRunner().invoke(app, ["explain", LAB, *options, "--json", str(tmp_path / "run")])
    assert done.exit_code == 0
    assert "side=64, modelled for sm_75" in done.output
    assert "st.shared" in done.output
    built = storage.read(tmp_path / "run").explanations[0].main_kernel.compilation
    assert (built.shared_bytes, built.spill_bytes, built.occupancy) == (4096, 0, 1)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--case", "1", "--variant", "overrun"], 1, "naive.cu:3: out of bounds"),
        (["--arch", "sm_1"], 2, "unknown architecture"),
        (["--backend", "cpu"], 2, "models CUDA kernels"),
        (["--workload", "1", "--case", "1"], 2, "not both"),
        (["--workload", "9"], 2, "Nothing that was chosen"),
    ],
)
def test_trouble_is_named(options, status, message):
    done = CliRunner().invoke(app, ["explain", LAB, *options])
    assert (done.exit_code, message in done.output) == (status, True)
    assert "Traceback" not in done.output


# A streaming read of 64 MB in float4s, which nothing holds back.
NBYTES, REQUESTS = 1 << 26, 1 << 17
READ = Access("k.cu", 1, "", "x", "global", "read", REQUESTS, REQUESTS * 32, NBYTES, NBYTES // 32,
              REQUESTS * 4, 0, 0, 16)  # fmt: skip
BUILT = Compilation(32, 0, 0, 0, 40, 0, 1, 1.0, "warps")
STREAM = KernelModel("k", 1, (1 << 14,), (256,), 1 << 22, (READ,), NBYTES, 0, 0, 1 << 14, 1 << 14,
                     compilation=BUILT)  # fmt: skip
ATOMIC = replace(READ, operation="atomic", hottest=1 << 22)


@pytest.mark.parametrize(
    ("changes", "flops", "name"),
    [
        ({}, 0, "memory bandwidth"),
        ({}, 100 * NBYTES, "arithmetic"),
        ({"memory_bytes": 3 * NBYTES}, 0, "extra traffic"),
        ({"launches": 100, "blocks": 1 << 14}, 0, "launches"),
        ({"accesses": (READ, ATOMIC)}, 0, "atomic contention"),
        ({"blocks": 1 << 17, "block": (32,)}, 0, "small blocks"),
        ({"blocks": 8, "threads": 2048}, 0, "too few threads"),
        ({"compilation": replace(BUILT, occupancy=0.125)}, 0, "low occupancy"),
        ({"compilation": replace(BUILT, instructions=400)}, 0, "instructions"),
        ({"compilation": replace(BUILT, spill_bytes=4)}, 0, "register spills"),
        ({"accesses": (replace(READ, requests=REQUESTS * 8, lanes=REQUESTS * 256),)}, 0,
         "memory latency"),
    ],
)  # fmt: skip
def test_the_costliest_suspect_is_named(changes, flops, name):
    assert rank_suspects([replace(STREAM, **changes)], NBYTES, flops)[0].name == name
    assert name in ADVICE
