"""A warpgroup's matrix products: sums of every type, on values from subnormal to overflowing."""

from forms import Form, spellings, vector
from operands import element_bits

SWIZZLE_CODES = {0: 0, 128: 1, 64: 2, 32: 3}


def descriptor(start=0, leading=128, stride=256, swizzle=0, base=0):
    """All of a descriptor but the address of the tile. Offsets and the swizzle are in bytes."""
    fields = (start >> 4, leading >> 4 << 16, stride >> 4 << 32, base << 49)
    return sum(fields) | SWIZZLE_CODES[swizzle] << 62


def wgmma(types, n, *, a=None, b, values, words, accumulate=1, signs="1, 1", transposes=(0, 0)):
    """`a` and `b` are descriptors. Without `a`, that matrix is in registers."""
    d_type, a_type, b_type = types.split(".")[-3:]
    d, a_kind, b_kind = (f"{t}x{32 // element_bits(t)}:{values}" for t in (d_type, a_type, b_type))
    count = n * element_bits(d_type) // 64
    opcode = f"wgmma.mma_async.sync.aligned.m64n{n}k{256 // element_bits(a_type)}.{types}"
    tail = "" if d_type == "s32" else f", {signs}"
    if element_bits(a_type) == 16:
        tail += "".join(f", {flag}" for flag in transposes[a is None :])
    copies = " ".join(f"mov.b32 ${index}, ${count + index};" for index in range(count))
    code = f""".reg .b64 %a, %b; .reg .pred %keep;
    cvt.u64.u32 %b, %tile; shr.u64 %b, %b, 4; add.u64 %a, %b, {a or 0}; add.u64 %b, %b, {b};
    setp.ne.b32 %keep, {accumulate}, 0; {copies}
    wgmma.fence.sync.aligned;
    {opcode} {vector(0, count)}, {vector(2 * count, 4) if a is None else "%a"}, %b, %keep{tail};
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0;"""
    name = f"{opcode} {'registers' if a is None else hex(a)}, {b:#x}, {accumulate}{tail}"
    inputs = (d,) * count + (a_kind,) * 4 * (a is None)
    return Form(name, code, (d,) * count, inputs, tile=(b_kind,) * words)


def sums(types, **options):
    return wgmma(types, 8, b=descriptor(), values="matrix", words=1, **options)


FORMS = [
    *map(sums, spellings("{f32.f16.f16,f16.f16.f16,f32.bf16.bf16,f32.tf32.tf32}")),
    *map(sums, spellings("{f32,f16}.{e4m3,e5m2}.{e4m3,e5m2}")),
    *map(sums, spellings("{,satfinite.}s32.{s8,u8}.{s8,u8}")),
    *(sums(types, accumulate=0) for types in ("f32.bf16.bf16", "f32.e4m3.e4m3", "s32.s8.s8")),
    *(sums("f32.f16.f16", signs=signs) for signs in ("-1, 1", "1, -1", "-1, -1")),
]
