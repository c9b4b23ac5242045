"""The joins that the lab checks and times."""


def join(shape, lengths, dim=1, dtype="float16", layout="cl", **rest):
    """Inputs of `shape` with these `lengths` along `dim`. A number is that many equal inputs."""
    lengths = [shape[dim]] * lengths if isinstance(lengths, int) else lengths
    shapes = tuple((*shape[:dim], length, *shape[dim + 1 :]) for length in lengths)
    return dict(joins=(shapes,), dim=dim, dtype=dtype, layout=layout, **rest)


def squeezenet(batch, dtype):
    """The eight joins of one forward pass of SqueezeNet 1.1."""
    sizes = ((64, 55), (128, 27), (192, 13), (256, 13))
    joins = [((batch, channels, side, side),) * 2 for channels, side in sizes for _ in range(2)]
    return dict(joins=tuple(joins), dim=1, dtype=dtype, layout="cl")


def label(joins, dim, dtype, layout, skip=0):
    shapes = joins[0]
    if len(joins) > 1:
        what = f"SqueezeNet's {len(joins)} joins, batch {shapes[0][0]}"
    elif len(set(shapes)) == 1:
        what = f"{len(shapes)}x{list(shapes[0])} dim={dim}"
    else:
        lengths = [str(length) for length in shapes[0]]
        lengths[dim] = "+".join(str(shape[dim]) for shape in shapes)
        what = f"[{', '.join(lengths)}] dim={dim}"
    return f"{what} {dtype} {layout}" + (f" skip={skip}" if skip else "")


CHECKS = [
    join((2, 16, 5, 7), 2),
    join((2, 3, 33, 35), (3, 1)),
    join((1, 67, 3, 5), (67, 0, 33), skip=1),
    join((2, 8, 2, 3, 4), (4, 1), dim=4),
    join((2, 5, 3, 4), 2, layout="cl+cf"),
    join((3, 9), 11, dim=0, layout="cf"),
]

GPU_HEADLINE = [
    squeezenet(1, "float32"),
    join((256, 64, 55, 55), 2),
    join((64, 3, 512, 512), (3, 1)),
]
GPU_WORKLOADS = [
    *GPU_HEADLINE,
    # PyTorch's contiguous(memory_format=...) leaves a lone channel, and so the result, like this.
    join((64, 3, 512, 512), (3, 1), layout="cl+cf"),
    join((1, 64, 55, 55), 2, dtype="float32"),
    join((256, 64, 55, 55), 2, dtype="float32"),
    join((256, 64, 55, 55), 2, layout="cf"),
    join((256, 256, 13, 13), 2),
    join((64, 67, 128, 128), (67, 33)),
    join((64, 64, 128, 128), 2, dim=3),
    join((2**24, 1), 3, dtype="float32", layout="cf"),
    join((64, 1025), 1000, dim=0, layout="cf"),
    squeezenet(64, "float16"),
    # Neighbours with nothing aligned, other types and mixed layouts.
    join((63, 3, 511, 513), (3, 1), dtype="uint8"),
    join((255, 63, 55, 55), (63, 65), layout="cf", skip=1),
    join((8, 24, 31, 63, 63), (24, 8, 5)),
    join((64, 64, 128, 128), 2, layout="cl+cf"),
]

CPU_HEADLINE = [
    squeezenet(1, "float32"),
    join((32, 64, 55, 55), 2, dtype="float32"),
    join((8, 3, 224, 224), 2, dtype="float32"),
]
CPU_WORKLOADS = [
    *CPU_HEADLINE,
    join((1, 64, 55, 55), 2, dtype="float32"),
    join((1, 128, 27, 27), 2, dtype="float32"),
    join((1, 192, 13, 13), 2, dtype="float32"),
    join((1, 256, 13, 13), 2, dtype="float32"),
    join((8, 3, 223, 225), (3, 1), dtype="uint8"),
    join((7, 67, 53, 57), (67, 33), dtype="float32"),
    join((7, 63, 55, 55), (63, 65), dtype="float32", layout="cf", skip=1),
    join((8, 64, 55, 55), 2, dtype="float32", layout="cl+cf"),
]
