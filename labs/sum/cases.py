"""The sums that the lab checks and times."""


def sums(*shapes_and_dims, **shared):
    return [dict(shape=shape, dim=dim, **shared) for shape, dim in shapes_and_dims]


def label(shape, dim=None, dtype="float16", **rest):
    extras = "".join(f" {name}={value}" for name, value in rest.items())
    return f"{list(shape)} dim={dim} {dtype}{extras}"


CHECKS = [
    dict(shape=(65504,), fill=1),
    dict(shape=(40001,), skip=3),
    *sums(((3, 4099), 1), ((301, 72), 0), ((700, 33), 1), ((2, 37, 5), 1)),
    *sums(((1, 75, 57, 20), 1), order=(0, 2, 3, 1)),
    *sums(((3, 45, 40), 1)),
]

GPU_HEADLINE = sums(((2**28,), None), ((16384, 16384), 0), ((4194304, 33), 1))
GPU_WORKLOADS = [
    *GPU_HEADLINE,
    *sums(((2**24,), None), ((65504,), None), ((16384, 16384), 1)),
    *sums(((2**25, 4), 0), ((2**25, 4), 1), ((4, 2**25), 0)),
    *sums(((256, 256, 56, 56), (0, 2, 3)), ((256, 256, 56, 56), 1)),
    # Neighbours with nothing aligned, and other types.
    *sums(((16383, 8193), 0), ((16383, 8193), 1), ((2**25, 3), 0)),
    *sums(((255, 255, 55, 55), (0, 2, 3))),
    *sums(((2**27,), None), skip=1),
    *sums(((8192, 8192), 0), ((8192, 8192), 1), dtype="float32"),
]

CPU_HEADLINE = sums(((2**24,), None), ((4096, 4096), 0), ((4096, 4096), 1))
CPU_WORKLOADS = [
    *CPU_HEADLINE,
    *sums(((4095, 4097), 0), ((4095, 4097), 1), ((2**22, 4), 0), ((2**18, 33), 1)),
    *sums(((64, 64, 56, 56), (0, 2, 3)), ((64, 64, 56, 56), 1)),
    *sums(((4096, 4096), 0), ((4096, 4096), 1), dtype="float32"),
]
