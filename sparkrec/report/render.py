"""Draws sections as text or as HTML. Users' text is never markup."""

import html
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sparkrec.report.section import Section, visible

WIDTH = 120

# A phone fits this many columns side by side.
_FEW_COLUMNS = 3
_LONGEST_COLUMN = 60


def as_text(sections: Iterable[Section], width: int = WIDTH) -> str:
    out = io.StringIO()
    console = Console(file=out, width=width, color_system=None, force_jupyter=False)
    for section in sections:
        console.print()
        if section.title:
            console.print(Text(visible(section.title)))
        if section.rows:
            table = Table(
                box=box.SIMPLE_HEAD,
                show_edge=False,
                collapse_padding=True,
                pad_edge=False,
                show_header=any(section.header),
            )
            for i, name in enumerate(section.header):
                table.add_column(
                    Text(visible(name)), justify="left" if i < section.labels else "right", overflow="fold"
                )
            for row in section.rows:
                table.add_row(*(Text(visible(cell)) for cell in row))
            console.print(table)
        for note in section.notes:
            console.print(Text(visible(note)))
    return "\n".join(line.rstrip() for line in out.getvalue().strip("\n").splitlines())


def table_html(section: Section, links: Mapping[str, str] | None = None) -> str:
    """`links` has the anchor of each label that the page explains. A cell names its column, for narrow screens."""

    def line(tag: str, row: list[str]) -> str:
        return f"<tr>{''.join(cell(tag, i, text) for i, text in enumerate(row))}</tr>"

    def cell(tag: str, i: int, text: str) -> str:
        anchor = (links or {}).get(text.partition("@")[0].removesuffix(" ↓")) if i == 0 and tag == "td" else None
        content = f'<a href="#{anchor}">{_escaped(text)}</a>' if anchor else _escaped(text)
        column = f' data-column="{_escaped(section.header[i][:_LONGEST_COLUMN])}"' if tag == "td" and i else ""
        return f'<{tag} class="{"left" if i < section.labels else "right"}"{column}>{content}</{tag}>'

    body = "".join(line("td", row) for row in section.rows)
    width = "many" if len(section.header) > _FEW_COLUMNS else "few"
    table = f'<table class="{width}"><thead>{line("th", section.header)}</thead><tbody>{body}</tbody></table>'
    notes = "".join(f'<p class="note">{_escaped(note)}</p>' for note in section.notes)
    return (f'<div class="wide">{table}</div>' if section.rows else "") + notes


def _escaped(text: str) -> str:
    return html.escape(visible(text))


class Shown(ABC):
    """Prints as tables, and shows as HTML in a notebook."""

    @abstractmethod
    def sections(self) -> list[Section]: ...

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        body = "".join(f"<h4>{_escaped(section.title)}</h4>{table_html(section)}" for section in self.sections())
        return f'<div class="sparkrec tex2jax_ignore"><style>.sparkrec .left {{ text-align: left }}</style>{body}</div>'
