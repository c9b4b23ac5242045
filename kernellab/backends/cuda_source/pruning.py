"""Blanks all of a file that its kernel does not need: the host's code, and the other kernels.

Names are matched as words, with no scopes, so one too many only keeps more.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernellab.backends.cuda_source.declarations import Declaration, Macros, Token, split, tokenize

_ON_DEVICE = {"__global__", "__device__", "__constant__", "__managed__", "__shared__"}
_CONSTANT = {"constexpr", "consteval", "concept"}
_TYPES = {"struct", "class", "union", "enum"}
# All that nvcc lets device code use without a qualifier: types and constants.
_SHAREABLE = {*_TYPES, *_CONSTANT, "typedef", "using", "namespace", "const"}
_DEVICE_NAMESPACE = re.compile(r"std|(?:cooperative_groups|nvcuda|cub|cuda|nv|cute|cutlass)\b.*")
_DEFINE = re.compile(r"#[ \t]*define(?:\\\n|[^\n])*")
_NAME = re.compile(r"\b[A-Za-z_]\w*(?=(?: final)? (?:[(\[{=;,]|: ))")
_PROTOTYPE = re.compile(r"[^=(]*\b(?!decltype)\w+ \((?: const| noexcept| override)* ;")


def prune(text: str, roots: Iterable[str], library: str = "") -> tuple[str, set[str]]:
    """The text with only what the words in `roots` lead to, and the words that this uses.

    `library` is more text, of which only the macros count.
    """
    tokens = tokenize(text)
    macros = Macros([*tokenize("\n".join(_DEFINE.findall(library))), *tokens])
    namespaces = set(re.findall(r"\bnamespace\s+(\w+)\s*(?:[{=]|::[\w:]+\s*\{)", text))
    declarations = list(split(tokens, macros))
    by_name: dict[str, list[Declaration]] = defaultdict(list)
    for declaration in declarations:
        if _device_may_use(declaration, macros):
            for name in _names(declaration, macros, namespaces):
                by_name[name].append(declaration)
    kept: set[Declaration] = set()
    unwanted: list[Token] = []
    used: set[str] = set()
    new = macros.expand(["", *roots])
    while new:
        used |= new
        found = {declaration for name in new for declaration in by_name.get(name, ())} - kept
        kept |= found
        words: set[str] = set()
        for declaration in found:
            host = {
                token for method in _host_methods(declaration, macros) for token in method.tokens
            }
            words.update(token[0] for token in declaration.tokens if token not in host)
            unwanted += host
        new = macros.expand(words) - used
    unwanted += [token for found in declarations if found not in kept for token in found.tokens]
    return _blank(text, [token for token in unwanted if not token["directive"]]), used


def _device_may_use(declaration: Declaration, macros: Macros) -> bool:
    outer = declaration.outer
    if "template" in outer[:2] and "<" not in outer[1:3]:
        return False  # An explicit instantiation. The kernel's name makes the one that is needed.
    specifiers = macros.expand_outer(declaration.specifiers)
    if _ON_DEVICE & macros.expand_outer(outer) or specifiers & {*_CONSTANT, "static_assert"}:
        return True
    is_library_object = "::" in declaration.specifiers and specifiers & _SHAREABLE == {"const"}
    if declaration.has_body or (is_library_object and "std" in specifiers):
        return False
    return bool(specifiers & _SHAREABLE)


def _names(declaration: Declaration, macros: Macros, namespaces: set[str]) -> set[str]:
    """The words that may refer to it. "" is for one that code can depend on without naming it."""
    outer, specifiers = declaration.outer, declaration.specifiers
    if outer[:2] == ["using", "namespace"]:
        path = "".join(outer[2:-1]).removeprefix("::")
        is_there = _DEVICE_NAMESPACE.fullmatch(path) or path.partition("::")[0] in namespaces
        return {""} if is_there else set()
    if {"operator", "static_assert"} & {*specifiers} or macros.is_statement(outer[0]):
        return {""}
    names = set(_NAME.findall(declaration.outline))
    if {"<", ">"} & {*specifiers}:  # A comparison or a shift among its template arguments.
        names.update(word for word in outer if word.isidentifier())
    inner = " ".join(token[0] for token in declaration.tokens if not token["directive"])
    if "enum" in specifiers:
        names.update(macros.expand(re.findall(r"\w+", inner)) - {"enum", "class", "typedef", "int"})
    elif "typedef" in specifiers or not declaration.has_body:
        names.update(re.findall(r"\( (?:\w+ )?\* (\w+) \)", inner))  # A pointer to a function.
    return names - {name for name in names if name in macros and name.isupper()} or {""}


def _host_methods(declaration: Declaration, macros: Macros) -> Iterator[Declaration]:
    """Whatever is in doubt stays, since a field that went would change the struct's layout."""
    if declaration.has_body or not _TYPES & {*declaration.specifiers}:
        return
    for member in declaration.members(macros):
        words = macros.expand_outer(member.outer)
        may_hold_fields = any(map(macros.is_statement, member.outer))
        if may_hold_fields or words & {*_ON_DEVICE, *_CONSTANT, "virtual", "override"}:
            continue
        if member.has_body or _is_prototype(member, macros):
            yield member
        else:
            yield from _host_methods(member, macros)


def _is_prototype(member: Declaration, macros: Macros) -> bool:
    words = [token[0] for token in member.tokens]
    if not _PROTOTYPE.fullmatch(member.outline):
        return False
    bracket = words.index("(")
    return words[bracket - 1] not in macros and words[bracket + 1] not in ("*", "&")


def _blank(text: str, tokens: list[Token]) -> str:
    pieces, end = [], 0
    for start, stop in sorted({token.span() for token in tokens}):
        breaks = text.count("\n", start, stop)
        pieces += [text[end:start], "\n" * breaks if breaks else " " * (stop - start)]
        end = stop
    return "".join([*pieces, text[end:]])
