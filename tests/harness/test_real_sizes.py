"""Faults that only a workload's size shows are found with no GPU, and in little memory."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.harness.measure.mapped import is_mapped, mapping_large_arrays
from kernellab.harness.measure.nesting import arrays_in
from kernellab.harness.measure.sketch import Sketch

ROWS = 5_000_000
"""Of 4,096 floats, that is 80 GB."""
COPY = kl.Kernel.from_source(
    """__global__ void copy(float* out, const float* x, int columns) {
      const INDEX start = INDEX(blockIdx.x + blockIdx.y) * columns;
      for (int c = threadIdx.x; c < columns; c += blockDim.x) out[start + c] = x[start + c];
    }""",
    "copy",
)
CHECKS = [dict(rows=3, columns=5), dict(rows=2, columns=33)]


def normal(rng, rows, columns):
    return rng.standard_normal((rows, columns), np.float32)


def copying(inputs=normal, reference=lambda x: x, **declared):
    declared.setdefault("workloads", [dict(rows=64, columns=64), dict(rows=ROWS, columns=4096)])
    return kl.Lab("copy", inputs=inputs, reference=reference, checks=CHECKS, **declared)


def copy(out, x, index="size_t", grid=lambda x: len(x), block=lambda x: 32):
    COPY.launch(out, x, x.shape[1], grid=grid(x), block=block(x), defines={"INDEX": index})


def test_what_breaks_only_at_a_real_size_fails_and_can_be_repeated():
    lab = copying()
    lab.variant(name="right")(copy)
    lab.variant(name="int")(lambda out, x: copy(out, x, "int"))
    lab.variant(name="unsigned")(lambda out, x: copy(out, x, "unsigned"))
    lab.variant(name="tall")(lambda out, x: copy(out, x, grid=lambda x: (1, len(x))))
    lab.variant(name="wide")(lambda out, x: copy(out, x, block=lambda x: x.shape[1]))
    result = kl.verify(lab, backend="emulator", check=False, show=False)
    messages = {check.variant: check.outcome.message for check in result.failures}
    assert list(messages) == ["int", "unsigned", "tall", "wide"]
    assert "out of bounds" in messages["int"]
    assert f"the first blocks lead to element {(ROWS - 1) * 4096}" in messages["unsigned"]
    assert "grid.y is 5000000" in messages["tall"]
    assert "block.x is 4096" in messages["wide"]
    assert result.failures[0].reproduce.endswith("variant='int', workload=2)")
    again = kl.verify(lab, backend="emulator", workload=2, check=False, show=False)
    assert [check.outcome.status for check in again.checks] == [
        "ok",
        *["crashed"] * 2,
        *["error"] * 2,
    ]


@pytest.mark.parametrize("rows", [600_000, 1_200_000], ids=["negative", "positive"])
def test_a_count_that_overflows_and_idles_blocks_is_found(rows):
    source = """__global__ void flat(float* out, const float* x, int rows, int columns) {
      const long long i = blockIdx.x * 256ll + threadIdx.x, count = COUNT(rows) * columns;
      if (i < count) out[i] = x[i];
    }"""
    flat = kl.Kernel.from_source(source, "flat")
    lab = copying(workloads=[dict(rows=rows, columns=4096)])

    def launch(out, x, count="long", spare=1):
        grid = spare * -(-x.size // 256)
        flat.launch(out, x, *x.shape, grid=grid, block=256, defines={"COUNT": count})

    lab.variant(name="right")(lambda out, x: launch(out, x))
    lab.variant(name="wasteful")(lambda out, x: launch(out, x, spare=4))
    lab.variant(name="int")(lambda out, x: launch(out, x, "int"))
    (failure,) = kl.verify(lab, backend="emulator", workload=1, check=False, show=False).failures
    assert failure.variant == "int"
    assert "32-bit overflow" in failure.outcome.message


def test_an_offset_that_only_some_indices_overflow_is_found():
    source = """__global__ void pick(float* out, const float* x, const int* rows, int columns) {
      out[blockIdx.x] = x[INDEX(rows[blockIdx.x]) * columns];
    }"""
    pick = kl.Kernel.from_source(source, "pick")
    lab = copying(
        lambda rng, rows, columns: (normal(rng, rows, columns), np.int32([0, rows - 1] + [1] * 98)),
        lambda x, rows: x[rows, 0],
        workloads=[dict(rows=600_000, columns=4096)],
        outputs=lambda x, rows: np.empty(100, "f4"),
    )

    def launch(out, x, rows, index):
        pick.launch(out, x, rows, x.shape[1], grid=100, block=1, defines={"INDEX": index})

    lab.variant(name="right")(lambda out, x, rows: launch(out, x, rows, "long"))
    lab.variant(name="int")(lambda out, x, rows: launch(out, x, rows, "int"))
    (failure,) = kl.verify(lab, backend="emulator", workload=1, check=False, show=False).failures
    assert failure.variant == "int"
    assert "block 1 reads" in failure.outcome.message


def test_a_workload_that_is_too_costly_is_named_and_fails_nothing():
    lab = copying(
        lambda rng, rows, columns: np.arange(rows * columns, dtype="f4").reshape(rows, -1),
        workloads=[dict(rows=ROWS // 40, columns=4096)],
    )
    lab.variant(copy)
    result = kl.verify(lab, backend="emulator", strict=True, show=False)
    assert any("not tried in full at rows=125000" in note for note in result.notes)


def test_indices_that_only_other_blocks_would_have_written_raise_no_alarm():
    source = """
    __global__ void number(int* order) { order[blockIdx.x] = gridDim.x - blockIdx.x; }
    __global__ void pick(float* out, const float* x, const int* order) {
      out[blockIdx.x] = x[order[gridDim.x - 1 - blockIdx.x] - 1];
    }"""
    number, pick = (kl.Kernel.from_source(source, name) for name in ("number", "pick"))
    lab = copying(workloads=[dict(rows=1000, columns=1002)])

    @lab.variant
    def indirect(out, x):
        number.launch(order := kl.scratch(x.size, "int32"), grid=x.size, block=1)
        pick.launch(out, x, order, grid=x.size, block=1)

    assert kl.verify(lab, backend="emulator", show=False)


def scaled_in_place(rng, rows, columns):
    x = rng.random((rows, columns))
    x += 5
    return x


@pytest.mark.parametrize(
    ("inputs", "low", "high"),
    [
        (normal, -6, 6),
        (lambda rng, rows, columns: (9 + normal(rng, rows, columns) / 9).astype("f2"), 8, 10),
        (lambda rng, rows, columns: rng.integers(3, 7, size=(rows, columns)), 3, 6),
        (lambda rng, rows, columns: kl.random_array(rng, (rows, columns), "bf16") / 9, -1, 1),
        (lambda rng, rows, columns: np.full((rows, columns), 2.0), 2, 2),
        (scaled_in_place, 5, 6),
    ],
)
def test_a_workloads_arrays_keep_their_shapes_and_ranges_in_no_memory(inputs, low, high):
    lab = copying(inputs, lambda x: (x[:, ::-1], x.sum(1)))
    with mapping_large_arrays():
        same, sums, x = Sketch(lab, lab.workloads[1], 0, may_guess=True).arguments()
    assert [same.shape, sums.shape, x.shape] == [(ROWS, 4096), (ROWS,), (ROWS, 4096)]
    assert all(map(is_mapped, (same, sums, x)))
    assert low <= x[-1].min() <= x[-1].max() <= high
    assert x[-1].any()


def test_a_length_that_is_in_no_proportion_to_the_inputs_is_left_to_the_reference():
    lab = copying(reference=lambda x: x[:, 2:], workloads=[dict(rows=600, columns=600)])
    with mapping_large_arrays():
        sketch = Sketch(lab, lab.workloads[0], 0, may_guess=True)
        assert (sketch.outputs[0].shape, sketch.is_guessed) == ((600, 598), False)


def test_large_tensors_take_no_memory_beside_their_real_indices():
    torch = pytest.importorskip("torch")
    lab = copying(
        lambda rng, rows, columns: (
            torch.randn(rows, columns).half(),
            torch.randint(9, (rows,)) + 1,
        ),
        lambda table, index: table[index],
    )
    with mapping_large_arrays():
        out, table, index = arrays_in(Sketch(lab, lab.workloads[1], 0, may_guess=True).arguments())
    assert (out.shape, out.dtype, table.shape) == ((ROWS, 4096), np.float16, (ROWS, 4096))
    assert (index.min(), index.max()) == (1, 9)
