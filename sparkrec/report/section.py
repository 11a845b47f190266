"""A titled table of text, which the terminal, a notebook, Markdown and the report all draw."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass
class Section:
    """The first `labels` columns say what a row is about; the others hold figures."""

    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    labels: int = 1

    def in_slices(self, width: int) -> list["Section"]:
        """With at most `width` columns of figures each, so that many models do not make a table too wide."""
        starts = range(self.labels, max(len(self.header), self.labels + 1), width)

        def cut(row: list[str], start: int) -> list[str]:
            return row[: self.labels] + row[start : start + width]

        return [
            Section(
                self.title if start == starts[0] else "",
                cut(self.header, start),
                [cut(row, start) for row in self.rows],
                self.notes if start == starts[-1] else [],
                self.labels,
            )
            for start in starts
        ]


def visible(text: object) -> str:
    """With control characters spelled out, so that a name cannot move the cursor or reverse a line."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], str(text))


def with_content(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.rows or section.notes]
