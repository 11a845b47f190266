"""The groups that most figures are measured in: by model, segment value and cut-off."""

from collections.abc import Sequence
from typing import NamedTuple

from sparkrec.engine import sql


class Group(NamedTuple):
    """What a figure is about, beside its metric."""

    model: str
    segment: str
    segment_value: str
    k: int | None


GROUP = list(Group._fields)


class Everyone(NamedTuple):
    """The key of a query that has all users in one group."""


def control_sql(value: str, control: str, keys: Sequence[str]) -> str:
    """The control's `value` for the same `keys`; NULL where it has no such row. A join would compute the rows twice."""
    return f"first(if(model = {sql.text(control)}, {value}, NULL), true) OVER (PARTITION BY {', '.join(keys)})"
