"""Which lane holds which element: ldmatrix, stmatrix, movmatrix, and wmma's loads and stores."""

from forms import Form, plain, spellings, vector
from operands import element_bits

THREADS = 128
WARP_BYTES = 4096
TILE = ("b32:whole",) * 32
# Each warp has its own part of the tile.
WARP = f".reg .b32 %at; shr.u32 %at, %thread, 5; mad.lo.u32 %at, %at, {WARP_BYTES}, %tile;"
SCATTERED_ROWS = f"""{WARP} mul.lo.u32 %word, %thread, 11; and.b32 %word, %word, 31;
mad.lo.u32 %at, %word, 48, %at;"""
COMMON = "{m16n16k16,m32n8k16,m8n32k16}"


def rows(opcode):
    count = int(opcode.split(".x")[1][0])
    registers, kinds = vector(0, count), ("b32:whole",) * count
    if opcode.startswith("ld"):
        return Form(opcode, f"{SCATTERED_ROWS} {opcode} {registers}, [%at];", kinds, (), TILE)
    code = f"{SCATTERED_ROWS} {opcode} [%at], {registers};"
    return Form(opcode, code, (), kinds, TILE, keeps_tile=True)


def fragment(matrix, shape, element):
    """The kinds of the registers in which a lane holds its part of a wmma matrix."""
    m, n, k = map(int, shape[1:].replace("n", "k").split("k"))
    elements = {"a": m * k, "b": k * n}.get(matrix, m * n) // 32
    if element == "f64":
        return ("f64:matrix",) * elements
    packed = 32 // element_bits(element)
    count = 8 if element == "f16" and matrix in "ab" else elements // packed
    return (f"{element}x{packed}:matrix",) * count


def wmma(opcode, has_stride):
    _, action, matrix, _, _, _, shape, _, element = opcode.split(".")
    kinds = tuple(
        "b64:whole" if element == "f64" else "b32:whole" for _ in fragment(matrix, shape, element)
    )
    registers = vector(0, len(kinds))
    stride = f", {1024 // element_bits(element) if element != 'f64' else 12}" if has_stride else ""
    name = opcode + stride
    if action == "load":
        return Form(name, f"{WARP} {opcode} {registers}, [%at]{stride};", kinds, (), TILE)
    code = f"{WARP} {opcode} [%at], {registers}{stride};"
    return Form(name, code, (), kinds, TILE, keeps_tile=True)


WMMA = [
    *spellings(f"wmma.load.{{a,b}}.sync.aligned.{{row,col}}.{COMMON}.shared.{{f16,bf16,s8,u8}}"),
    *spellings("wmma.load.{a,b}.sync.aligned.{row,col}.{m16n16k8.shared.tf32,m8n8k4.shared.f64}"),
    *spellings("wmma.load.{a.sync.aligned.row,b.sync.aligned.col}.m8n8k32.shared.{s4,u4}"),
    *spellings(f"wmma.{{load.c,store.d}}.sync.aligned.{{row,col}}.{COMMON}.shared.{{f16,f32,s32}}"),
    *spellings(
        "wmma.{load.c,store.d}.sync.aligned.{row,col}"
        ".{m16n16k8.shared.f32,m8n8k4.shared.f64,m8n8k32.shared.s32}"
    ),
]
FORMS = [
    *map(rows, spellings("{ld,st}matrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}.shared.b16")),
    *plain("movmatrix.sync.aligned.m8n8.trans.b16", "b32 b32:whole"),
    *(wmma(opcode, has_stride) for opcode in WMMA for has_stride in (True, False)),
]
