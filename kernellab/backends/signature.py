"""Asks the compiler for a kernel's types, through kernellab/signature.h, and reads the reply."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np

from kernellab.backends.dtypes import BFLOAT16, DType
from kernellab.backends.parameters import Parameter
from kernellab.backends.sources import INCLUDE_DIR, read_text, set_cutlass_apart

HEADER = read_text(INCLUDE_DIR / "kernellab/signature.h")

_NUMPY_KINDS = {1: "b", 2: "i", 3: "u", 4: "f", 5: "f"}
_BFLOAT16_KIND, _CHAR_KIND, _STRUCT_KIND, _ARRAY_KIND = 6, 7, 8, 9
_END_OF_STRUCT = 1
_GROUP = 32

_COMMENT_OR_LITERAL = re.compile(
    r"""//(?:\\\n|[^\n])* | /\*.*?\*/ | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'""",
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:define[ \t]+(\w+))?((?:\\\n|[^\n])*)", re.MULTILINE)
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]")
_OPENS_STRUCT = re.compile(r"(?<![<,])[\s>]\b(?:struct|class|union)\b.*\{", re.DOTALL)
_DECLARED = re.compile(r"\b(?!_[_A-Z])[A-Za-z_]\w*(?=\s*(?:[;,\[={)]|:(?!:)|__att|alignas|$))")
_KEYWORDS = r"""
    align(as|of)|and|asm|auto|bool|break|case|char(8_t|16_t|32_t)?|class|compl|concept|continue
    |const(eval|expr|init)?|decltype|default|delete|do|double|else|enum|explicit|export|extern
    |false|float|friend|inline|int|long|mutable|namespace|new|noexcept|not|nullptr|operator|or
    |private|protected|public|register|requires|return|short|signed|sizeof|static|struct|template
    |this|throw|true|try|typedef|typename|typeof|union|unsigned|using|virtual|void|volatile|wchar_t
"""
_KEYWORD = re.compile(_KEYWORDS, re.VERBOSE)
# Of CUDA's vectors, libcu++'s array and PyTorch's accessors.
_LIBRARY_FIELDS = ("x", "y", "z", "w", "__elems_", "data_", "sizes_", "strides_")


@lru_cache(maxsize=64)
def probe(source_text: str) -> str:
    """What follows a source to define `kl_codes`, and `kl_field_names` for other questions."""
    names = _field_names(source_text)
    tries = "".join(
        f"#ifdef {name}\nKL_NO_FIELD_NAME({index})\n#else\nKL_FIELD_NAME({index}, {name})\n#endif\n"
        for index, name in enumerate(names)
    )
    types = [f"kl_name_{index}" for index in range(len(names))]
    groups = (", ".join(types[start : start + _GROUP]) for start in range(0, len(types), _GROUP))
    listed = ", ".join(f"kl_Names<{group}>" for group in groups)
    return (
        f"namespace kl_signature {{\n{tries}"
        f"struct kl_all_names {{ using kl_groups = kl_Names<{listed}>; }};\n}}\n"
        "using kl_field_names = kl_signature::kl_all_names;\n"
        "using kl_codes = decltype(kl_signature::kl_describe<kl_field_names>(kl_kernel));\n"
    )


def decode(codes: Sequence[int], source_text: str, kernel_name: str) -> tuple[Parameter, ...]:
    """Parameters from the compiler's codes. Their own names come from the text."""
    kinds = decode_types(codes, source_text)
    names = _declared_names(source_text, kernel_name)
    if len(names) != len(kinds):
        # A macro can stand for several parameters, so only the names before it are sure.
        sure = next((n for n, name in enumerate(names[: len(kinds)]) if name.isupper()), 0)
        names[sure:] = [f"argument {position + 1}" for position in range(sure, len(kinds))]
    return tuple(replace(kind, name=name) for name, kind in zip(names, kinds, strict=True))


def decode_types(codes: Sequence[int], source_text: str) -> list[Parameter]:
    rest, field_names = iter(codes), _field_names(source_text)
    return [_decode("", chain([code], rest), field_names) for code in rest]


def _decode(name: str, codes: Iterator[int], field_names: Sequence[str]) -> Parameter:
    code = next(codes)
    kind, itemsize, is_pointer = code & 15, code >> 4 & 15, bool(code >> 8 & 1)
    dtype: DType | None = None
    if kind in _NUMPY_KINDS:
        dtype = np.dtype(f"{_NUMPY_KINDS[kind]}{itemsize}")
    elif kind == _BFLOAT16_KIND:
        dtype = BFLOAT16
    elif kind == _CHAR_KIND and not is_pointer:
        dtype = np.dtype(np.int8)
    fields = []
    while kind == _STRUCT_KIND and (place := next(codes)) != _END_OF_STRUCT:
        index, offset = divmod(place, 1 << 32)
        fields.append((offset, _decode(field_names[index - 1], codes, field_names)))
    return Parameter(
        name,
        dtype,
        is_pointer,
        is_const=bool(code >> 9 & 1),
        size=code >> 20,
        alignment=code >> 10 & 1023,
        fields=tuple(sorted(fields, key=lambda field: field[0])),
        element=_decode("", codes, field_names) if kind == _ARRAY_KIND else None,
    )


@lru_cache(maxsize=64)
def _field_names(source_text: str) -> list[str]:
    """Every name that a struct in the text may give a field. The compiler drops the false ones."""
    code = _own_code(source_text)
    macros: dict[str, str] = {}
    for name, body in _DIRECTIVE.findall(code):
        macros[name] = f"{macros.get(name, '')} {body};"
    members, in_struct = [], [False]
    for statement in re.findall(r"[^;{}]*[;{}]", f"{_DIRECTIVE.sub('', code)};"):
        if in_struct[-1]:
            members.append(statement)
        if statement[-1] == "{":
            in_struct.append(bool(_OPENS_STRUCT.search(f" {statement}")))
        elif statement[-1] == "}" and len(in_struct) > 1:
            in_struct.pop()
    members += [body for name, body in macros.items() if name and _OPENS_STRUCT.search(body)]
    for text in members:  # It grows by the macros that it uses.
        members += [macros.pop(word) for word in re.findall(r"\w+", text) if word in macros]
    names = {*_LIBRARY_FIELDS, *_DECLARED.findall(" ".join(members))}
    return sorted(name for name in names if not _KEYWORD.fullmatch(name))


def plain_name(kernel_name: str) -> str:
    """With no namespace, template arguments or parameters."""
    return re.split("[<(]", kernel_name)[0].rpartition("::")[2].strip()


@lru_cache(maxsize=64)
def _own_code(source_text: str) -> str:
    return _COMMENT_OR_LITERAL.sub(" ", set_cutlass_apart(source_text)[0])


def _declared_names(source_text: str, kernel_name: str) -> list[str]:
    function = re.escape(plain_name(kernel_name))
    definition = rf"\b{function}\s*\(([^{{}};]*)\)\s*\{{"
    match = re.search(definition, _DIRECTIVE.sub("", _own_code(source_text)))
    if not match:
        return []
    declarations, replaced = match[1], 1
    while replaced:
        declarations, replaced = _INNERMOST_BRACKETS.subn(" ", declarations)
    words = (re.findall(r"\w+", part.partition("=")[0]) for part in declarations.split(","))
    return [found[-1] for found in words if found]
