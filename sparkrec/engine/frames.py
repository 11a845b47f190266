"""DataFrame plumbing: grouping, and small results to and from the driver."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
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
    """Rows as a DataFrame. `createDataFrame` would make an RDD and start Python on the executors."""
    cells = [[_as_text(row.get(name)) for name in types] for row in rows]
    parsed = F.from_json(F.lit(json.dumps(cells, separators=(",", ":"))), "array<array<string>>")
    typed = [f"CAST(cells[{i}] AS {kind}) AS `{name}`" for i, (name, kind) in enumerate(types.items())]
    return spark.range(1, numPartitions=1).select(F.explode(parsed).alias("cells")).selectExpr(*typed)


def _as_text(value: object) -> str | None:
    return None if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)


def to_records(frame: DataFrame) -> list[Record]:
    return [row.asDict(recursive=True) for row in frame.collect()]


def collect(frame: DataFrame, row: type[_Row]) -> list[_Row]:
    """A small frame's rows on the driver. `row` is a TypedDict, and names the columns to fetch."""
    return [cast(_Row, found.asDict(recursive=True)) for found in frame.select(*row.__annotations__).collect()]
