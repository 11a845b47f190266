"""Shows what a long task is doing."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TextIO

from sparkrec.report.section import visible
from sparkrec.report.streams import say
from sparkrec.secrets import redact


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
