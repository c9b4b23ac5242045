"""A kernel's source bundled with its headers: one text to hash, ship and compile."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernellab.errors import CompileError

INCLUDE_DIR = Path(__file__).parent / "include"
CUTLASS_LABEL = "cutlass_of_kernellab_"
PYTORCH_HEADER = r"(?:torch|ATen|c10|THC?|pybind11)/[\w/.]+"

# Comments and strings are matched too, so that what looks like a directive in them is passed over.
_MENTION = re.compile(
    r"""(?:(?P<directive>^[ \t]*\#[ \t]*include) | __has_include[ \t]*\() [ \t]*
        (?P<quote>["<]) (?P<header>[^">\n]+) [">] (?(directive)|[ \t]*\))
      | //[^\n]* | /\*.*?\*/ | "(?:\\.|[^"\\\n])*" """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_SECTION = re.compile(r"#pragma kernellab header (\S+)\n(.*?)#pragma kernellab end\n", re.DOTALL)


@dataclass(frozen=True)
class Source:
    path: str
    """The main file, as diagnostics name it."""
    text: str
    """Each local header once, in a `section`, then the main file. `#line` marks name them all."""
    files: Mapping[str, str]
    """The text of the main file and of each header, by the name in its `#line` mark."""
    watched: tuple[str, ...] = ()
    """The paths at which a change would change the text."""

    @property
    def digest(self) -> str:
        """A hash of the contents, the same wherever the files lie."""
        return hashlib.sha256(json.dumps(list(self.files.values())).encode()).hexdigest()

    def line(self, path: str, number: int) -> str:
        """Line `number` of one of the files, or "" if there is none."""
        lines = self.files.get(path, "").split("\n")
        return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 can only be in comments and messages, so they are replaced."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise CompileError(f"{path} is UTF-16, or is not text; save it as UTF-8")
    return text


def section(name: str, text: str) -> str:
    """A header inside a text, for `#include "name"` anywhere in that text."""
    return f"#pragma kernellab header {name}\n{text}\n#pragma kernellab end\n"


def split_sections(text: str) -> tuple[str, dict[str, str]]:
    """The main file, and the headers by name, as a compiler takes them."""
    return _SECTION.sub("", text), dict(_SECTION.findall(text))


def set_cutlass_apart(text: str) -> tuple[str, str]:
    """The text without CUTLASS's headers, and those. They are huge, and NVRTC takes them whole."""
    sections = (found[0] for found in _SECTION.finditer(text) if CUTLASS_LABEL in found[1])
    rest = _SECTION.sub(lambda found: "" if CUTLASS_LABEL in found[1] else found[0], text)
    return rest, "".join(sections)


def assemble(text: str, path: str, folder: Path, include: Sequence[str] = ()) -> Source:
    """Bundles each header found beside its includer, in `include` or `folder`, or among ours."""
    files, sections, watched = {_shown(path): text}, [], [path]

    def find(header: str, is_quoted: bool, includer: Path) -> Path | None:
        beside = includer.parent
        roots = [*([beside] if is_quoted else []), *map(Path, include), beside, folder, INCLUDE_DIR]
        if re.fullmatch(PYTORCH_HEADER, header):
            roots = [beside, folder]  # PyTorch's own are the host's, and there are thousands.
        places = [root / header.replace("\\", "/") for root in roots]
        found = (place.resolve() for place in places if place.is_file())
        match = next((place for place in found if place != includer), None)
        if match is None and is_quoted:
            watched.append(str(places[0]))
        return match

    def marked(text: str, name: str, file: Path) -> str:
        def redirect(mention: re.Match[str]) -> str:
            header = mention["header"] and find(mention["header"], mention["quote"] == '"', file)
            if not header:
                return mention[0]
            if not mention["directive"]:
                return "1"
            if _shown(header) == _shown(path):
                return ""
            if _shown(header) not in files:
                add(header)
            return f'#include "{_label(header)}.h"'

        return f'#line 1 "{name}"\n{_MENTION.sub(redirect, _PRAGMA_ONCE.sub("", text))}\n'

    def add(header: Path) -> None:
        name, guard = _shown(header), _label(header).upper()
        contents = files[name] = read_text(header)
        watched.append(str(header))
        # Without `#pragma once`, the guard only keeps a header from including itself.
        release = "" if _PRAGMA_ONCE.search(contents) else f"#undef {guard}\n"
        body = (
            f"#ifndef {guard}\n#define {guard}\n{marked(contents, name, header)}\n{release}#endif"
        )
        sections.append(section(f"{_label(header)}.h", body))

    main = marked(text, _shown(path), folder / Path(path).name)
    return Source(_shown(path), "".join([*sections, main]), files, tuple(watched))


def _shown(path: str | Path) -> str:
    """A path in characters that compilers carry through their diagnostics unchanged."""
    return re.sub(r'["\\\x00-\x1f\ud800-\udfff]', "_", str(path))


def _label(header: Path) -> str:
    start = CUTLASS_LABEL if re.search("/include/(cute|cutlass)/", str(header)) else "kernellab_"
    return start + hashlib.sha256(bytes(header)).hexdigest()[:16]
