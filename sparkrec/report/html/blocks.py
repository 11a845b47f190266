"""The pieces that a part of the HTML page is made of. Users' text is never markup."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from markupsafe import Markup

from sparkrec.report.section import Section, visible

MODELS_ON_A_PAGE = 7

# This keeps the page under 1 MB, whatever the run holds.
_MAX_CELLS = 2_000


@dataclass(frozen=True)
class Heading:
    """It begins a chapter, and is listed in the page's contents."""

    anchor: str
    title: str


Block = Heading | Section | Markup


def filled(template: str, *values: object) -> Markup:
    """Our own HTML, with a value for each `{}`. A value is text, unless it is `Markup`.

    All of a page's markup is made here or by its template. The linter refuses `Markup` of any text that is not fixed.
    """
    safe = (value if isinstance(value, Markup) else visible(value) for value in values)
    return Markup(template).format(*safe)  # noqa: S704


def note(template: str, *values: object) -> Markup:
    """A paragraph in small print, filled in as by `filled`."""
    return filled(f'<p class="note">{template}</p>', *values)


def anchor_of(name: str) -> str:
    """That of an entry of the glossary. Each character with a meaning in HTML or in a URL is spelled as its code."""
    return "term-" + re.sub(r"[^\w-]", lambda found: f".{ord(found[0]):x}.", name.replace(" ", "-").replace("%", ""))


def term(name: str, text: str = "") -> Markup:
    """A link to the glossary."""
    return filled('<a href="#{}">{}</a>', anchor_of(name), text or name)


def untitled(sections: Iterable[Section]) -> list[Section]:
    """For tables whose heading says it all."""
    return [replace(section, title="") for section in sections]


def fitted(scores: Section) -> list[Section]:
    """A table with a column for each model, cut down to a size that the page can hold."""
    most_rows = _MAX_CELLS // (len(scores.header) - scores.labels)
    if len(scores.rows) > most_rows:
        notes = [*scores.notes, "The other figures are in the table `summary`."]
        scores = replace(scores, rows=scores.rows[:most_rows], notes=notes)
    return scores.in_slices(MODELS_ON_A_PAGE)
