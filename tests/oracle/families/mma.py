"""A warp's matrix products, with mma and wmma, on values from subnormal to overflowing."""

import re

from families.fragments import COMMON, fragment
from forms import Form, spellings, vector
from operands import element_bits


def product(opcode, d, a, b, c):
    starts = (0, len(d), len(d + a), len(d + a + b))
    operands = ", ".join(map(vector, starts, map(len, (d, a, b, c))))
    return Form(opcode, f"{opcode} {operands};", d, a + b + c)


def mma(opcode):
    m, n, k = map(int, re.search(r"m(\d+)n(\d+)k(\d+)", opcode).groups())
    types = re.findall(r"\.([fsub]\d+|bf16|tf32|e\dm\d)", opcode)

    def registers(element, elements):
        packed = max(1, 32 // element_bits(element))
        return (f"{element}x{packed}:matrix",) * (elements // 32 // packed)

    return product(opcode, *map(registers, types, (m * n, m * k, k * n, m * n)))


def wmma(opcode):
    shape = re.search(r"m\d+n\d+k\d+", opcode)[0]
    types = re.findall(r"\.([fsu]\d+|bf16|tf32)", opcode)
    if len(types) == 2:
        types[1:1] = ["f16", "f16"]
    return product(opcode, *map(fragment, "dabc", [shape] * 4, types))


MMA = [
    "{m16n8k8,m16n8k16}.row.col.{f32.f16.f16.f32,f16.f16.f16.f16,f32.bf16.bf16.f32}",
    "{m16n8k4,m16n8k8}.row.col.f32.tf32.tf32.f32",
    "{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.row.col.f64.f64.f64.f64",
    "m8n8k4.row.col.{rz,rm,rp}.f64.f64.f64.f64",
    "{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8.s8,u8.s8}.s32",
    "{m8n8k32,m16n8k32,m16n8k64}.row.col.s32.{s4.s4,s4.u4}.s32",
    "{m8n8k128,m16n8k128,m16n8k256}.row.col.s32.b1.b1.s32.{and,xor}.popc",
    "m16n8k32.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32",
]
WMMA = [
    f"row.col.{COMMON}.{{f32.f32,f16.f16,f32.bf16.bf16.f32,s32.s8.s8.s32}}",
    f"col.row.{COMMON}.f32.f32",
    "row.row.m16n16k16.{f32.f16,f16.f32,s32.u8.u8.s32.satfinite}",
    "row.col.{m16n16k8.f32.tf32.tf32.f32,m8n8k4.f64.f64.f64.f64,m8n8k32.s32.s4.s4.s32}",
]
FORMS = [
    *(mma(opcode) for rest in MMA for opcode in spellings(f"mma.sync.aligned.{rest}")),
    *(wmma(opcode) for rest in WMMA for opcode in spellings(f"wmma.mma.sync.aligned.{rest}")),
]
