"""Aggregates by model, segment value and cut-off. However many there are, one query fetches them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, union


class Group(NamedTuple):
    """What a figure is about, beside its metric."""

    model: str
    segment: str
    segment_value: str
    k: int | None


GROUP = list(Group._fields)

# Each group's aggregates, by their names.
Totals = dict[Group, dict[str, list[float]]]


@dataclass(frozen=True)
class Query:
    """`rows` has the columns of a `Group`. Each of the `aggregates` is SQL for an array of numbers."""

    rows: DataFrame
    aggregates: Mapping[str, str]


def fetch(queries: Sequence[Query]) -> list[Totals]:
    """The totals of each query."""
    parts = [
        aggregate(
            query.rows,
            GROUP,
            f"{sql.array(f'CAST({each} AS ARRAY<DOUBLE>)' for each in query.aggregates.values())} AS totals",
        ).withColumn("query", F.lit(i))
        for i, query in enumerate(queries)
    ]
    found: list[Totals] = [{} for _ in queries]
    for *group, totals, i in union(parts).collect() if parts else []:
        found[i][Group(*group)] = dict(zip(queries[i].aggregates, totals, strict=True))
    return found


def control_sql(value: str, control: str, keys: Sequence[str]) -> str:
    """The control's `value` for the same `keys`; NULL where it has no such row. A join would compute the rows twice."""
    return f"first(if(model = {sql.text(control)}, {value}, NULL), true) OVER (PARTITION BY {', '.join(keys)})"
