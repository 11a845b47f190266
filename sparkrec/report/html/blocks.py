"""The pieces that a part of the HTML page is made of. Users' text is never markup."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from markupsafe import Markup

from sparkrec.report.section import Section, split_code, visible

# It takes the punctuation beside it along to its line.
_LONG_NAME = re.compile(r'([("]?\w{30,}[)":;,.]*)')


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


def prose(sentence: str) -> Markup:
    """A sentence as HTML, with what stands between backticks set as code."""
    pieces = (filled("<code>{}</code>", text) if is_code else breakable(text) for text, is_code in split_code(sentence))
    return Markup().join(pieces)


def breakable(text: str) -> Markup:
    """Text in which a name that is too long for a phone's line can break at an underscore, and not within a number."""

    def long_name(name: str) -> Markup:
        return filled('<span class="long">{}</span>', Markup("_<wbr>").join(name.split("_")))

    pieces = enumerate(_LONG_NAME.split(text))
    return Markup().join(long_name(piece) if i % 2 else filled("{}", piece) for i, piece in pieces)


def note(template: str, *values: object) -> Markup:
    """A paragraph in small print, filled in as by `filled`."""
    return filled(f'<p class="note">{template}</p>', *values)


def folded(summary: str, content: Markup, *, is_open: bool = False) -> Markup:
    """Content that the reader can unfold."""
    return filled("<details{}><summary>{}</summary>{}</details>", " open" if is_open else "", summary, content)


def anchor_of(name: str) -> str:
    """The anchor of a glossary entry. Each character with a meaning in HTML or in a URL is spelled as its code."""
    return "term-" + re.sub(r"[^\w-]", lambda found: f".{ord(found[0]):x}.", name.replace(" ", "-").replace("%", ""))


def term(name: str, text: str = "") -> Markup:
    """A link to the glossary."""
    return filled('<a href="#{}">{}</a>', anchor_of(name), text or name)


def untitled(sections: Iterable[Section]) -> list[Section]:
    """The tables without their titles, for use under a heading that says the same."""
    return [replace(section, title="") for section in sections]
