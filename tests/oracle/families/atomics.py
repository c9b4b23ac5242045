"""Atomic operations in global and shared memory: the value returned, and the value left."""

from forms import Form, spellings, vector
from operands import register_bits

OPERATIONS = [
    *spellings("{and,or,xor,exch,cas}.{b32,b64}"),
    *spellings("{min,max}.{u32,s32,u64,s64}"),
    *spellings("{inc,dec}.u32"),
    *spellings("add.{u32,s32,u64,f32,f64,noftz.f16,noftz.f16x2,noftz.bf16,noftz.bf16x2}"),
    "cas.b16",
]
ADDRESSES = {
    "global": ".reg .b64 %at; mov.b64 %at, %slot;",
    "shared": ".reg .b32 %at; sub.u32 %at, %own, %tile; mad.lo.u32 %at, %at, 2, %tile;",
}


def scalar(instruction, space, operation):
    kind = operation.split(".")[-1]
    bits = f"{space}.b{register_bits(kind)}"
    operands = "[%at], $3, $4" if operation.startswith("cas") else "[%at], $3"
    opcode = f"{instruction}.{space}.{operation}"
    step = f"{opcode} $0, {operands};" if instruction == "atom" else f"{opcode} {operands};"
    code = (
        f"{ADDRESSES[space]} st.{bits} [%at], $2; ld.{bits} $0, [%at]; {step} ld.{bits} $1, [%at];"
    )
    return Form(opcode, code, (kind,) * 2, (kind,) * 3, tile=("b32",) * 2)


def vectorised(opcode):
    length, kind = opcode.split(".")[-2:]
    count, bits = int(length[1:]), f"global.{length}.b{register_bits(kind)}"
    old, left, before, addend = (vector(index * count, count) for index in range(4))
    code = f"""st.{bits} [%slot], {before}; {opcode} {old}, [%slot], {addend};
    ld.{bits} {left}, [%slot];"""
    return Form(opcode, code, (kind,) * 2 * count, (kind,) * 2 * count)


FORMS = [
    *(scalar("atom", space, operation) for space in ADDRESSES for operation in OPERATIONS),
    *(
        scalar("red", space, operation)
        for space in ADDRESSES
        for operation in ("add.f32", "max.s32")
    ),
    *map(vectorised, spellings("atom.global.add.{v2,v4}.f32")),
    *map(vectorised, spellings("atom.global.{add,min,max}.noftz.v2.{f16,bf16x2}")),
]
