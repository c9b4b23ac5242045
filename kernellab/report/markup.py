"""Blocks as HTML. Styles are inline, since a notebook that is not trusted keeps no others."""

import html
from collections.abc import Iterable

from kernellab.report.blocks import Block, Column, Heading, Listing, Note, Table, Tone, printable

# Translucent, so that they suit a light theme and a dark one.
_STYLES: dict[Tone, str] = {
    "plain": "",
    "good": "background-color:rgba(0,158,115,0.18)",
    "bad": "background-color:rgba(213,60,0,0.2)",
    "warning": "background-color:rgba(230,159,0,0.18)",
    "quiet": "opacity:0.75",
    "strong": "font-weight:bold",
}


def as_html(blocks: Iterable[Block]) -> str:
    # The classes keep MathJax from reading what lies between two dollar signs.
    body = "\n".join(map(_block, blocks))
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def toned_listing(lines: Iterable[tuple[str, Tone]]) -> str:
    parts = (_element("span", escaped(text), _STYLES[tone]) for text, tone in lines)
    return _element("pre", "\n".join(parts), "margin:0.4em 1em;white-space:pre-wrap")


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _element(tag: str, content: str, *styles: str) -> str:
    style = ";".join(filter(None, styles))
    return f'<{tag} style="{style}">{content}</{tag}>' if style else f"<{tag}>{content}</{tag}>"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return _element("p", _element("b", escaped(block.text)), "margin:0.8em 0 0.3em")
    if isinstance(block, Note):
        return _element("p", escaped(block.text), "margin:0.3em 0", _STYLES[block.tone])
    if isinstance(block, Listing):
        return _element("pre", escaped(block.text), "margin:0.4em 1em;white-space:pre-wrap")
    return _table(block)


def _cell(tag: str, text: str, column: Column) -> str:
    """Its title is its column's name, which a narrow page shows in place of the table's head."""
    style = f"text-align:{'right' if column.is_numeric else 'left'}"
    return f'<{tag} title="{escaped(column.name)}" style="{style}">{escaped(text)}</{tag}>'


def _table(table: Table) -> str:
    def row(tag: str, cells: Iterable[str], tone: Tone) -> str:
        parts = (
            _cell(tag, cell, column) for cell, column in zip(cells, table.columns, strict=False)
        )
        return _element("tr", "".join(parts), _STYLES[tone])

    head = _element("thead", row("th", (column.name for column in table.columns), "plain"))
    body = _element("tbody", "\n".join(row("td", line.cells, line.tone) for line in table.lines))
    title = _element("p", _element("i", escaped(table.title)), "margin:0.6em 0 0")
    return title * bool(table.title) + _element("table", head + body, "margin-left:0")
