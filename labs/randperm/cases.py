"""The permutations that the lab checks and times."""


def sizes(*lengths, dtype="int64"):
    return [dict(n=n, dtype=dtype) for n in lengths]


def label(n, dtype="int64"):
    return f"n={n} {dtype}"


CHECKS = [*sizes(1, 10, 256, 257, 1024, 2500), *sizes(10, 2049, dtype="float16")]

GPU_HEADLINE = [*sizes(10, dtype="float16"), *sizes(30_000, 10**6)]
GPU_WORKLOADS = [
    *GPU_HEADLINE,
    # PyTorch turns from the host shuffle to the sort at 30,000. These show where the two cross.
    *sizes(10, 100, 1000, 3000, 10_000, 29_999, 100_000, 10**7, 10**8),
    *sizes(2049, dtype="float16"),
    *sizes(2**20 + 1, 2**24, dtype="int32"),
]

CPU_HEADLINE = sizes(1000, 10**6)
CPU_WORKLOADS = [*CPU_HEADLINE, *sizes(10, 10**7), *sizes(2**20 + 1, dtype="int32")]
