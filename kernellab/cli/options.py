"""What the commands share: options and their parsing."""

import ast
import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kernellab.cli.outputs import output_option

# Up to where the next NAME= starts, unless that is inside quotes.
_SETTING = re.compile(r"""((?:'[^']*'|"[^"]*"|.)+?)(?:[,\s]+(?=\w+\s*=)|$)""")


Texts = list[str] | None
Targets = Annotated[
    Texts,
    Argument(
        metavar="[LAB or PATH]...", help="Built-in labs or lab files. Default: every built-in."
    ),
]
Labs = Annotated[Texts, Option("--lab", metavar="NAME", help="Only this lab of a file's several.")]
Variants = Annotated[
    Texts, Option("--variant", metavar="NAME", help="Only these variants; * is a wildcard.")
]
Shipped = Annotated[bool, Option("--shipped", help="Only the last variant.")]
Configs = Annotated[
    Texts, Option("--config", metavar="NAME=VALUE", help="Only the configs with this setting.")
]
DefaultConfigs = Annotated[
    bool, Option("--default-configs", help="Only each variant's default, or first, config.")
]
Dtypes = Annotated[Texts, Option("--dtype", metavar="DTYPE", help="Only these dtypes.")]
Settings = Annotated[
    Texts,
    Option("--set", metavar="NAME=VALUE", help="Your own shape: a parameter of the lab's inputs."),
]
TimedBackend = Annotated[
    str | None,
    Option("--backend", metavar="NAME", help="cuda or cpu. Default: the GPU if there is one."),
]
Workloads = Annotated[
    Texts, Option("--workload", metavar="N|TEXT", help="Only these, by number or label.")
]
Threads = Annotated[
    int | None, Option("--threads", help="For CPU variants, peers and the limit alike.")
]
Seed = Annotated[int, Option("--seed", min=0, help="Of the random inputs.")]
Timeout = Annotated[
    float | None,
    Option("--timeout", metavar="SECONDS", help="For one call, compilation apart."),
]
Strict = Annotated[bool, Option("--strict", help="Fail on a warning too.")]
Json = Annotated[Path | None, output_option("--json", "Write the results as JSON.")]
Markdown = Annotated[Path | None, output_option("--markdown", "Write the report as Markdown.")]


def names(given: Sequence[str] | None) -> list[str]:
    """An option may be repeated, or list several names with commas."""
    return [name.strip() for text in given or () for name in text.split(",") if name.strip()]


def settings(given: Sequence[str] | None) -> dict[str, Any]:
    """From "a=1", "a=1,b=2" or "a=1 b=2". A value is a literal, a shape like 8x64, or text."""
    pairs = (pair for text in given or () for pair in _SETTING.findall(text.strip()) or [text])
    parsed = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals and text):
            raise ValueError(f"expected NAME=VALUE, not {pair!r}")
        parsed[name] = _value(text)
    return parsed


def _value(text: str) -> Any:
    if re.fullmatch(r"\d+([xX×]\d+)+", text):
        return tuple(map(int, re.split("[xX×]", text)))
    literal = text.capitalize() if text.lower() in ("true", "false", "none") else text
    with contextlib.suppress(ValueError, SyntaxError):
        value = ast.literal_eval(literal)
        # 1e6 is how people write a size.
        is_size = isinstance(value, float) and value.is_integer() and "e" in text.lower()
        return int(value) if is_size else value
    return text
