"""Where wgmma finds its matrices in shared memory: descriptors, swizzles and transposes."""

from functools import partial

from families.wgmma import descriptor, wgmma

THREADS = 128
product = partial(wgmma, values="whole", words=64)


def layouts(swizzle):
    """Packed tiles, spread ones, a step along a row, and a start that is off the pattern's."""
    row = swizzle or 16
    yield descriptor(1024, 2048, 8 * row, swizzle)
    yield descriptor(2048, 3072, 1536, swizzle)
    yield descriptor(1024 + 32, 2048, 1024, swizzle)
    yield descriptor(384, 2048, 1024, swizzle)
    if swizzle:
        yield descriptor(384, 2048, 1024, swizzle, base=3)
        yield descriptor(1024, 2048, 1024, swizzle, base=5)


def forms(swizzle):
    for index, layout in enumerate(layouts(swizzle)):
        for flag in (0, 1):
            n = 136 if flag and index < 2 else 24
            yield product("f32.f16.f16", n, b=layout, transposes=(0, flag))
            yield product("f32.bf16.bf16", 8, a=layout, b=descriptor(), transposes=(flag, 0))
    layout = next(layouts(swizzle))
    for types in ("f16.f16.f16", "f32.tf32.tf32", "f32.e4m3.e4m3", "s32.s8.s8"):
        yield product(types, 16, a=layout + 512, b=layout)


FORMS = [
    *(form for swizzle in (0, 32, 64, 128) for form in forms(swizzle)),
    product("f32.bf16.bf16", 256, a=descriptor(0, 16, 1024, 128), b=descriptor(0, 16, 1024, 128)),
]
