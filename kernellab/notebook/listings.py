"""Kernels' sources, and the differences between them, read from the files that the labs run."""

import difflib
import re
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from kernellab.backends.sources import read_text
from kernellab.harness.lab.loading import BUILT_IN_DIR
from kernellab.harness.lab.mistakes import PACKAGE_DIR
from kernellab.report.blocks import Listing, Tone
from kernellab.report.exports import as_markdown
from kernellab.report.markup import toned_listing

_CONTEXT_LINES = 12


@dataclass(frozen=True, repr=False)
class Code:
    text: str
    language: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return as_markdown([Listing(self.text)]).replace("\n", f"{self.language}\n", 1)


class Diff(Code):
    def _repr_html_(self) -> str:
        """JupyterLab does not colour a diff in Markdown."""
        tones: dict[str, Tone] = {"+": "good", "-": "bad", "@": "quiet"}
        return toned_listing((line, tones.get(line[0], "plain")) for line in self.text.splitlines())


def source(path: str | Path, function: str | None = None) -> Code:
    """A file, or its opening comment and one function.

    The path may also start from the built-in labs ("sum/cuda/fused_cast.cu", where the
    "cuda/" or "cpu/" may be left out) or from the package ("ops/reduce/rows.cu").
    """
    lines = _lines(path, function)
    if Path(path).suffix == ".py":
        return Code("\n".join([f"# {path}", *lines]), "python")
    return Code("\n".join([f"// {path}", *lines]), "cpp")


def diff(before: str | Path, after: str | Path, function: str | None = None) -> Diff:
    """What changes from one file to the other, leaving out the old opening comment.

    The arguments are as in `source`.
    """
    old = list(dropwhile(lambda line: line.startswith("//"), _lines(before, function)))
    new = _lines(after, function)
    lines = difflib.unified_diff(old, new, str(before), str(after), n=_CONTEXT_LINES, lineterm="")
    # With one function cut out, the line numbers in these marks would be wrong.
    text = "\n".join("@@" if line.startswith("@@") else line for line in lines)
    return Diff(text or f"{before} and {after} do not differ", "diff")


def locate(path: str | Path) -> Path:
    """The file or folder that a path means, read as in `source`."""
    places = [root / Path(path).expanduser() for root in (Path(), BUILT_IN_DIR, PACKAGE_DIR)]
    places += [places[1].parent / folder / places[1].name for folder in ("cuda", "cpu")]
    return next((place for place in places if place.exists()), places[0]).absolute()


def _lines(path: str | Path, function: str | None) -> list[str]:
    file = locate(path)
    text = read_text(file)
    if function is None:
        return text.splitlines()
    if file == BUILT_IN_DIR / file.parent.name / "lab.py":  # It stands for all of its lab's Python.
        text += "".join(map(read_text, sorted(file.parent.glob("*.py"))))
    name = re.escape(function)
    if file.suffix == ".py":
        pattern, opening = rf"^def {name}\(.*\n(?:[ \t)].*\n|\n(?=[ \t]))*", ""
    else:
        # From any comment above the definition to the first closing brace in the margin.
        pattern = rf"^(?:(?://|template).*\n)*\w[^\n;=]*\b{name}\((?:.*\n)*?\}}\n"
        opening = "".join(re.findall(r"\A(?://.*\n)*", text))
    found = re.compile(pattern, re.MULTILINE).search(f"{text}\n", len(opening))
    if found is None:
        raise ValueError(f"{path} defines no function named {function}")
    return (opening + found[0]).splitlines()
