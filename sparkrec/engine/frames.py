"""Helpers for DataFrames: grouping, stating a frame's columns, and moving small results to and from the driver."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeVar, cast

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkrec.records import Record

_Row = TypeVar("_Row", bound=Mapping[str, object])


def aggregate(frame: DataFrame, keys: Sequence[str], *expressions: str) -> DataFrame:
    return frame.groupBy(*keys).agg(*map(F.expr, expressions))


def union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right), frames)


def to_frame(spark: SparkSession, rows: Sequence[Mapping[str, object]], types: Mapping[str, str]) -> DataFrame:
    """Makes a DataFrame of rows. `createDataFrame` would make an RDD and start Python on the executors."""
    cells = [[_as_text(row.get(name)) for name in types] for row in rows]
    parsed = F.from_json(F.lit(json.dumps(cells, separators=(",", ":"))), "array<array<string>>")
    typed = [f"CAST(cells[{i}] AS {kind}) AS `{name}`" for i, (name, kind) in enumerate(types.items())]
    return spark.range(1, numPartitions=1).select(F.explode(parsed).alias("cells")).selectExpr(*typed)


def to_records(frame: DataFrame) -> list[Record]:
    return [row.asDict(recursive=True) for row in frame.collect()]


def collect(frame: DataFrame, row: type[_Row]) -> list[_Row]:
    """Brings a small frame's rows to the driver. `row` is a TypedDict, and names the columns to fetch."""
    return [cast(_Row, found.asDict(recursive=True)) for found in frame.select(*row.__annotations__).collect()]


@dataclass(frozen=True)
class Schema:
    """What a frame has `a_row_per`, and the meaning of each of its columns. Only some frames have the `optional` ones.

    The step that makes the frame ends with `select` or `aggregate`, so that no other column leaves it. Neither asks
    Spark which columns there are, since over Spark Connect that takes a call to the server.
    """

    a_row_per: str
    columns: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)

    def adding(self, columns: Mapping[str, str], optional: Mapping[str, str] | None = None) -> "Schema":
        return Schema(self.a_row_per, {**self.columns, **columns}, {**self.optional, **(optional or {})})

    def select(self, frame: DataFrame, /, *names: str, further: Iterable[str] = (), **values: str) -> DataFrame:
        """Selects just these columns: the required ones, and the optional ones that are named here.

        `values` has SQL for the columns that the frame lacks. `further` is SQL for columns whose names depend on the
        job, such as one for each metric.
        """
        stated = (f"{values[name]} AS {name}" if name in values else name for name in self._with(*names, *values))
        return frame.selectExpr(*stated, *further)

    def aggregate(self, frame: DataFrame, /, *keys: str, **values: str) -> DataFrame:
        """Groups the frame by some of the columns. `values` has an aggregate for each of the others."""
        others = (name for name in self._with(*keys, *values) if name not in keys)
        return aggregate(frame, keys, *(f"{values[name]} AS {name}" for name in others))

    def _with(self, *names: str) -> list[str]:
        if unknown := [name for name in names if name not in self.columns and name not in self.optional]:
            raise KeyError(f"A frame with a row per {self.a_row_per} has no column {unknown[0]!r}.")
        return [*self.columns, *(name for name in self.optional if name in names)]


def _as_text(value: object) -> str | None:
    return None if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)
