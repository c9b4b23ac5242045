"""Copies through a tensor map: ranks, swizzles, boxes over the edge, multicast and reductions."""

from copies import Copy, Tensor

FLOATS = {"f2": "f16", "f4": "f32"}


def box_at(corner):
    return f"[%map, {{{', '.join(map(str, reversed(corner)))}}}]"


def load(tensor, corner, offset=0, mask=None):
    opcode = f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.tile"
    opcode += ".mbarrier::complete_tx::bytes" + ".multicast::cluster" * bool(mask)
    operands = f"[%tile+{offset}], {box_at(corner)}, [%barrier]" + f", {mask}" * bool(mask)
    arriving = tuple(tensor.box_bytes * ((mask or 1) >> n & 1) for n in range(4))
    name = f"load {corner} of {tensor} to {offset} in {mask}"
    return Copy(name, f"@%first {opcode} {operands};", arriving, tensor=tensor)


def store(tensor, corner, offset=0, operation=None):
    opcode = f"cp{'.reduce' * bool(operation)}.async.bulk.tensor.{len(corner)}d.global.shared::cta"
    opcode += f".{operation}" * bool(operation) + ".tile.bulk_group"
    code = f"@%first {opcode} {box_at(corner)}, [%tile+{offset}];"
    name = f"{operation or 'store'} {corner} of {tensor} from {offset}"
    return Copy(name, code, kind=FLOATS.get(tensor.dtype, "b32:whole"), tensor=tensor)


def matrix(dtype, row_bytes, swizzle=0):
    return Tensor(dtype, (37, 75), (20, row_bytes // int(dtype[1:])), swizzle)


RANKS = [
    (Tensor("u4", (1001,), (256,)), (800,)),
    (Tensor("u2", (5, 7, 43), (3, 4, 32), 64), (3, 5, 16)),
    (Tensor("u1", (3, 4, 5, 50), (2, 3, 2, 48)), (2, 0, 4, 16)),
    (Tensor("u8", (2, 3, 4, 5, 7), (2, 2, 3, 2, 4), 32), (1, 2, 0, 4, 4)),
]
MATRICES = [
    *(matrix(dtype, 48) for dtype in ("u1", "f2", "f4", "f8")),
    *(matrix(dtype, swizzle, swizzle) for dtype in ("u2", "u4") for swizzle in (32, 64, 128)),
    *(matrix("u2", row, swizzle) for row, swizzle in ((16, 32), (32, 64), (64, 128), (48, 128))),
]
FORMS = [
    *(copy(tensor, corner) for tensor, corner in RANKS for copy in (load, store)),
    *(
        copy(tensor, corner, offset)
        for tensor in MATRICES
        for copy in (load, store)
        for corner, offset in (((3, 0), 0), ((30, 64), 384))
    ),
    *(load(matrix("u2", 128, 128), corner) for corner in ((-5, -16), (100, 0), (0, 800))),
    *(load(matrix("u2", 128, 128), (20, 16), 1024, mask) for mask in (0b1111, 0b0110)),
    *(
        store(matrix(dtype, 64, 64), (25, 64), operation=operation)
        for dtype, operation in (("f4", "add"), ("f2", "add"), ("f2", "max"), ("i4", "min"))
    ),
    store(matrix("u4", 64), (0, 0), operation="xor"),
]
