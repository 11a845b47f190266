"""Rows of the small tables, as they are held on the driver."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

Record = dict[str, Any]
_Row = TypeVar("_Row", bound=Mapping[str, object])

# The segment, and its one value, that holds all users together.
EVERYONE = "all"
# Segments that no input has as a column.
HISTORY, LIST_LENGTH = "history", "list_length"
# The segment that has a value for each fold of a backtest.
CUT = "cut"


def having(rows: Iterable[_Row], **values: object) -> list[_Row]:
    found = list(rows)
    for name, value in values.items():
        found = [row for row in found if row.get(name) == value]
    return found


def distinct(rows: Iterable[Mapping[str, object]], column: str) -> list[Any]:
    """A column's values, in the order in which they first come."""
    return list(dict.fromkeys(row[column] for row in rows))


def first_few(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
