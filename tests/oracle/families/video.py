"""The video instructions: scalar, and SIMD within a word."""

from forms import Form, plain, spellings

SIGNS = "{u32.u32.u32,s32.s32.s32,u32.s32.u32,s32.u32.s32}"
ORDERS = "{eq,ne,lt,le,gt,ge}"


def selected(pattern, operands):
    return [
        Form(f"{opcode} {operands}", f"{opcode} {operands};", ("b32",), ("b32",) * 3)
        for opcode in spellings(pattern)
    ]


FORMS = [
    *plain(f"v{{add,sub,avrg,absdiff,min,max}}{{2,4}}.{SIGNS}{{,.sat,.add}}", "b32 b32 b32 b32"),
    *plain(f"vset{{2,4}}.{{u32.u32,s32.s32}}.{ORDERS}{{,.add}}", "b32 b32 b32 b32"),
    *plain(f"v{{add,sub,absdiff,min,max}}.{SIGNS}", "b32 b32 b32"),
    *plain("v{add,absdiff,min}.{u32.u32.u32,s32.s32.s32}.add", "b32 b32 b32 b32"),
    *plain("v{shl,shr}.{u32.u32,s32.s32}.u32.{clamp,wrap}", "b32 b32 small"),
    *plain("v{shl,shr}.u32.u32.u32.{clamp,wrap}.add", "b32 b32 small b32"),
    *plain(f"vset.{{u32.u32,s32.s32}}.{ORDERS}", "b32 b32 b32"),
    *selected("v{add,absdiff}.{u32.u32.u32,s32.s32.s32}.add", "$0, $1.b1, $2.h1, $3"),
    *selected("vsub.{u32.u32.u32,s32.s32.s32}", "$0.b2, $1.b3, $2.b0, $3"),
    *selected("vadd4.s32.s32.s32{,.sat,.add}", "$0.b31, $1.b0527, $2.b4411, $3"),
    *selected("vsub2.u32.u32.u32{,.sat,.add}", "$0.h1, $1.h03, $2.h21, $3"),
]
