"""Draws sections as text or as HTML. Users' text is never markup."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from markupsafe import Markup
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sparkrec.report.html.blocks import filled, note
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
        for text in section.notes:
            console.print(Text(visible(text)))
    return "\n".join(line.rstrip() for line in out.getvalue().strip("\n").splitlines())


def table_html(section: Section, links: Mapping[str, str] | None = None) -> Markup:
    """`links` has the anchor of each label that the page explains. A cell names its column, for narrow screens."""

    def line(tag: str, row: list[str]) -> Markup:
        return filled("<tr>{}</tr>", Markup().join(cell(tag, i, text) for i, text in enumerate(row)))

    def cell(tag: str, i: int, text: str) -> Markup:
        anchor = (links or {}).get(text.partition("@")[0].removesuffix(" ↓")) if i == 0 and tag == "td" else None
        content = filled('<a href="#{}">{}</a>', anchor, text) if anchor else text
        column = filled(' data-column="{}"', section.header[i][:_LONGEST_COLUMN]) if tag == "td" and i else ""
        return filled('<{0} class="{1}"{2}>{3}</{0}>', tag, "left" if i < section.labels else "right", column, content)

    table = filled(
        '<div class="wide"><table class="{}"><thead>{}</thead><tbody>{}</tbody></table></div>',
        "many" if len(section.header) > _FEW_COLUMNS else "few",
        line("th", section.header),
        Markup().join(line("td", row) for row in section.rows),
    )
    return Markup().join([table if section.rows else "", *(note("{}", text) for text in section.notes)])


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
