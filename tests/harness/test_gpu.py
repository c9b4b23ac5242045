"""What only a GPU can show: checks on the device, recovery from faults, and the timer."""

from pathlib import Path

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.kernel import prepare_launch
from kernellab.backends.occupancy import occupancy
from kernellab.backends.registry import get_backend
from kernellab.harness.measure import sanitizer
from kernellab.harness.measure.memory import memory_of

pytestmark = pytest.mark.gpu

LABS = Path(__file__).with_name("labs")
MISTAKES = ["none", "short", "long", "writes_input", "wild_write", "slow", "off_by_one"]


def scale_lab(*mistakes):
    kernel = kl.Kernel(LABS / "scale.cu", "scale")
    lab = kl.Lab(
        "scale",
        inputs=lambda rng, n: kl.random_array(rng, n, "float32"),
        reference=lambda x: 2 * x,
        outputs=lambda x: np.empty(x.shape, x.dtype),
        slices=lambda rng, x: [((x[: 1 << 20 : 5],), slice(0, 1 << 20, 5))],
        checks=[{"n": 1001}],
        workloads=[{"n": 10_000_001}],
        peers={"torch": lambda x: lambda: 2 * x, "cupy": lambda x: lambda: 3 * x},
    )

    @lab.variant(configs={"mistake": mistakes})
    def scale(out, x, *, mistake):
        kernel.launch(out, x, x.size, MISTAKES.index(mistake), grid=x.size // 256 + 1, block=256)

    return lab


def test_every_broken_config_of_a_large_workload_ends_as_a_labelled_row():
    lab = scale_lab(*MISTAKES[1:], "none")
    (measured,) = kl.bench(lab, timeout=1, check=False, show=False).measurements
    rows = {row.config["mistake"]: row for row in measured.rows}
    assert "the last 3 elements were never written" in rows["short"].outcome.message
    assert "1 element was written past its end" in rows["long"].outcome.message
    assert "(x): the last element was changed" in rows["writes_input"].outcome.message
    assert rows["wild_write"].outcome.status == "crashed"
    assert rows["slow"].outcome.status == "timed out"
    assert rows["off_by_one"].outcome.status == "wrong"
    assert [name for name, row in rows.items() if row.timing] == ["none"]
    assert rows["none"].timing.extra_bytes == 0
    assert not rows["none"].timing.host_bound
    assert rows["none"].outcome.main_launch.occupancy == 1


def test_a_peer_that_computes_something_else_is_not_timed():
    pytest.importorskip("cupy")
    (measured,) = kl.bench(scale_lab("none"), peers=True, show=False).measurements
    assert {row.name: row.outcome.status for row in measured.peers()} == {
        "torch": "ok",
        "cupy": "wrong",
    }


def test_a_call_that_waits_for_the_device_is_host_bound_and_scratch_is_counted():
    lab = scale_lab("none")
    lab.host_timed = True
    scale = lab.variants["scale"].function

    @lab.variant
    def waiting(out, x):
        kl.scratch(1000, "int32", zeroed=True).get()
        scale(out, x, mistake="none")

    queued, waited = (row.timing for row in kl.bench(lab, show=False).measurements[0].rows)
    assert (queued.host_bound, waited.host_bound) == (False, True)
    assert waited.extra_bytes == 4000
    assert queued.wall_us is not None


@pytest.mark.skipif(sanitizer.find_program() is None, reason="needs compute-sanitizer")
def test_the_sanitizer_sees_an_overrun_of_one_element():
    overrun, clean = kl.verify(scale_lab("long", "none"), sanitize=True, check=False).checks
    assert "Invalid __global__ write" in overrun.outcome.message
    assert "scale.cu:7" in overrun.outcome.message
    assert clean.outcome.status == "ok"


@pytest.mark.skipif(sanitizer.find_program() is None, reason="needs compute-sanitizer")
def test_racecheck_fails_a_race_that_gives_the_right_answer():
    source = """__global__ void race(float* out, const float* x, bool is_racy) {
      __shared__ volatile float cell;
      if (threadIdx.x == 0) cell = x[0];
      __syncthreads();
      if (is_racy && threadIdx.x == 32) cell = x[0];
      out[threadIdx.x] = cell;
    }"""
    kernel = kl.Kernel.from_source(source, "race")
    lab = kl.Lab("race", inputs=lambda rng: np.ones(64, "f4"), reference=np.copy, checks=[{}])

    @lab.variant(configs={"is_racy": [True, False]})
    def race(out, x, is_racy):
        kernel.launch(out, x, is_racy, grid=1, block=64)

    racy, clean = kl.verify(lab, sanitize="racecheck", check=False).checks
    assert "Race reported" in racy.outcome.message
    assert clean.outcome.status == "ok"


def test_a_device_digest_sees_every_byte_and_where_it_lies():
    memory = memory_of(get_backend("cuda"))
    contents = np.random.default_rng(0).integers(256, size=100_003, dtype=np.uint8)
    span = memory.allocate(contents.size)
    digest, seen = memory.digester([span]), set()
    changed = [contents ^ (np.arange(contents.size) == n) for n in (0, 15, 50_000, 100_002)]
    swapped = np.r_[contents[16:32], contents[:16], contents[32:]]
    for version in (contents, *changed, swapped, contents):
        memory.write(span, version)
        seen.add(digest()[0])
    assert len(seen) == 6


@pytest.mark.parametrize("values", [1, 30, 70, 150])
def test_occupancy_agrees_with_the_driver(values):
    source = """__global__ void hold(float* x) {
      float kept[VALUES];
      _Pragma("unroll") for (int i = 0; i < VALUES; ++i) kept[i] = ((volatile float*)x)[i];
      _Pragma("unroll") for (int i = 0; i < VALUES; ++i) ((volatile float*)x)[i] = kept[i];
    }"""
    backend, kernel = get_backend("cuda"), kl.Kernel.from_source(source, "hold")
    launch = prepare_launch(kernel, backend, [None], grid=1, block=1, defines={"VALUES": values})
    function, registers = launch.program.function, launch.program.resources.registers
    for threads in (1, 32, 33, 96, 160, 256, 416, 1024):
        for shared in (0, 1, 5000, 20_000, 48 * 1024, backend.max_shared_bytes):
            ours = occupancy(backend.device.architecture, threads, registers, shared)
            assert ours.blocks == function.resident_blocks(threads, shared), (threads, shared)
