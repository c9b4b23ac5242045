"""Shuffles, votes, matches and reductions, by whole warps and by parts of them."""

from forms import Form, plain, spellings

PART = 0x0F0F33A6


def shuffle(opcode, width):
    clamp = (32 - width) << 8 | (0 if ".up" in opcode else 31)
    code = f"{opcode} $0|$1, $2, $3, {clamp}, -1;"
    return Form(f"{opcode} width {width}", code, ("b32", "pred"), ("b32", "small"))


def by_some_lanes(opcode, operands):
    """Only the lanes of PART take part. $1 is a word with few values, and $2 a predicate."""
    code = f""".reg .pred %member;
    mov.u32 %word, %lanemask_eq; and.b32 %word, %word, {PART}; setp.ne.b32 %member, %word, 0;
    and.b32 $1, $1, 0x80000003; mov.b32 $0, 0;
    @%member {opcode} {operands}, {PART};"""
    return Form(f"{opcode} by some lanes", code, ("b32",), ("b32", "pred"))


def by_agreeing_lanes(opcode, operands, outputs):
    """In every other warp, all lanes have the same word $2 and the same predicate $3."""
    code = f"""and.b32 %word, %thread, 32; shr.u32 %word, %word, 5; and.b32 $2, $2, %word;
    shr.u32 %word, %thread, 6; xor.b32 $2, $2, %word; and.b32 %word, $2, 1;
    setp.ne.b32 $3, %word, 0; mov.b32 $0, 0; mov.pred $1, 0; {opcode} {operands}, -1;"""
    return Form(f"{opcode} {operands}", code, outputs, ("b32", "pred"))


FORMS = [
    *(
        shuffle(opcode, width)
        for opcode in spellings("shfl.sync.{up,down,bfly,idx}.b32")
        for width in (1, 2, 8, 32)
    ),
    *(
        Form(
            f"{opcode} any clamp", f"{opcode} $0|$1, $2, $3, $4, -1;", ("b32", "pred"), ("b32",) * 3
        )
        for opcode in spellings("shfl.sync.{up,down,bfly,idx}.b32")
    ),
    *plain("vote.sync.ballot.b32", "b32 pred", ", -1"),
    *(
        by_agreeing_lanes(opcode, operands, ("b32", "pred"))
        for opcode in spellings("vote.sync.{all,any,uni}.pred")
        for operands in ("$1, $3", "$1, !$3")
    ),
    by_agreeing_lanes("match.all.sync.b32", "$0|$1, $2", ("b32", "pred")),
    *plain("match.any.sync.{b32,b64}", "b32 T", ", -1"),
    *plain("redux.sync.{add,min,max}.{u32,s32}", "T T", ", -1"),
    *plain("redux.sync.{and,or,xor}.b32", "T T", ", -1"),
    by_some_lanes("vote.sync.ballot.b32", "$0, $2"),
    *(
        by_some_lanes(opcode, "$0, $1")
        for opcode in spellings("{match.any.sync.b32,redux.sync.add.s32,redux.sync.min.s32}")
    ),
    Form("elect.sync", "elect.sync $0|$1, -1;", ("b32", "pred"), ()),
    *(
        Form(register, f"mov.u32 $0, {register};", ("b32",), ())
        for register in spellings(
            "%{laneid,lanemask_eq,lanemask_lt,lanemask_le,lanemask_gt,lanemask_ge}"
        )
    ),
    Form("bar.red.popc.u32", "bar.red.popc.u32 $0, 1, $1;", ("u32",), ("pred",)),
    *(
        Form(opcode, f"{opcode} $0, 1, !$1;", ("pred",), ("pred",))
        for opcode in spellings("bar.red.{and,or}.pred")
    ),
]
