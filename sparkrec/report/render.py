"""Draws sections as text or as HTML. Users' text is never markup."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Literal

from markupsafe import Markup
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sparkrec.report.html.blocks import breakable, filled, note, prose
from sparkrec.report.section import COLUMN_GAP, WIDTH, Section, visible

# A phone fits this many columns side by side, and this many characters.
_PHONE_COLUMNS, _PHONE_WIDTH = 3, 44


def as_text(sections: Iterable[Section], width: int = WIDTH) -> str:
    out = io.StringIO()
    console = Console(file=out, width=width, color_system=None, force_jupyter=False)
    for section in sections:
        console.print()
        if section.title:
            console.print(Text(visible(section.title)))
        if section.rows:
            console.print(_text_table(section, width))
        for text in section.notes:
            console.print(Text(visible(text)))
    return "\n".join(line.rstrip() for line in out.getvalue().strip("\n").splitlines())


def _text_table(section: Section, width: int) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False, show_header=any(section.header)
    )
    can_wrap_at_spaces = _least_width(section) <= width
    for i, column in enumerate(section.columns):
        # Rich narrows the widest column first, even where that breaks a name and another column has spaces.
        is_kept_whole = can_wrap_at_spaces and all(" " not in cell for cell in column)
        justify: Literal["left", "right"] = "left" if i < section.labels else "right"
        table.add_column(Text(visible(column[0])), justify=justify, overflow="fold", no_wrap=is_kept_whole)
    for row in section.rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def _least_width(section: Section) -> int:
    """The characters that a line of the table needs if no word is broken."""
    words = ([word for cell in column for word in visible(cell).split()] for column in section.columns)
    return sum(max(map(cell_len, column), default=0) + COLUMN_GAP for column in words)


def table_html(section: Section, links: Mapping[str, str] | None = None) -> Markup:
    """Draws a table and its notes. `links` has the glossary's anchor of each label that it explains."""

    def line(tag: str, row: list[str]) -> Markup:
        return filled("<tr>{}</tr>", Markup().join(cell(tag, i, text) for i, text in enumerate(row)))

    def cell(tag: str, i: int, text: str) -> Markup:
        kind, content = "left" if i < section.labels else "right", breakable(text)
        if tag == "td" and i == 0 and (anchor := (links or {}).get(text.partition("@")[0].removesuffix(" ↓"))):
            content = filled('<a href="#{}">{}</a>', anchor, text)
        elif tag == "td" and section.ends_in_sentence and i == len(section.header) - 1:
            kind, content = "left sentence", prose(text)
        elif tag == "td" and section.header[i] == "verdict":
            content = filled('<span class="badge" data-verdict="{0}">{0}</span>', text)
        # On a phone the header is hidden, so each cell names its column, but for a label that speaks for itself.
        column = filled(' data-column="{}"', section.header[i]) if tag == "td" and (i or text.isdigit()) else ""
        return filled('<{0} class="{1}"{2}>{3}</{0}>', tag, kind, column, content)

    fits_a_phone = len(section.header) <= _PHONE_COLUMNS and _least_width(section) <= _PHONE_WIDTH
    table = filled(
        '<div class="wide"><table class="{}"><thead>{}</thead><tbody>{}</tbody></table></div>',
        "few" if fits_a_phone and not section.ends_in_sentence else "many",
        line("th", section.header),
        Markup().join(line("td", row) for row in section.rows),
    )
    return Markup().join([table if section.rows else "", *(note("{}", prose(text)) for text in section.notes)])


class Shown(ABC):
    """Prints as tables, and shows as HTML in a notebook."""

    @abstractmethod
    def sections(self) -> list[Section]: ...

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        body = Markup().join(filled("<h4>{}</h4>{}", each.title, table_html(each)) for each in self.sections())
        frame = '<div class="sparkrec tex2jax_ignore"><style>.sparkrec .left {{ text-align: left }}</style>{}</div>'
        return str(filled(frame, body))
