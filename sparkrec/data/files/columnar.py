"""Parquet and ORC files."""

from collections.abc import Callable

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.spelling import Spelling
from sparkrec.data.files.listing import Files
from sparkrec.data.input import Field, by_position
from sparkrec.data.times import wall_clock_sql
from sparkrec.engine import paths

# In nanoseconds, this is the year 1973. In any other unit, it is no time at all.
_LEAST_NANOS = 10**17
# What follows a column's name in a Parquet footer if it holds times in nanoseconds: without a zone, and in UTC.
_NAIVE_NANOS, _UTC_NANOS = "6C8C121C3C", "6C8C111C3C"
# The byte that comes before each name there.
_BEFORE_A_NAME = "\x18"


def read_columnar(files: Files, kind: str, may_hold_times: Callable[[str], bool]) -> DataFrame:
    """The columns of all the files. Spark would take those of one file, and ignore a column that it lacks."""
    reader = files.reader({"mergeschema": "true"}).format(kind)
    frame = reader.load(files.path)
    if files.text_partitions:
        frame = reader.schema(files.schema(frame.schema)).load(files.path)
    return _with_nanos_as_times(frame, files, may_hold_times) if kind == "parquet" else frame


def _with_nanos_as_times(frame: DataFrame, files: Files, may_hold_times: Callable[[str], bool]) -> DataFrame:
    """Spark reads pandas' nanoseconds as plain numbers, which would count from midnight in UTC whatever the zone."""
    raw, fields = by_position(frame, files.label, Spelling())
    times = [f for f in fields if f.type == T.LongType() and may_hold_times(f.name) and _holds_nanos(raw, f)]
    if not times:
        return frame

    def as_time(field: Field) -> str:
        if _is_marked(files, field.name, _NAIVE_NANOS):
            return wall_clock_sql(f"{field.sql} DIV 1000")
        return f"timestamp_micros({field.sql} DIV 1000)" if _is_marked(files, field.name, _UTC_NANOS) else field.sql

    return raw.selectExpr(*(as_time(f) if f in times else f.sql for f in fields)).toDF(*frame.columns)


def _holds_nanos(frame: DataFrame, field: Field) -> bool:
    return any(row[0] >= _LEAST_NANOS for row in frame.select(field.sql).dropna().take(1))


def _is_marked(files: Files, column: str, mark: str) -> bool:
    """Whether one file's footer has this mark. Spark has no call that tells, so the file is searched as bytes."""
    reader = files.spark.read.options(**{key: value for key, value in files.options.items() if key != "basepath"})
    file = files.found[0]
    if file.lower().endswith((".gz", ".gzip")):
        # The text reader, which needs no memory for the whole file, would try to unpack one with such a name.
        pieces = reader.format("binaryFile").load(paths.escape(file)).selectExpr("content AS value")
    else:
        pieces = reader.text(paths.escape(file), lineSep=_BEFORE_A_NAME)
    return bool(pieces.where(f"contains(binary(value), X'{column.encode().hex()}{mark}')").selectExpr("1").take(1))
