"""The resizes that the lab checks and times."""

from resizing.cases import IMAGES, awkward_cases, case, cases, floats_only, original_cases

IMAGE_MODES = ("nearest", "bilinear", "bicubic")
FEATURES, PHOTOS, VIDEO = (32, 128, 64, 64), (64, 3, 500, 500), (16, 3, 1080, 1920)
ANTIALIASED = {"mode": "bilinear", "antialias": True}

CHECKS = [
    case((2, 3, 9, 12), (18, 24), "float32", mode="bilinear"),
    case((1, 3, 21, 17), (8, 37), "float32", mode="bicubic", layout="cl"),
    case((1, 16, 7, 6), (13, 9), "float32", mode="bilinear", layout="cl"),
    case((1, 2, 11, 13), (23, 25), "float16", mode="bilinear", layout="sliced"),
    case((1, 2, 40, 53), (7, 9), "float32", **ANTIALIASED),
    case((1, 2, 6, 5), (9, 9), "float32", mode="bicubic", align_corners=True),
    case((1, 2, 3, 5, 6), (5, 4, 11), "float32", mode="trilinear"),
    case((2, 3, 77), [110], "float32", mode="linear"),
    case((1, 2, 13, 10), (5, 7), "float32", mode="area"),
]
UINT8_CHECKS = [
    case((2, 3, 30, 41), (11, 13), "uint8", layout="cl", **ANTIALIASED),
    case((1, 3, 9, 10), (21, 17), "uint8", mode="bicubic"),
]


def in_every_mode(dtype, layout):
    resizings = [(FEATURES, 128), (FEATURES, 32), ((1, *PHOTOS[1:]), 800), (PHOTOS, 800)]
    return [
        *(
            case(shape, (side, side), dtype, mode=mode, layout=layout)
            for mode in IMAGE_MODES
            for shape, side in resizings
        ),
        case((1, 3, 16, 320, 320), (32, 512, 512), dtype, mode="trilinear", layout=layout),
        case(VIDEO, (224, 224), dtype, layout=layout, **ANTIALIASED),
    ]


GPU_WORKLOADS = [
    *(
        workload
        for dtype in ("float32", "float16")
        for layout in ("cf", "cl")
        for workload in in_every_mode(dtype, layout)
    ),
    case((4, 512, 320), [512], "float32", mode="linear"),
    # The shapes that the original authors timed.
    case((1, 3, 320, 320), (256, 256), "float32", mode="bilinear"),
    case((1, 3, 320, 320), (512, 512), "float32", mode="bilinear"),
    case((1, 3, 500, 500), (256, 256), "float32", mode="bilinear"),
    case((2, 128, 64, 46), (128, 128), "float32", mode="bilinear", layout="cl"),
    case((4, 512, 320), [256], "float32", mode="linear"),
    case((1, 3, 16, 320, 320), (8, 256, 256), "float32", mode="trilinear"),
    # Nothing here is a multiple of anything, so no access can be wide.
    case((64, 3, 501, 499), (799, 803), "float32", mode="bilinear"),
    case((64, 3, 501, 499), (799, 803), "float16", mode="bilinear"),
    case((31, 127, 63, 65), (127, 129), "float32", mode="bicubic"),
    case((31, 67, 63, 65), (127, 129), "float16", mode="bilinear", layout="cl"),
    case(PHOTOS, (800, 800), "float32", mode="bilinear", layout="sliced"),
]
UINT8_WORKLOADS = [
    case(shape, size, "uint8", layout=layout, **filtering)
    for layout in ("cf", "cl")
    for shape, size, filtering in [
        (PHOTOS, (800, 800), {"mode": "bilinear"}),
        (VIDEO, (224, 224), ANTIALIASED),
    ]
]
GPU_HEADLINE = [
    case(FEATURES, (128, 128), "float32", mode="bilinear", layout=layout) for layout in ("cf", "cl")
]

CPU_WORKLOADS = [
    *original_cases("bilinear"),
    *original_cases("bicubic"),
    *awkward_cases("bilinear"),
    *(
        case((1, 3, *lengths), (224, 224), dtype, mode="bilinear", layout=layout, antialias=True)
        for lengths in [(375, 500), (1080, 1920)]
        for dtype, layout in [("uint8", "cl"), ("uint8", "cf"), ("float32", "cf")]
    ),
]
CPU_HEADLINE = cases("bilinear", IMAGES[1:2], "float32", "cf", "cl")

FORWARD = dict(
    checks=CHECKS + UINT8_CHECKS,
    workloads={"cuda": GPU_WORKLOADS + UINT8_WORKLOADS, "cpu": CPU_WORKLOADS},
    headline={"cuda": GPU_HEADLINE, "cpu": CPU_HEADLINE},
)
BACKWARD = dict(
    checks=CHECKS,
    workloads={"cuda": GPU_WORKLOADS, "cpu": floats_only(CPU_WORKLOADS)},
    headline={"cuda": GPU_HEADLINE, "cpu": CPU_HEADLINE},
)
