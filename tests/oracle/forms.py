"""Runs forms of PTX instructions on seeded operands, many to a kernel."""

import re
from dataclasses import dataclass
from itertools import product

import numpy as np
from operands import BLOCK, operand, register_bits

FORMS_PER_KERNEL = 100


@dataclass(frozen=True)
class Form:
    """In `code`, $0, $1... are the outputs and then the inputs, as in inline assembly.

    %tile is the address of the block's shared memory, which holds `tile`: for each kind listed,
    a word from every thread. With `keeps_tile`, what it holds afterwards is a result too.
    %slot is the address of 16 bytes of global memory that are the thread's own.
    """

    name: str
    code: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    tile: tuple[str, ...] = ()
    keeps_tile: bool = False

    @property
    def results(self):
        return (*self.outputs, *["b32"] * (len(self.tile) * self.keeps_tile))


def spellings(pattern):
    """Expands as a shell does: "add{,.sat}.s32" is "add.s32" and "add.sat.s32"."""
    parts = re.split(r"\{(.*?)\}", pattern)
    choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    return ["".join(chosen) for chosen in product(*choices)]


def plain(pattern, kinds, suffix=""):
    """Forms with one output. In `kinds`, T is an opcode's last type, S the one before it, and W
    is T at twice the width. `suffix` is any further operands."""
    forms = []
    for opcode in spellings(pattern):
        before, last = opcode.split(".")[-2:]
        wide = re.sub(r"\d+", lambda bits: str(2 * int(bits[0])), last)
        output, *inputs = (dict(T=last, S=before, W=wide).get(kind, kind) for kind in kinds.split())
        registers = ", ".join(f"${index}" for index in range(1 + len(inputs)))
        code = f"{opcode} {registers}{suffix};"
        forms.append(Form(opcode + suffix, code, (output,), tuple(inputs)))
    return forms


def vector(first, count):
    """The operand {$first, $first+1, ...}."""
    return "{" + ", ".join(f"${index}" for index in range(first, first + count)) + "}"


def run(forms, launch, threads=1024):
    """Each form's results, as an array of bits with a row for each output and a column a thread."""
    assert len({form.name for form in forms}) == len(forms), "two forms have one name"
    results = {}
    for start in range(0, len(forms), FORMS_PER_KERNEL):
        chunk = forms[start : start + FORMS_PER_KERNEL]
        columns = list(dict.fromkeys(column for form in chunk for column in _columns(form)))
        inputs = np.array([operand(*column, threads) for column in columns], np.uint64)
        outputs = np.zeros((sum(len(form.results) for form in chunk), threads), np.uint64)
        slots = np.zeros((threads, 2), np.uint64)
        launch(_kernel(chunk, columns, threads), outputs, inputs, slots, grid=threads // BLOCK)
        for form in chunk:
            rows, outputs = np.split(outputs, [len(form.results)])
            results[form.name] = rows.astype(f"u{max(map(register_bits, form.results)) // 8}")
    return results


def _columns(form):
    return [(kind, position) for position, kind in enumerate((*form.inputs, *form.tile))]


def _kernel(forms, columns, threads):
    bodies, row = [], 0
    for form in forms:
        sources = [f"[%in+{columns.index(column) * threads * 8}]" for column in _columns(form)]
        targets = [f"[%out+{(row + index) * threads * 8}]" for index in range(len(form.results))]
        bodies.append(_body(form, sources, targets))
        row += len(targets)
    tile_bytes = 4 * BLOCK * max(1, *(len(form.tile) for form in forms))
    body = "\n".join(bodies)
    return f""".version 8.4
.target sm_90a
.address_size 64
.visible .entry forms(.param .u64 outputs, .param .u64 inputs, .param .u64 slots)
{{
.shared .align 1024 .b8 tile[{tile_bytes}];
.reg .b64 %in, %out, %slot;
.reg .b32 %thread, %tile, %own, %word;
mov.u32 %own, %tid.x;
mov.u32 %thread, %ctaid.x;
mad.lo.u32 %thread, %thread, {BLOCK}, %own;
mov.u32 %tile, tile;
mad.lo.u32 %own, %own, 4, %tile;
ld.param.u64 %out, [outputs];
ld.param.u64 %in, [inputs];
ld.param.u64 %slot, [slots];
mad.wide.u32 %out, %thread, 8, %out;
mad.wide.u32 %in, %thread, 8, %in;
mad.wide.u32 %slot, %thread, 16, %slot;
{body}
ret;
}}
"""


def _body(form, sources, targets):
    lines = ["{"]
    kinds = (*form.outputs, *form.inputs)
    types = ["pred" if kind == "pred" else f"b{register_bits(kind)}" for kind in kinds]
    lines += [f".reg .{name} ${index};" for index, name in enumerate(types)]
    for index, source in zip(range(len(form.outputs), len(kinds)), sources, strict=False):
        if types[index] == "pred":
            lines += [f"ld.global.b32 %word, {source};", f"setp.ne.b32 ${index}, %word, 0;"]
        else:
            lines.append(f"ld.global.{types[index]} ${index}, {source};")
    for word, source in enumerate(sources[len(form.inputs) :]):
        lines.append(f"ld.global.b32 %word, {source};")
        lines.append(f"st.shared.b32 [%own+{4 * BLOCK * word}], %word;")
    if form.tile:
        lines += ["fence.proxy.async;", "bar.sync 0;", form.code, "bar.sync 0;"]
    else:
        lines.append(form.code)
    for index, target in enumerate(targets):
        if index >= len(form.outputs):
            lines.append(f"ld.shared.b32 %word, [%own+{4 * BLOCK * (index - len(form.outputs))}];")
            lines.append(f"st.global.b32 {target}, %word;")
        elif types[index] == "pred":
            lines += [f"selp.b32 %word, 1, 0, ${index};", f"st.global.b32 {target}, %word;"]
        else:
            lines.append(f"st.global.{types[index]} {target}, ${index};")
    return re.sub(r"\$(\d+)", r"%v\1", "\n".join([*lines, "}"]))
