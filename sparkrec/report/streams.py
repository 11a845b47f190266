"""Writes to a terminal, a file or a pipe."""

import os
from typing import TextIO


def say(text: str, stream: TextIO) -> None:
    """A reader that has seen enough, such as `head`, closes its pipe. The work goes on, and keeps its exit status."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
