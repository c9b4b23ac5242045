"""Integer arithmetic, carry chains, logic and bit fields."""

from forms import Form, plain, spellings

ALL = "{u16,s16,u32,s32,u64,s64}"
WORDS = "{u32,s32,u64,s64}"


def carry_chain(first, middle, last):
    """Three instructions, of which the last shows the carry that the second left."""
    kind = first.split(".")[-1]
    addend = ", $5" if first.startswith("mad") else ""
    code = f"{first} $0, $3, $4{addend}; {middle} $1, $4, $6{addend}; {last} $2, $3, $6{addend};"
    return Form(f"{first} {middle} {last}", code, (kind,) * 3, (kind,) * 4)


def division(opcode):
    """A divisor of 0 is a finding, so it becomes 7."""
    kind = opcode.split(".")[-1]
    code = f""".reg .pred %zero; setp.eq.{kind} %zero, $2, 0; selp.{kind} $2, 7, $2, %zero;
    {opcode} $0, $1, $2;"""
    return Form(opcode, code, (kind,), (kind,) * 2)


FORMS = [
    *map(division, spellings(f"{{div,rem}}.{ALL}")),
    *plain(f"{{add,sub,min,max,mul.lo,mul.hi}}.{ALL}", "T T T"),
    *plain("{add.sat,sub.sat,min.relu,max.relu}.s32", "T T T"),
    *plain("{add,min,max}.{u16x2,s16x2}", "T T T"),
    *plain("{min,max}.relu.s16x2", "T T T"),
    *plain("mul.wide.{u16,s16,u32,s32}", "W T T"),
    *plain("mad.wide.{u16,s16,u32,s32}", "W T T W"),
    *plain(f"{{mad.lo,mad.hi,sad}}.{ALL}", "T T T T"),
    *plain("{mad,mad24}.hi.sat.s32", "T T T T"),
    *plain("mul24.{lo,hi}.{u32,s32}", "T T T"),
    *plain("mad24.{lo,hi}.{u32,s32}", "T T T T"),
    *plain("{abs,neg}.{s16,s32,s64}", "T T"),
    *plain("{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}", "T T T T"),
    *(
        carry_chain(*(f"{step}.{kind}" for step in chain.split()))
        for kind in spellings(WORDS)
        for chain in (
            "add.cc addc.cc addc",
            "sub.cc subc.cc subc",
            "mad.lo.cc madc.hi.cc madc.lo",
            "mad.hi.cc madc.lo.cc madc.hi",
            "add.cc subc.cc addc",
            "sub.cc addc.cc subc",
        )
    ),
    *plain("{and,or,xor}.{pred,b16,b32,b64}", "T T T"),
    *plain("not.pred", "T T"),
    *plain("{not,cnot}.{b16,b32,b64}", "T T"),
    *(
        form
        for table in (0x1B, 0x96, 0xCA, 0xEA)
        for form in plain("lop3.b32", "T T T T", f", {table}")
    ),
    *plain("{shl,shr}.{b16,b32,b64}", "T T small"),
    *plain(f"shr.{ALL}", "T T small"),
    *plain("shf.{l,r}.{clamp,wrap}.b32", "T T T small"),
    *plain("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "b32 b32 b32 b32"),
    *plain("{popc,clz}.{b32,b64}", "u32 T"),
    *plain("brev.{b32,b64}", "T T"),
    *plain(f"bfind{{,.shiftamt}}.{WORDS}", "u32 T"),
    *plain(f"bfe.{WORDS}", "T T small small"),
    *plain("bfi.{b32,b64}", "T T T small small"),
    *plain("szext.{clamp,wrap}.{u32,s32}", "T T small"),
    *plain("bmsk.{clamp,wrap}.b32", "T small small"),
    Form(
        "fns.b32",
        "and.b32 $2, $2, 31; and.b32 $3, $3, 15; sub.s32 $3, $3, 7; fns.b32 $0, $1, $2, $3;",
        ("b32",),
        ("b32",) * 3,
    ),
]
