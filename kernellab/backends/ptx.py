"""What a launch needs to know of a PTX module: its entries, their parameters, and its variables."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kernellab.backends.dtypes import DType
from kernellab.backends.parameters import Parameter, Untyped
from kernellab.errors import CompileError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FUNCTION = re.compile(r"\.(entry|func)\s*(?:\([^)]*\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)\{")
_DECLARATION = re.compile(
    r"(?:\.align\s+(?P<alignment>\d+)\s+)?\.(?P<kind>[bsuf])(?P<bits>\d+)"
    r"(?P<pointer>\s*\.ptr\b[.\w\s]*?)?\s+(?P<name>[\w$%]+)\s*(?:\[(?P<count>\d+)\])?\s*(?:[;=]|$)"
)
_VARIABLE = re.compile(r"(?m)^[.\w ]*\.(global|const)\s+(\.[^;=]*)")


@dataclass(frozen=True)
class Entry:
    symbol: str
    parameters: tuple[Parameter, ...]
    """As far as PTX tells: it knows little of their types."""
    max_threads: int | None
    block: tuple[int, ...] | None
    """The one shape of block that it takes, if it has one. Likewise `cluster`."""
    cluster: tuple[int, ...] | None
    syncs_grid: bool


def entry(ptx: str, name: str, path: str = "the PTX") -> Entry:
    """`name` is the symbol, or the C++ name if that is in only one symbol."""
    code = _COMMENT.sub("", ptx)
    heads = list(_FUNCTION.finditer(code))
    entries = {head[2]: head for head in heads if head[1] == "entry"}
    found = [name] if name in entries else [key for key in entries if _is_mangling(key, name)]
    if len(found) != 1:
        problem = "several kernels" if found else "no kernel"
        choices = ", ".join(found or entries) or "none"
        raise CompileError(f"{path} has {problem} named {name}; its entries are: {choices}")
    head = entries[found[0]]

    def sizes(directive: str) -> tuple[int, ...] | None:
        match = re.search(rf"\.{directive}\s+([\d,\s]+)", head[4])
        return (*map(int, match[1].split(",")), 1, 1)[:3] if match else None

    ends = [following.start() for following in heads[1:]]
    bodies = {h[2]: code[h.end() : end] for h, end in zip(heads, [*ends, None], strict=True)}
    reached = [bodies.pop(head[2])]
    for body in reached:  # It grows by the functions that it calls.
        reached += [bodies.pop(word) for word in re.findall(r"[\w$]+", body) if word in bodies]
    bounds = sizes("maxntid") or sizes("reqntid")
    return Entry(
        symbol=head[2],
        parameters=tuple(
            _declared(text.strip(), f"argument {number}")
            for number, text in enumerate((head[3] or "").split(","), 1)
            if text.strip()
        ),
        max_threads=math.prod(bounds) if bounds else None,
        block=sizes("reqntid"),
        cluster=sizes("reqnctapercluster"),
        # The driver puts a cooperative launch's barrier at the address in these registers.
        syncs_grid=any(re.search(r"%envreg[12]\b", body) for body in reached),
    )


def variables(ptx: str) -> dict[str, Parameter]:
    """Those that code refers to, by symbol. One in constant memory `is_const`."""
    code = _COMMENT.sub("", ptx)
    mentions = Counter(re.findall(r"[\w$]+", code))
    declared = [
        replace(_declared(text.strip()), is_const=space == "const")
        for space, text in _VARIABLE.findall(code)
        if _DECLARATION.search(text.strip())
    ]
    return {variable.name: variable for variable in declared if mentions[variable.name] > 1}


def symbol_of(name: str, symbols: list[str]) -> str | None:
    """The symbol of the variable with this C++ name."""
    return name if name in symbols else next((s for s in symbols if _is_mangling(s, name)), None)


def target(ptx: str) -> str:
    match = re.search(r"\.target\s+(sm_\d+[af]?)", ptx)
    return match[1] if match else "sm_50"


def _is_mangling(symbol: str, name: str) -> bool:
    spelt = "".join(f"{len(part)}{part}" for part in name.split("::"))
    return symbol.startswith("_Z") and bool(re.search(rf"(?<!\d){re.escape(spelt)}", symbol))


def _declared(text: str, name: str = "") -> Parameter:
    match = _DECLARATION.search(text)
    if match is None:
        raise CompileError(f"kernellab cannot pass the PTX parameter `{text}`")
    name, size = name or match["name"], int(match["bits"]) // 8
    alignment = int(match["alignment"] or size)
    dtype: DType | None = np.dtype(f"f{size}") if match["kind"] == "f" else None
    if match["count"]:
        element = Parameter("", dtype, False, False, size, size)
        total = size * int(match["count"])
        return Parameter(name, None, False, False, total, alignment, element=element)
    if dtype is not None:
        return Parameter(name, dtype, False, False, size, alignment)
    return Untyped(name, None, size == 8, False, size, alignment, may_be_float=match["kind"] == "b")
