"""One-line bugs in six classic kernels: each must be caught, at the right line and argument."""

import numpy as np
import pytest

from kernellab.backends.emulator.findings import FindingError

PROGRAMS = ("scan", "stencil", "matmul", "histogram", "transpose", "maximum")
BOUNDS, RACE, BARRIER = "out of bounds", "race", "divergent barrier"
UNWRITTEN = "uninitialised shared memory"

# The right text, the wrong text, the kind of bug, its argument, and text on a line to blame.
BUGS = {
    "scan": [
        ("i < n ? x[i] : 0", "x[i]", BOUNDS, "x", "x[i]"),
        ("if (i < n) out", "if (i <= n) out", BOUNDS, "out", "out[i]"),
        ("t >= reach ?", "t >= reach - 1 ?", BOUNDS, "sums", "addend ="),
        ("__syncthreads();  // The neighbour has written.", "", RACE, "sums", "addend ="),
        ("__syncthreads();  // The neighbour has read.", "", RACE, "sums", "+= addend"),
        ("__syncthreads();  // The neighbour has read.", "__syncwarp();", RACE, "sums", "+= add"),
        ("reach < kBlock", "reach <= t", BARRIER, None, "__syncthreads"),
        ("sums[t] = i < n ? x[i] : 0", "if (i < n) sums[t] = x[i]", UNWRITTEN, "sums", "sums[t"),
    ],
    "stencil": [
        ("y >= 0 && ", "", BOUNDS, "image", "image["),
        ("y < height &&", "y <= height &&", BOUNDS, "image", "image["),
        ("cell < kSide * kSide", "cell <= kSide * kSide", BOUNDS, "tile", "tile[cell]"),
        ("cell < kSide * kSide", "cell < kTile * kTile", UNWRITTEN, "tile", "total +="),
        ("__syncthreads();", "", RACE, "tile", "total +="),
        (" || column >= width", "", RACE, "out", "out["),
    ],
    "matmul": [
        ("__syncthreads();  // Both tiles are loaded.", "", RACE, "a_tile", "total +="),
        ("__syncthreads();  // Both tiles are used up.", "", RACE, "a_tile", "total +="),
        ("k < kTile", "k <= kTile", BOUNDS, "b_tile", "total +="),
        ("row < rows && start", "start", BOUNDS, "a", "a[row"),
        ("start + ty < inner && ", "", BOUNDS, "b", "b[(start"),
        ("total = 0;", "total = 0; if (row >= rows) return;", UNWRITTEN, "b_tile", "+="),
        ("__syncthreads();  // Both tiles are loaded.", "if (tx) __syncthreads();", RACE, "b_tile",
         "total +="),
    ],
    "histogram": [
        ("atomicAdd(&bins[x[i]], 1)", "bins[x[i]] += 1", RACE, "bins", "x[i]"),
        ("atomicAdd(&counts[bin], bins[bin])", "counts[bin] += bins[bin]", RACE, "counts", "+="),
        ("bins[bin] = 0;", ";", UNWRITTEN, "bins", "x[i]"),
        ("__syncthreads();  // The bins are zero.", "", RACE, "bins", "= 0"),
        ("__syncthreads();  // The bins are final.", "", RACE, "bins", "counts[bin]"),
        ("bins[x[i]]", "bins[(char)x[i]]", BOUNDS, "bins", "x[i]"),
        ("bins[bin] = 0;", "bins[bin] = counts[bin] = 0;", RACE, "counts", "= 0"),
    ],
    "transpose": [
        ("__syncthreads();", "", RACE, "tile", "tile[lane][y]"),
        ("__syncthreads();", "if (threadIdx.y < 4) __syncthreads();", RACE, "tile", "[lane][y]"),
        ("top + y < rows && ", "", BOUNDS, "x", "x[(top"),
        ("left + y < columns && ", "", UNWRITTEN, "tile", "tile[lane][y]"),
        ("(left + y) * rows", "(left + y) * columns", BOUNDS, "out", "out["),
    ],
    "maximum": [
        ("const float4*>(x)[i]", "const float4*>(x + 1)[i]", "misaligned access", "x", "float4 v"),
        ("__threadfence();", "", RACE, "partials", "__ldcg"),
        ("__threadfence();", "__threadfence_block();", RACE, "partials", "__ldcg"),
        ("== gridDim.x - 1", "== gridDim.x - 2", RACE, "partials", "partials[blockIdx.x]"),
        ("t < blockDim.x / 32 ? of_warp[t] : best", "of_warp[t]", UNWRITTEN, "of_warp", "t < 32"),
        ("if (t < 32) best", "if (t < 16) best", "warp deadlock", None, "__shfl_xor_sync"),
        ("0xffffffff", "0xffff", "wrong warp mask", None, "__shfl_xor_sync"),
        ("__syncthreads();  // The verdict is in.", "", RACE, "is_last", "is_last"),
        ("__syncthreads();  // Every warp has reported.", "if (t < 64) __syncthreads();", BARRIER,
         None, "t < 64"),
    ],
}  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_correct_kernels_pass(classics, program, cuda_backend):
    np.testing.assert_array_equal(*classics.run(program, cuda_backend))


@pytest.mark.parametrize(
    ("program", "right", "wrong", "kind", "argument", "blamed"),
    [
        pytest.param(program, *bug, id=f"{program}-{number}")
        for program, bugs in BUGS.items()
        for number, bug in enumerate(bugs)
    ],
)
def test_a_planted_bug_is_caught(classics, program, right, wrong, kind, argument, blamed):
    source = classics.source(program)
    assert source.count(right) == 1
    with pytest.raises(FindingError) as caught:
        classics.run(program, "emulator", source.replace(right, wrong))
    finding = caught.value.finding
    assert (finding.kind, finding.argument) == (kind, argument)
    lines = [line for actor in finding.actors for line in actor.lines if blamed in line.text]
    assert lines
    assert f"{program}.cu:{lines[0].number}: {lines[0].text}" in str(caught.value)
