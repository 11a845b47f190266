"""How each input was read."""

from collections.abc import Iterable
from typing import TypedDict

from sparkrec.records import Record

# The key of an input's record that holds its `ReadColumn` rows.
READING = "reading"


class ReadColumn(TypedDict):
    """`role` is None for a column that was not read. `named` says whether the user named it for that role."""

    input: str
    column: str
    role: str | None
    named: bool


def readings(inputs: Iterable[Record]) -> list[list[ReadColumn]]:
    """Each input's columns. A source that a backtest opens at every cut comes once. An older run has none."""
    found: list[list[ReadColumn]] = []
    for given in inputs:
        if given.get(READING) and given[READING] not in found:
            found.append(given[READING])
    return found
