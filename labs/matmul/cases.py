"""The products that the lab checks and times."""


def products(*sizes):
    return [dict(m=m, n=n, k=k) for m, n, k in sizes]


def label(m, n, k):
    return f"m={m} n={n} k={k}"


CHECKS = products(
    (256, 256, 64),  # Several whole tiles.
    (128, 128, 320),  # Enough along k to go round a ring of stages.
    (72, 136, 88),  # Every edge cuts a tile, but rows start at multiples of 16 bytes.
    (1100, 8, 136),  # More tiles than the emulator has multiprocessors.
    (37, 67, 21),
    (1, 1, 1),
)

HEADLINE = products((4096, 4096, 4096))
WORKLOADS = [
    *HEADLINE,
    *products((8192, 8192, 8192), (2048, 2048, 2048), (1024, 1024, 1024), (256, 256, 256)),
    # A transformer's layer in training and in decoding, and a short and a long sum.
    *products((4096, 14336, 4096), (16, 4096, 4096), (128, 8192, 8192)),
    *products((8192, 8192, 256), (256, 256, 16384)),
    # Edges that cut tiles, and rows that the copy engine cannot take as they are.
    *products((3000, 5000, 2000), (4095, 4097, 4093)),
]
