"""The resizes that the lab checks and times."""

from resizing.cases import IMAGES, awkward_cases, case, cases, floats_only, original_cases

from .launches import FLOATS


def doubled(side, rank, dtype):
    return case((8, 32, *[side] * rank), [2 * side] * rank, dtype)


CHECKS = [
    case((2, 3, 33), [72], "float32"),
    case((1, 2, 26), [22], "float32"),
    case((2, 3, 9, 12), (18, 24), "float16"),
    case((1, 2, 3, 4), (48, 64), "float16"),
    case((1, 5, 7, 5), (11, 13), "float32", mode="nearest-exact"),
    case((1, 2, 28, 40), (4, 16), "float32"),
    case((2, 1, 3, 5, 4), (5, 9, 8), "float32"),
    case((1, 3, 6, 7), (13, 16), "float32", layout="sliced"),
    case((0, 3, 4, 4), (8, 8), "float32"),
]

GPU_WORKLOADS = [
    *(doubled(32 << n, 1, dtype) for n in range(7) for dtype in FLOATS),
    *(doubled(32 << n, 2, dtype) for n in range(5) for dtype in FLOATS),
    *(doubled(32, 3, dtype) for dtype in FLOATS),
    doubled(64, 3, "float16"),
]
CPU_WORKLOADS = [*original_cases("nearest"), *awkward_cases("nearest")]
HEADLINE = {
    "cuda": [doubled(256, 2, "float16")],
    "cpu": cases("nearest", IMAGES[1:2], "float32", "cf"),
}

FORWARD = dict(
    checks=CHECKS, workloads={"cuda": GPU_WORKLOADS, "cpu": CPU_WORKLOADS}, headline=HEADLINE
)
BACKWARD = FORWARD | dict(workloads={"cuda": GPU_WORKLOADS, "cpu": floats_only(CPU_WORKLOADS)})
