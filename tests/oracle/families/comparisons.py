"""Comparisons and selections, of every type."""

from forms import Form, plain, spellings

ORDERED = "eq,ne,lt,le,gt,ge"
FLOAT_TESTS = f"{{{ORDERED},equ,neu,ltu,leu,gtu,geu,num,nan}}"


def two_predicates(pattern, last=""):
    return [
        Form(
            f"{opcode} p|q{last}",
            f"{opcode} $0|$1, $2, $3{last};",
            ("pred", "pred"),
            (opcode.split(".")[-1],) * 2 + ("pred",),
        )
        for opcode in spellings(pattern)
    ]


FORMS = [
    *plain("setp.{eq,ne}.{b16,b32,b64}", "pred T T"),
    *plain(f"setp.{{{ORDERED}}}.{{s16,s32,s64,u16,u32,u64}}", "pred T T"),
    *plain("setp.{lo,ls,hi,hs}.u32", "pred T T"),
    *plain(f"setp.{FLOAT_TESTS}.{{f32,ftz.f32,f64,f16,bf16}}", "pred T T"),
    *plain("setp.{eq,lt,geu}.ftz.f16", "pred T T"),
    *plain("setp.lt.{and,or,xor}.{s32,f32,f16}", "pred T T pred"),
    *two_predicates("setp.{lt,ne}.{s32,f32,f16x2,bf16x2,ftz.f16x2}"),
    *two_predicates("setp.ge.{and,or,xor}.{u32,f64,f16x2}", ", !$4"),
    *plain("set.{eq,lt}.{u32,s32,f32}.{s16,u32,s64,f32,f64}", "S T T"),
    *plain("set.{eq,gtu}.ftz.{u32,f32,f16}.f32", "S T T"),
    *plain("set.le.{and,or,xor}.u32.s32", "S T T pred"),
    *plain("set.{eq,ltu}.{f16,bf16}.{f16,f32,f64}", "S T T"),
    *plain("set.{ne,geu}.{u16,s16,u32,s32}.{f16,bf16}", "S T T"),
    *plain("set.{le,neu}.{f16x2,u32,s32}.f16x2", "S T T"),
    *plain("set.{le,neu}.{bf16x2,u32,s32}.bf16x2", "S T T"),
    *plain("selp.{b16,s32,f32,u64,f64}", "T T T pred"),
    *plain("slct.{b16,u32,f32,f64}.{s32,f32}", "S S S T"),
    *plain("slct.ftz.u32.f32", "S S S T"),
    *plain("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}", "pred T"),
]
