"""A titled table of text, which every kind of report draws, and the streams that it is written to."""

import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TextIO

from sparkrec.secrets import redact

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
