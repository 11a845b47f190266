"""Draws sections as text or as HTML. Users' text is never markup."""

import html
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sparkrec.report.section import Section, visible

WIDTH = 120


def as_text(sections: Iterable[Section], width: int = WIDTH) -> str:
    out = io.StringIO()
    console = Console(file=out, width=width, color_system=None, force_jupyter=False)
    for section in sections:
        console.print()
        if section.title:
            console.print(Text(visible(section.title)))
        if section.rows:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(section.header))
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


def table_html(section: Section) -> str:
    def line(tag: str, row: list[str]) -> str:
        aligned = ("left" if i < section.labels else "right" for i in range(len(row)))
        cells = (f'<{tag} class="{side}">{_escaped(cell)}</{tag}>' for cell, side in zip(row, aligned, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in section.rows)
    table = f'<div class="wide"><table><thead>{line("th", section.header)}</thead><tbody>{body}</tbody></table></div>'
    return (table if section.rows else "") + "".join(f'<p class="note">{_escaped(note)}</p>' for note in section.notes)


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
