"""Splits C++ into declarations by its brackets alone, with no preprocessor and no types."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?\*/"
_STRING = r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n]){1,4}' """
_TOKEN = re.compile(
    rf"""(?P<comment>{_COMMENT}) | (?P<directive>\#(?:{_COMMENT}|{_STRING}|\\\n|[^\n])*)
      | R"(?P<mark>\w*)\(.*?\)(?P=mark)" | {_STRING} | \d[\w.']* | \w+ | <<< | :: | -> | \S""",
    re.DOTALL | re.VERBOSE,
)
_DEFINITION = re.compile(r"#\s*define\s+(\w+)(\([^)]*\))?(.*)", re.DOTALL)
_BRANCH = re.compile(r"#\s*(if|el|endif)")
_OPENS_SCOPE = re.compile(r'(?:\bnamespace(?: \w+| ::| \()*|extern "C(?:\+\+)?") \{$')
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_ATTRIBUTE = re.compile(r"\b(?:__attribute__|__declspec|alignas|__align__|__launch_bounds__) \(")
_FUNCTION_AND_SEMICOLON = re.compile(
    r"(?!typedef)[^=(]*(?<!struct)(?<!union) (?!decltype)\w+ \((?: const| noexcept| override)* \{ ;"
)

Token = re.Match[str]


def tokenize(text: str) -> list[Token]:
    """A directive is one token, and comments are left out."""
    return [token for token in _TOKEN.finditer(text) if not token["comment"]]


class Macros:
    """What each macro may expand to: the words of all its definitions, in any branch."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self._words: dict[str, set[str]] = {}
        self._outer_words: dict[str, set[str]] = {}
        for token in tokens:
            if token["directive"] and (definition := _DEFINITION.match(token[0])):
                body = [word[0] for word in tokenize(re.sub(r"\\\n|#", " ", definition[3]))]
                self._words.setdefault(definition[1], set()).update(body)
                self._outer_words.setdefault(definition[1], set()).update(_outer(body))

    def __contains__(self, word: str) -> bool:
        return word in self._words

    def expand(self, words: Iterable[str]) -> set[str]:
        return _closure(words, self._words)

    def expand_outer(self, words: Iterable[str]) -> set[str]:
        """Leaves out what a macro has between brackets."""
        return _closure(words, self._outer_words)

    def is_statement(self, word: str) -> bool:
        """Whether it stands for whole declarations, and so needs no semicolon after it."""
        return word in self._words and bool({";", "}"} & self.expand_outer([word]))


def _outer(words: Iterable[str]) -> Iterator[str]:
    depth = 0
    for word in words:
        depth += _DEPTHS.get(word, 0)
        if depth == 0:
            yield word


def _closure(words: Iterable[str], meanings: Mapping[str, set[str]]) -> set[str]:
    found = set(words)
    new = found
    while new := set().union(*(meanings[word] for word in new if word in meanings)) - found:
        found |= new
    return found


@dataclass(frozen=True, eq=False)
class Declaration:
    tokens: list[Token]
    outer: list[str]
    """The words outside all brackets, with each outermost opening bracket."""

    @cached_property
    def outline(self) -> str:
        """`outer` as text, with no attributes and no template arguments."""
        text, count = _ATTRIBUTE.sub("", " ".join(self.outer)), 1
        text = re.sub(r"\boperator (?:[^\w\s(] |-> |<<< )+", "operator ", text)
        while count:
            text, count = re.subn(r" <[^<>]*>", "", text)
        return text

    @property
    def specifiers(self) -> list[str]:
        """The words before its body or its initialiser."""
        return re.split("[{=]", self.outline)[0].split()

    @property
    def has_body(self) -> bool:
        """Whether it defines a function."""
        return self.tokens[-1][0] == "}" or bool(_FUNCTION_AND_SEMICOLON.fullmatch(self.outline))

    def members(self, macros: Macros) -> Iterator["Declaration"]:
        """Those between its first braces."""
        words = [token[0] for token in self.tokens]
        start = words.index("{") + 1 if "{" in words else len(words)
        return split(self.tokens[start:], macros)


def split(tokens: Sequence[Token], macros: Macros) -> Iterator[Declaration]:
    """Those in namespaces too. One whose brackets never balance is not given."""
    pending: list[Token] = []
    outer: list[str] = []
    depth = 0
    branch_depths: list[int] = []
    for index, token in enumerate(tokens):
        word = token[0]
        if token["directive"]:
            # Two branches may each open the same function, so each starts as the first did.
            branch = _BRANCH.match(word)
            if branch and branch[1] == "if":
                branch_depths.append(depth)
            elif branch and branch_depths:
                start = branch_depths.pop() if branch[1] == "endif" else branch_depths[-1]
                depth = start if branch[1] == "el" and pending else depth
            continue
        pending.append(token)
        if depth == 0:
            outer.append(word)
        depth += _DEPTHS.get(word, 0)
        if depth < 0 or _is_between_declarations(outer, word, depth):
            pending, outer, depth = [], [], 0
        elif depth == 0 and _is_complete(outer, word, _next_word(tokens, index), macros):
            yield Declaration(pending, outer)
            pending, outer = [], []


def _next_word(tokens: Sequence[Token], index: int) -> str:
    following = (tokens[at] for at in range(index + 1, len(tokens)))
    return next((token[0] for token in following if not token["directive"]), "")


def _is_between_declarations(outer: list[str], word: str, depth: int) -> bool:
    if word == "{":
        return depth == 1 and bool(_OPENS_SCOPE.search(" ".join(outer)))
    return word == ":" and len(outer) == 2 and outer[0] in ("public", "protected", "private")


def _is_complete(outer: list[str], word: str, following: str, macros: Macros) -> bool:
    if word == "}":
        head = _ATTRIBUTE.sub("", " ".join(outer))
        is_function = "(" in head and outer[0] != "typedef"
        return is_function and following not in (";", ",", "{")
    is_whole_macro = outer[1:] in ([], ["("]) and following not in ("(", ";", "{")
    return word == ";" or (is_whole_macro and macros.is_statement(outer[0]))
