"""A titled table of text, which every kind of report draws, and the streams that it is written to."""

import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TextIO

from sparkrec.secrets import redact

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# Sentences put the name of a setting, a table or a command between backticks.
_CODE = re.compile(r"(?<![\w`])`([a-z][A-Za-z0-9_.= -]*)`(?![\w`])")

# The characters in a line of text, and the most columns of figures that a table has side by side.
WIDTH, _MOST_COLUMNS = 120, 6
COLUMN_GAP = 2


@dataclass
class Section:
    """A titled table with notes below it.

    Attributes:
        labels: How many of the first columns say what a row is about. The others hold figures.
        ends_in_sentence: Whether the last column holds sentences, and not names or figures.
    """

    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    labels: int = 1
    ends_in_sentence: bool = False

    @property
    def columns(self) -> list[list[str]]:
        """Each column's name and cells."""
        return [list(column) for column in zip_longest(self.header, *self.rows, fillvalue="")]

    def in_slices(self) -> list["Section"]:
        """Cuts a table with a column for each model into tables that fit a line, without breaking a name.

        Where that takes more than two tables, the models go down the side if fewer are then needed.
        """
        slices = self._slices()
        if len(slices) <= 2 or not self.rows:
            return slices
        header, *rows = self.columns
        return min(slices, replace(self, header=["", *header[1:]], rows=rows, labels=1)._slices(), key=len)

    def _slices(self) -> list["Section"]:
        widths = [max(map(len, ["", *name.split(), *cells])) + COLUMN_GAP for name, *cells in self.columns]
        room = WIDTH - min(sum(widths[: self.labels]), WIDTH // 2)
        count = min(max(room // max(widths[self.labels :], default=1), 1), _MOST_COLUMNS)
        starts = range(self.labels, max(len(self.header), self.labels + 1), count)

        def cut(row: list[str], start: int) -> list[str]:
            return row[: self.labels] + row[start : start + count]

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


def with_content(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.rows or section.notes]


def visible(text: object) -> str:
    """Spells out control characters, so that a name cannot move the cursor or reverse a line."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], str(text))


def split_code(sentence: str) -> list[tuple[str, bool]]:
    """Splits a sentence into pieces, and says of each whether it stood between backticks."""
    return [(piece, bool(i % 2)) for i, piece in enumerate(_CODE.split(sentence))]


def say(text: str, stream: TextIO) -> None:
    """A reader that has seen enough, such as `head`, closes its pipe. The work goes on, and keeps its exit status."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Progress(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream, self._start = stream, time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        message = visible(redact(record.getMessage()))
        say(f"[{time.monotonic() - self._start:4.0f}s] {message}", self._stream)


@contextmanager
def shown(logger: logging.Logger, stream: TextIO, level: int = logging.INFO) -> Iterator[None]:
    """Prints the logger's messages for the length of the block."""
    handler, earlier_level = _Progress(stream), logger.level
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(earlier_level)


def shown_in_a_notebook(logger: logging.Logger) -> AbstractContextManager[None]:
    """A notebook shows no log unless its user sets one up. One who has set a level for sparkrec is left alone."""
    is_set_up = logger.isEnabledFor(logging.INFO) or logging.getLogger("sparkrec").level != logging.NOTSET
    return shown(logger, sys.stdout) if "ipykernel" in sys.modules and not is_set_up else nullcontext()
